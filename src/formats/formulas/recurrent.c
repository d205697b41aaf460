#include "formats/formulas/recurrent.h"

#include <float.h>

#include "formats/lowering/regions.h"
#include "formats/lowering/shaping.h"

// ---- Pieces ----

Value *build_weighted(Builder *builder, Value *rows, Value *weights, Value *bias) {
    return build_biased(builder, build(builder, "MatMul", rows, build_permuted(builder, weights, INTS(1, 0))),
                        bias);
}

Value *build_limited(Builder *builder, Value *value, float limit) {
    return limit > 0 ? build_clamped(builder, value, -limit, limit) : value;
}

void build_gate_parts(Builder *builder, Value *stacked, int count, Value **out_parts) {
    build_node(builder, "Split", ATTRIBUTES(int_attribute("axis", -1), int_attribute("num_outputs", count)),
               VALUES(stacked), count, out_parts);
}

static Value *build_on_grid(Builder *builder, Value *value, Grid grid) {
    if (grid.step == 0)
        return value;
    Value *steps = build(builder, "Round", build_with_number(builder, "Div", value, grid.step));
    return build_with_number(builder, "Mul", build_clamped(builder, steps, grid.lowest, grid.highest),
                             grid.step);
}

// A row of zeros has no range, and any step will do for it.
static Value *build_row_step(Builder *builder, Value *range, int steps) {
    return build_with_number(builder, "Max", build_with_number(builder, "Div", range, steps), FLT_MIN);
}

Value *build_rounded_rows(Builder *builder, Value *rows, RowRounding rounding) {
    if (rounding == ROWS_EXACT)
        return rows;
    Value *axis = build_size(builder, -1);
    if (rounding == ROWS_SYMMETRIC) {
        Value *range = build(builder, "ReduceMax", build(builder, "Abs", rows), axis);
        Value *step = build_row_step(builder, range, INT8_MAX);
        return build(builder, "Mul", build(builder, "Round", build(builder, "Div", rows, step)), step);
    }
    Value *least = build_with_number(builder, "Min", build(builder, "ReduceMin", rows, axis), 0);
    Value *most = build_with_number(builder, "Max", build(builder, "ReduceMax", rows, axis), 0);
    Value *step = build_row_step(builder, build(builder, "Sub", most, least), UINT8_MAX);
    Value *lowest = build(builder, "Round", build(builder, "Div", least, step));
    Value *steps = build(builder, "Min", build(builder, "Round", build(builder, "Div", rows, step)),
                         build_with_number(builder, "Add", lowest, UINT8_MAX));
    return build(builder, "Mul", steps, step);
}

// ---- One step ----

// What a step reads besides its states, as a list, since a loop's body must capture it. The matrices are
// transposed, and the vectors are cut into their gates.
enum {
    STEP_SUMS,
    STEP_STATE_WEIGHTS,
    STEP_PROJECTION,
    STEP_PROJECTION_BIAS,
    STEP_PEEPHOLES,
    STEP_NORM_SCALES = STEP_PEEPHOLES + LSTM_GATES,
    STEP_NORM_BIASES = STEP_NORM_SCALES + LSTM_GATES,
    STEP_OPERANDS = STEP_NORM_BIASES + LSTM_GATES,
};

typedef struct CellStep {
    Builder *builder;
    const RecurrentLayer *layer;
    Value *const *operands;
    Value *hidden;
    Value *cell;
} CellStep;

static Value *activate(const CellStep *step, Value *value) {
    const CellActivation *activation = &step->layer->activation;
    return activation->op_name ? build(step->builder, activation->op_name, value)
                               : activation->apply(step->builder, value, activation->code);
}

static Value *open_gate(const CellStep *step, int gate, Value *sum) {
    Builder *builder = step->builder;
    const CellPrecision *precision = &step->layer->precision;
    Value *peephole = step->operands[STEP_PEEPHOLES + gate];
    Value *norm_scale = step->operands[STEP_NORM_SCALES + gate];
    sum = build_limited(builder, sum, precision->sum_limits[gate]);
    if (peephole) {
        sum = build(builder, "Add", sum, build(builder, "Mul", step->cell, peephole));
        sum = build_limited(builder, sum, precision->sum_limits[gate]);
    }
    if (norm_scale) {
        sum = build_with(builder, "LayerNormalization", ATTRIBUTES(float_attribute("epsilon", 1e-8F)), sum,
                         norm_scale, step->operands[STEP_NORM_BIASES + gate]);
        sum = build_limited(builder, sum, precision->normalized_limit);
    }
    return gate == LSTM_CANDIDATE ? activate(step, sum) : build(builder, "Sigmoid", sum);
}

static Value *project(const CellStep *step, Value *hidden) {
    Builder *builder = step->builder;
    const RecurrentLayer *layer = step->layer;
    Value *rows = build_rounded_rows(builder, hidden, layer->projection_rounding);
    Value *projected = build(builder, "MatMul", rows, step->operands[STEP_PROJECTION]);
    if (layer->projection_bias)
        projected = build(builder, "Add", projected, step->operands[STEP_PROJECTION_BIAS]);
    return build_on_grid(builder, build_limited(builder, projected, layer->projection_clip),
                         layer->precision.projected);
}

static void advance_lstm(CellStep *step, Value *stacked_sums) {
    Builder *builder = step->builder;
    const RecurrentLayer *layer = step->layer;
    Value *sums[LSTM_GATES];
    build_gate_parts(builder, stacked_sums, LSTM_GATES, sums);
    Value *kept = build(builder, "Mul", open_gate(step, LSTM_FORGET, sums[LSTM_FORGET]), step->cell);
    Value *input = open_gate(step, LSTM_INPUT, sums[LSTM_INPUT]);
    Value *taken = build(builder, "Mul", input, open_gate(step, LSTM_CANDIDATE, sums[LSTM_CANDIDATE]));
    Value *cell = build_limited(builder, build(builder, "Add", kept, taken), layer->cell_clip);
    step->cell = build_on_grid(builder, cell, layer->precision.cell);
    Value *output = open_gate(step, LSTM_OUTPUT, sums[LSTM_OUTPUT]);
    Value *hidden = build(builder, "Mul", output, activate(step, step->cell));
    hidden = build_on_grid(builder, hidden, layer->precision.hidden);
    step->hidden = layer->projection ? project(step, hidden) : hidden;
}

static void advance(CellStep *step, Value *time) {
    Builder *builder = step->builder;
    Value *rows = build_rounded_rows(builder, step->hidden, step->layer->state_rounding);
    Value *from_input = build_taken(builder, step->operands[STEP_SUMS], step->layer->is_batch_first, time);
    Value *from_state = build(builder, "MatMul", rows, step->operands[STEP_STATE_WEIGHTS]);
    Value *sums = build(builder, "Add", from_state, from_input);
    if (step->cell)
        advance_lstm(step, sums);
    else
        step->hidden = activate(step, sums);
}

// ---- All the steps ----

static Value *build_input_sums(Builder *builder, const RecurrentLayer *layer) {
    Value *sums =
        build_weighted(builder, layer->input, layer->input_weights, layer->norm_scales ? NULL : layer->bias);
    const float *limits = layer->precision.sum_limits;
    if (!layer->norm_scales || limits[0] == 0)
        return build_limited(builder, sums, limits[0]);
    Value *parts[LSTM_GATES];
    build_gate_parts(builder, sums, LSTM_GATES, parts);
    for (int gate = 0; gate < LSTM_GATES; gate++)
        parts[gate] = build_limited(builder, parts[gate], limits[gate]);
    return build_joined(builder, -1, (ValueList){parts, LSTM_GATES});
}

static void prepare_operands(Builder *builder, const RecurrentLayer *layer, Value **operands) {
    operands[STEP_SUMS] = build_input_sums(builder, layer);
    operands[STEP_STATE_WEIGHTS] = build_permuted(builder, layer->state_weights, INTS(1, 0));
    if (layer->projection) {
        operands[STEP_PROJECTION] = build_permuted(builder, layer->projection, INTS(1, 0));
        operands[STEP_PROJECTION_BIAS] = layer->projection_bias;
    }
    if (layer->peepholes)
        build_gate_parts(builder, layer->peepholes, LSTM_CANDIDATE, &operands[STEP_PEEPHOLES]);
    if (layer->norm_scales) {
        build_gate_parts(builder, layer->norm_scales, LSTM_GATES, &operands[STEP_NORM_SCALES]);
        build_gate_parts(builder, layer->bias, LSTM_GATES, &operands[STEP_NORM_BIASES]);
    }
}

static Error *build_trip(const LoopRecipe *recipe, const Trip *trip) {
    const RecurrentLayer *layer = recipe->context;
    CellStep step = {trip->builder, layer, trip->captures.items, trip->carried.items[0],
                     layer->cell ? trip->carried.items[1] : NULL};
    Value *time = trip->number;
    advance(&step, layer->is_reversed ? build(step.builder, "Sub", build_int(step.builder, -1), time) : time);
    trip->results[1] = step.hidden;
    if (step.cell)
        trip->results[2] = step.cell;
    trip->results[1 + trip->carried.count] = step.hidden;
    return NULL;
}

static RecurrentResults build_stepping_loop(Builder *builder, const RecurrentLayer *layer, Value **operands) {
    Value *states[] = {layer->hidden, layer->cell};
    LoopRecipe recipe = {
        .builder = builder,
        .trip_count = build(builder, "Squeeze", build_dim(builder, layer->input, layer->is_batch_first)),
        .initial = {states, layer->cell ? 2 : 1},
        .captures = {operands, STEP_OPERANDS},
        .stack_count = 1,
        .build_body = build_trip,
        .context = layer,
    };
    ValueList results = {0};
    Error *error = build_loop(&recipe, &results);
    if (error) {
        Value *placeholder = builder_fail(builder, error);
        return (RecurrentResults){placeholder, placeholder, placeholder};
    }
    Value *sequence = results.items[results.count - 1];
    if (layer->is_reversed) {
        sequence = build_backwards(builder, sequence, 0);
    }
    if (layer->is_batch_first)
        sequence = build_permuted(builder, sequence, INTS(1, 0, 2));
    return (RecurrentResults){sequence, results.items[0], layer->cell ? results.items[1] : NULL};
}

static RecurrentResults build_recurrent_steps(Builder *builder, const RecurrentLayer *layer) {
    Value *operands[STEP_OPERANDS] = {0};
    prepare_operands(builder, layer, operands);
    if (shape_dim(value_shape(layer->input), layer->is_batch_first) != 1)
        return build_stepping_loop(builder, layer, operands);
    CellStep step = {builder, layer, operands, layer->hidden, layer->cell};
    advance(&step, build_int(builder, 0));
    return (RecurrentResults){build_unsqueezed(builder, step.hidden, layer->is_batch_first), step.hidden,
                              step.cell};
}

// ---- The core's ops ----

static bool is_core_layer(const RecurrentLayer *layer) {
    return layer->activation.op_name && layer->state_rounding == ROWS_EXACT && !layer->norm_scales &&
           !layer->projection && layer->precision.cell.step == 0;
}

static Value *with_direction(Builder *builder, Value *value, int axis) {
    return value ? build_unsqueezed(builder, value, axis) : NULL;
}

static Value *without_direction(Builder *builder, Value *value, int axis) {
    return value ? build_without_axis(builder, value, axis) : NULL;
}

RecurrentResults build_recurrent_layer(Builder *builder, const RecurrentLayer *layer) {
    if (!is_core_layer(layer))
        return build_recurrent_steps(builder, layer);
    bool is_lstm = layer->cell != NULL;
    int state_axis = layer->is_batch_first;
    const char *names[] = {"Sigmoid", layer->activation.op_name, layer->activation.op_name};
    Attribute attributes[] = {
        {"activations", ATTRIBUTE_STRINGS, .count = is_lstm ? 3 : 1, .strings = &names[!is_lstm]},
        string_attribute("direction", layer->is_reversed ? "reverse" : "forward"),
        int_attribute("layout", layer->is_batch_first),
        float_attribute("cell_clip", layer->cell_clip),
    };
    Value *zeros = build_zeros(builder, layer->bias->tensor.dtype, build(builder, "Shape", layer->bias));
    Value *inputs[] = {
        [RECURRENT_INPUT] = layer->input,
        [RECURRENT_INPUT_WEIGHTS] = with_direction(builder, layer->input_weights, 0),
        [RECURRENT_STATE_WEIGHTS] = with_direction(builder, layer->state_weights, 0),
        [RECURRENT_BIAS] = with_direction(builder, build_joined(builder, 0, VALUES(layer->bias, zeros)), 0),
        [RECURRENT_INITIAL_HIDDEN] = with_direction(builder, layer->hidden, state_axis),
        [RECURRENT_INITIAL_CELL] = with_direction(builder, layer->cell, state_axis),
        [RECURRENT_PEEPHOLES] = with_direction(builder, layer->peepholes, 0),
    };
    Value *outputs[3] = {0};
    build_node(builder, is_lstm ? "LSTM" : "RNN",
               (AttributeList){attributes, COUNT_OF(attributes) - !(layer->cell_clip > 0)},
               (ValueList){inputs, is_lstm ? COUNT_OF(inputs) : RECURRENT_INITIAL_CELL}, 2 + is_lstm,
               outputs);
    return (RecurrentResults){without_direction(builder, outputs[0], 1 + state_axis),
                              without_direction(builder, outputs[1], state_axis),
                              without_direction(builder, outputs[2], state_axis)};
}
