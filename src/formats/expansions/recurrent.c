// RNN, GRU and LSTM as a Loop for each direction. The inputs of all steps meet their weights beforehand.
#include "formats/formulas/recurrent.h"

#include <math.h>

#include "formats/expansions/expansions.h"
#include "formats/lowering/regions.h"

// What a step reads besides its states, as a list, since a loop's body must capture it. Any but the first
// and the state weights may be NULL.
enum {
    PASS_SUMS,              // [steps, batch, gates * units], in the order of the walk
    PASS_IS_LIVE,           // [steps, batch, 1], likewise
    PASS_STATE_WEIGHTS,     // transposed
    PASS_CANDIDATE_WEIGHTS, // split from those, for a GRU that resets early
    PASS_STATE_BIAS,        // for one that resets late; the other cells have it in the sums
    PASS_PEEPHOLES,
    PASS_OPERANDS = PASS_PEEPHOLES + LSTM_CANDIDATE,
};

enum { HIDDEN, CELL, MAX_STATES };
enum { OF_GATES, OF_CANDIDATE, OF_CELL }; // activations

// One direction.
typedef struct Pass {
    Builder *builder;
    const Recurrence *recurrence;
    int direction;
    Value *const *operands;
    Value *states[MAX_STATES];
} Pass;

static int count_states(const Recurrence *recurrence) {
    return recurrence->kind == CELL_LSTM ? 2 : 1;
}

static Value *build_masked(Builder *builder, Value *is_kept, Value *value) {
    return is_kept ? build(builder, "Where", is_kept, value, build_scalar(builder, value->tensor.dtype, 0))
                   : value;
}

// ---- One step ----

static Value *activate(const Pass *pass, int role, Value *x) {
    static const char *const op_names[] = {
        [GATE_SIGMOID] = "Sigmoid",
        [GATE_TANH] = "Tanh",
        [GATE_RELU] = "Relu",
        [GATE_LEAKY_RELU] = "LeakyRelu",
        [GATE_THRESHOLDED_RELU] = "ThresholdedRelu",
        [GATE_HARD_SIGMOID] = "HardSigmoid",
        [GATE_ELU] = "Elu",
        [GATE_SOFTSIGN] = "Softsign",
        [GATE_SOFTPLUS] = "Softplus",
    };
    static const int parameter_counts[COUNT_OF(op_names)] = {
        [GATE_LEAKY_RELU] = 1, [GATE_THRESHOLDED_RELU] = 1, [GATE_HARD_SIGMOID] = 2, [GATE_ELU] = 1};
    Builder *builder = pass->builder;
    GateActivation gate = pass->recurrence->activations[pass->direction][role];
    if (gate.function == GATE_AFFINE)
        return build_with_number(builder, "Add", build_with_number(builder, "Mul", x, gate.alpha), gate.beta);
    if (gate.function == GATE_SCALED_TANH) {
        Value *bent = build(builder, "Tanh", build_with_number(builder, "Mul", x, gate.beta));
        return build_with_number(builder, "Mul", bent, gate.alpha);
    }
    Attribute parameters[] = {float_attribute("alpha", gate.alpha), float_attribute("beta", gate.beta)};
    return build_value(builder, op_names[gate.function],
                       (AttributeList){parameters, parameter_counts[gate.function]}, VALUES(x));
}

static Value *build_clipped(Builder *builder, Value *value, float limit) {
    return isinf(limit) ? value : build_limited(builder, value, limit);
}

static Value *open_gate(const Pass *pass, int role, Value *sum) {
    return activate(pass, role, build_clipped(pass->builder, sum, pass->recurrence->clip));
}

static Value *open_lstm_gate(const Pass *pass, int gate, Value *const *sums) {
    Builder *builder = pass->builder;
    Value *peephole = pass->operands[PASS_PEEPHOLES + gate];
    Value *sum = sums[gate];
    if (peephole)
        sum = build(builder, "Add", sum, build(builder, "Mul", pass->states[CELL], peephole));
    return open_gate(pass, OF_GATES, sum);
}

static void advance_lstm(Pass *pass, Value *from_input, Value *from_state) {
    Builder *builder = pass->builder;
    Value *sums[LSTM_GATES];
    build_gate_parts(builder, build(builder, "Add", from_state, from_input), LSTM_GATES, sums);
    Value *input = open_lstm_gate(pass, LSTM_INPUT, sums);
    Value *forget = pass->recurrence->couples_gates ? build_from_number(builder, "Sub", 1, input)
                                                    : open_lstm_gate(pass, LSTM_FORGET, sums);
    Value *kept = build(builder, "Mul", forget, pass->states[CELL]);
    Value *taken = build(builder, "Mul", input, open_gate(pass, OF_CANDIDATE, sums[LSTM_CANDIDATE]));
    pass->states[CELL] =
        build_clipped(builder, build(builder, "Add", kept, taken), pass->recurrence->cell_clip);
    Value *output = open_lstm_gate(pass, LSTM_OUTPUT, sums);
    pass->states[HIDDEN] = build(builder, "Mul", output, activate(pass, OF_CELL, pass->states[CELL]));
}

static void advance_gru(Pass *pass, Value *from_input, Value *from_state) {
    Builder *builder = pass->builder;
    const Recurrence *recurrence = pass->recurrence;
    Value *hidden = pass->states[HIDDEN];
    Value *inputs[GRU_CANDIDATE + 1];
    Value *states[GRU_CANDIDATE + 1];
    if (pass->operands[PASS_STATE_BIAS])
        from_state = build(builder, "Add", from_state, pass->operands[PASS_STATE_BIAS]);
    build_gate_parts(builder, from_input, recurrence->gates, inputs);
    build_gate_parts(builder, from_state, recurrence->gates - recurrence_resets_early(recurrence), states);
    Value *update = open_gate(pass, OF_GATES, build(builder, "Add", inputs[GRU_UPDATE], states[GRU_UPDATE]));
    Value *reset = open_gate(pass, OF_GATES, build(builder, "Add", inputs[GRU_RESET], states[GRU_RESET]));
    Value *remembered =
        build(builder, "Mul", reset, recurrence->resets_late ? states[GRU_CANDIDATE] : hidden);
    if (!recurrence->resets_late)
        remembered = build(builder, "MatMul", remembered, pass->operands[PASS_CANDIDATE_WEIGHTS]);
    Value *candidate =
        open_gate(pass, OF_CANDIDATE, build(builder, "Add", remembered, inputs[GRU_CANDIDATE]));
    Value *taken = build(builder, "Mul", build_from_number(builder, "Sub", 1, update), candidate);
    pass->states[HIDDEN] = build(builder, "Add", taken, build(builder, "Mul", update, hidden));
}

// Of the first axis. NULL stays NULL.
static Value *build_row(Builder *builder, Value *value, Value *index) {
    if (!value)
        return NULL;
    return shape_dim(value_shape(value), 0) == 1 ? build_without_axis(builder, value, 0)
                                                 : build(builder, "Gather", value, index);
}

// Returns the step's output. Past its length a sequence keeps its states and gives zeros.
static Value *advance(Pass *pass, Value *step) {
    Builder *builder = pass->builder;
    Value *before[] = {pass->states[HIDDEN], pass->states[CELL]};
    Value *from_input = build_row(builder, pass->operands[PASS_SUMS], step);
    Value *from_state = build(builder, "MatMul", before[HIDDEN], pass->operands[PASS_STATE_WEIGHTS]);
    if (pass->recurrence->kind == CELL_LSTM)
        advance_lstm(pass, from_input, from_state);
    else if (pass->recurrence->kind == CELL_GRU)
        advance_gru(pass, from_input, from_state);
    else
        pass->states[HIDDEN] = open_gate(pass, OF_GATES, build(builder, "Add", from_state, from_input));
    Value *is_live = build_row(builder, pass->operands[PASS_IS_LIVE], step);
    for (int i = 0; is_live && i < count_states(pass->recurrence); i++)
        pass->states[i] = build(builder, "Where", is_live, pass->states[i], before[i]);
    return build_masked(builder, is_live, pass->states[HIDDEN]);
}

// ---- All the steps ----

static Error *build_trip(const LoopRecipe *recipe, const Trip *trip) {
    const Pass *outer = recipe->context;
    Pass pass = {trip->builder, outer->recurrence, outer->direction, trip->captures.items};
    for (int i = 0; i < trip->carried.count; i++)
        pass.states[i] = trip->carried.items[i];
    trip->results[1 + trip->carried.count] = advance(&pass, trip->number);
    for (int i = 0; i < trip->carried.count; i++)
        trip->results[1 + i] = pass.states[i];
    return NULL;
}

// Returns the outputs of the steps, and leaves the last states in the pass.
static Value *take_steps(Pass *pass) {
    Builder *builder = pass->builder;
    Value *sums = pass->operands[PASS_SUMS];
    if (shape_dim(value_shape(sums), 0) == 1)
        return advance(pass, NULL);
    LoopRecipe recipe = {
        .builder = builder,
        .trip_count = build(builder, "Squeeze", build_dim(builder, sums, 0)),
        .initial = {pass->states, count_states(pass->recurrence)},
        .captures = {pass->operands, PASS_OPERANDS},
        .stack_count = 1,
        .build_body = build_trip,
        .context = pass,
    };
    ValueList results = {0};
    Error *error = build_loop(&recipe, &results);
    if (error)
        return builder_fail(builder, error);
    for (int i = 0; i < recipe.initial.count; i++)
        pass->states[i] = results.items[i];
    return results.items[results.count - 1];
}

// Turns the first axis round if the pass runs backwards. NULL stays NULL.
static Value *in_walking_order(const Pass *pass, Value *value) {
    Builder *builder = pass->builder;
    if (!value || !recurrence_is_reversed(pass->recurrence, pass->direction) ||
        shape_dim(value_shape(value), 0) == 1)
        return value;
    return build_backwards(builder, value, 0);
}

// The node's inputs with the steps or the directions first, and what the directions share.
typedef struct Layer {
    Value *inputs[RECURRENT_PEEPHOLES + 1];
    Value *steps; // these three are sizes
    Value *batch;
    Value *units;
    Value *is_live;   // NULL if all sequences have every step
    Value *has_steps; // NULL if all have some, or it makes no difference
} Layer;

static void prepare_operands(const Pass *pass, const Layer *layer, Value **operands) {
    Builder *builder = pass->builder;
    Value *direction = build_int(builder, pass->direction);
    Value *bias = build_row(builder, layer->inputs[RECURRENT_BIAS], direction);
    if (bias) {
        Value *halves[2];
        build_gate_parts(builder, bias, COUNT_OF(halves), halves);
        operands[PASS_STATE_BIAS] = pass->recurrence->resets_late ? halves[1] : NULL;
        bias = pass->recurrence->resets_late ? halves[0] : build(builder, "Add", halves[0], halves[1]);
    }
    operands[PASS_SUMS] =
        build_weighted(builder, in_walking_order(pass, layer->inputs[RECURRENT_INPUT]),
                       build_row(builder, layer->inputs[RECURRENT_INPUT_WEIGHTS], direction), bias);
    operands[PASS_IS_LIVE] = in_walking_order(pass, layer->is_live);
    Value *weights = build_row(builder, layer->inputs[RECURRENT_STATE_WEIGHTS], direction);
    weights = build_permuted(builder, weights, INTS(1, 0));
    if (recurrence_resets_early(pass->recurrence)) {
        Value *border = build_with_number(builder, "Mul", layer->units, GRU_CANDIDATE);
        operands[PASS_CANDIDATE_WEIGHTS] = build_stretch(builder, weights, 1, border, NULL);
        weights = build_stretch(builder, weights, 1, NULL, border);
    }
    operands[PASS_STATE_WEIGHTS] = weights;
    Value *peepholes = build_row(builder, layer->inputs[RECURRENT_PEEPHOLES], direction);
    if (peepholes)
        build_gate_parts(builder, peepholes, LSTM_CANDIDATE, &operands[PASS_PEEPHOLES]);
}

// The results are the node's for one direction, with the steps or the direction first.
static void build_pass(Pass pass, const Layer *layer, Value **out_results) {
    Builder *builder = pass.builder;
    Value *operands[PASS_OPERANDS] = {0};
    prepare_operands(&pass, layer, operands);
    pass.operands = operands;
    Value *state_shape = build_joined(builder, 0, VALUES(layer->batch, layer->units));
    Value *zero = build_scalar(builder, layer->inputs[RECURRENT_INPUT]->tensor.dtype, 0);
    for (int i = 0; i < count_states(pass.recurrence); i++) {
        Value *given = layer->inputs[RECURRENT_INITIAL_HIDDEN + i];
        pass.states[i] = given ? build_row(builder, given, build_int(builder, pass.direction))
                               : build(builder, "Expand", zero, state_shape);
    }
    Value *outputs = take_steps(&pass);
    outputs = build_reshaped(builder, outputs, VALUES(layer->steps, build_size(builder, 1), state_shape));
    out_results[0] = in_walking_order(&pass, outputs);
    for (int i = 0; i < count_states(pass.recurrence); i++)
        out_results[1 + i] =
            build_unsqueezed(builder, build_masked(builder, layer->has_steps, pass.states[i]), 0);
}

static Layer read_layer(Builder *builder, const Node *node, const Recurrence *recurrence) {
    Layer layer = {0};
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *input = node->inputs[slot];
        bool has_batch =
            slot == RECURRENT_INPUT || slot == RECURRENT_INITIAL_HIDDEN || slot == RECURRENT_INITIAL_CELL;
        bool is_turned = input && has_batch && recurrence->is_batch_first;
        layer.inputs[slot] = is_turned ? build_permuted(builder, input, INTS(1, 0, 2)) : input;
    }
    layer.steps = build_dim(builder, layer.inputs[RECURRENT_INPUT], 0);
    layer.batch = build_dim(builder, layer.inputs[RECURRENT_INPUT], 1);
    layer.units = build_dim(builder, layer.inputs[RECURRENT_STATE_WEIGHTS], 2);
    Dim steps = shape_dim(value_shape(layer.inputs[RECURRENT_INPUT]), 0);
    if (layer.inputs[RECURRENT_LENGTHS]) {
        Value *lengths = build_cast(builder, layer.inputs[RECURRENT_LENGTHS], RABBET_INT64);
        lengths = build_unsqueezed(builder, lengths, 1);
        Value *times = build(builder, "Unsqueeze", build_counting(builder, layer.steps),
                             build_ints(builder, INTS(1, 2)));
        layer.is_live = build(builder, "Less", times, lengths);
        layer.has_steps = build_with_number(builder, "Greater", lengths, 0);
    } else if (steps <= 0 &&
               (layer.inputs[RECURRENT_INITIAL_HIDDEN] || layer.inputs[RECURRENT_INITIAL_CELL])) {
        layer.has_steps = build_with_number(builder, "Greater", layer.steps, 0);
    }
    return layer;
}

bool expand_recurrent(Builder *builder, const Node *node, Value **out_results) {
    Recurrence recurrence;
    Error *error = recurrence_read(node, &recurrence);
    if (error)
        return expand_to(out_results, builder_fail(builder, error));
    Layer layer = read_layer(builder, node, &recurrence);
    Value *passes[2][1 + MAX_STATES] = {0};
    for (int direction = 0; direction < recurrence.directions; direction++)
        build_pass((Pass){builder, &recurrence, direction}, &layer, passes[direction]);
    for (int port = 0; port < node->output_count; port++) {
        Value *result = passes[0][port];
        if (recurrence.directions == 2)
            result = build_joined(builder, port == 0, VALUES(result, passes[1][port]));
        if (recurrence.is_batch_first)
            result = build_permuted(builder, result, port == 0 ? INTS(2, 0, 1, 3) : INTS(1, 0, 2));
        out_results[port] = result;
    }
    return true;
}
