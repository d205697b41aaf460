// The fused LSTM and GRU cells. Their weights multiply the input and the hidden state joined, and they give
// out their gates as well as their states.
#include "formats/formulas/recurrent.h"
#include "formats/lowering/regions.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/layers.h"

// LSTMBlockCell's inputs, and the outputs of all the LSTMs.
enum { INPUT, CELL, HIDDEN, WEIGHTS, INPUT_PEEPHOLE, FORGET_PEEPHOLE, OUTPUT_PEEPHOLE, BIAS, OPERANDS };
enum { INPUT_GATE, NEW_CELL, FORGET_GATE, OUTPUT_GATE, CANDIDATE, SQUASHED_CELL, NEW_HIDDEN, RESULTS };

// With the gates in the core's order, and the forget gate's extra bias added.
static Value *build_gates_reordered(Lowering *lowering, Value *stacked, float forget_bias) {
    Builder *builder = lowering->builder;
    bool forgets_second = node_is(lowering->node, "BlockLSTMV2");
    Value *parts[LSTM_GATES];
    build_gate_parts(builder, stacked, LSTM_GATES, parts);
    Value *forget = parts[forgets_second ? 1 : 2];
    return build_joined(builder, -1,
                        VALUES([LSTM_INPUT] = parts[0], [LSTM_OUTPUT] = parts[3],
                               [LSTM_FORGET] = forget_bias != 0
                                                   ? build_with_number(builder, "Add", forget, forget_bias)
                                                   : forget,
                               [LSTM_CANDIDATE] = parts[forgets_second ? 2 : 1]));
}

// Its operands are the inputs from `first` on.
static RecurrentLayer read_lstm(Lowering *lowering, int first, int input_rank) {
    Builder *builder = lowering->builder;
    bool is_second_version = node_is(lowering->node, "BlockLSTMV2");
    float forget_bias = lowering_take_float(lowering, "forget_bias", is_second_version ? 0 : 1);
    Value *weights =
        build_gates_reordered(lowering, tensorflow_ranked_input(lowering, first + WEIGHTS, 2), 0);
    weights = build_permuted(builder, weights, INTS(1, 0));
    Value *units = build_with_number(builder, "Div", build_dim(builder, weights, 0), LSTM_GATES);
    Value *depth = build(builder, "Sub", build_dim(builder, weights, 1), units);
    RecurrentLayer layer = {
        .input = tensorflow_ranked_input(lowering, first + INPUT, input_rank),
        .input_weights = build_stretch(builder, weights, 1, NULL, depth),
        .state_weights = build_stretch(builder, weights, 1, depth, NULL),
        .bias =
            build_gates_reordered(lowering, tensorflow_ranked_input(lowering, first + BIAS, 1), forget_bias),
        .hidden = tensorflow_ranked_input(lowering, first + HIDDEN, 2),
        .activation = {"Tanh"},
        .cell = tensorflow_ranked_input(lowering, first + CELL, 2),
        .cell_clip = lowering_take_float(lowering, "cell_clip", is_second_version ? 0 : 3),
    };
    if (lowering_take_int(lowering, "use_peephole", 0)) {
        layer.peepholes =
            build_joined(builder, 0,
                         VALUES([LSTM_INPUT] = lowering_input(lowering, first + INPUT_PEEPHOLE),
                                [LSTM_OUTPUT] = lowering_input(lowering, first + OUTPUT_PEEPHOLE),
                                [LSTM_FORGET] = lowering_input(lowering, first + FORGET_PEEPHOLE)));
    }
    return layer;
}

static Value *build_gate(Builder *builder, Value *sum, Value *cell, Value *peephole) {
    return build(builder, "Sigmoid",
                 peephole ? build(builder, "Add", sum, build(builder, "Mul", cell, peephole)) : sum);
}

// One step from the layer's states, given the input's part of the gates' sums.
static void build_step(Builder *builder, const RecurrentLayer *layer, Value *from_input,
                       Value **out_results) {
    Value *sums[LSTM_GATES];
    Value *peepholes[LSTM_GATES] = {0};
    build_gate_parts(builder, build_weighted(builder, layer->hidden, layer->state_weights, from_input),
                     LSTM_GATES, sums);
    if (layer->peepholes)
        build_gate_parts(builder, layer->peepholes, LSTM_CANDIDATE, peepholes);
    out_results[INPUT_GATE] = build_gate(builder, sums[LSTM_INPUT], layer->cell, peepholes[LSTM_INPUT]);
    out_results[FORGET_GATE] = build_gate(builder, sums[LSTM_FORGET], layer->cell, peepholes[LSTM_FORGET]);
    out_results[CANDIDATE] = build(builder, "Tanh", sums[LSTM_CANDIDATE]);
    Value *taken = build(builder, "Mul", out_results[INPUT_GATE], out_results[CANDIDATE]);
    Value *cell = build(builder, "Add", taken, build(builder, "Mul", out_results[FORGET_GATE], layer->cell));
    cell = out_results[NEW_CELL] = build_limited(builder, cell, layer->cell_clip);
    out_results[OUTPUT_GATE] = build_gate(builder, sums[LSTM_OUTPUT], cell, peepholes[LSTM_OUTPUT]);
    out_results[SQUASHED_CELL] = build(builder, "Tanh", cell);
    out_results[NEW_HIDDEN] = build(builder, "Mul", out_results[SQUASHED_CELL], out_results[OUTPUT_GATE]);
}

static Error *lower_lstm_cell(Lowering *lowering) {
    Builder *builder = lowering->builder;
    RecurrentLayer layer = read_lstm(lowering, 0, 2);
    Value *results[RESULTS];
    build_step(builder, &layer, build_weighted(builder, layer.input, layer.input_weights, layer.bias),
               results);
    lowering_set_outputs(lowering, (ValueList){results, RESULTS});
    return NULL;
}

// It carries the cell and the hidden state, and captures the input's sums, the state's weights and the
// peepholes.
static Error *build_trip(const LoopRecipe *recipe, const Trip *trip) {
    RecurrentLayer layer = *(const RecurrentLayer *)recipe->context;
    layer.cell = trip->carried.items[0];
    layer.hidden = trip->carried.items[1];
    layer.state_weights = trip->captures.items[1];
    layer.peepholes = trip->captures.items[2];
    Value **results = &trip->results[1 + trip->carried.count];
    build_step(trip->builder, &layer, build_taken(trip->builder, trip->captures.items[0], 0, trip->number),
               results);
    trip->results[1] = results[NEW_CELL];
    trip->results[2] = results[NEW_HIDDEN];
    return NULL;
}

static Error *build_every_result(Builder *builder, const RecurrentLayer *layer, Value **out_results) {
    LoopRecipe recipe = {
        .builder = builder,
        .trip_count = build_lone(builder, build_dim(builder, layer->input, 0)),
        .initial = VALUES(layer->cell, layer->hidden),
        .captures = VALUES(build_weighted(builder, layer->input, layer->input_weights, layer->bias),
                           layer->state_weights, layer->peepholes),
        .stack_count = RESULTS,
        .build_body = build_trip,
        .context = layer,
    };
    ValueList results = {0};
    TRY(build_loop(&recipe, &results));
    memcpy(out_results, results.items + recipe.initial.count, RESULTS * sizeof(Value *));
    return NULL;
}

// The first input says how many steps to take, and the results are zeros after those. The core's LSTM serves
// unless more than the hidden states is read.
static Error *lower_lstm(Lowering *lowering) {
    Builder *builder = lowering->builder;
    RecurrentLayer layer = read_lstm(lowering, 1, 3);
    Value *length = build_dim(builder, layer.input, 0);
    layer.input =
        build_stretch(builder, layer.input, 0, NULL, build_size_from(builder, lowering_input(lowering, 0)));
    bool reads_more = false;
    for (int port = 0; port < MIN(lowering->output_count, NEW_HIDDEN); port++)
        reads_more |= lowering->node->outputs[port] && lowering->node->outputs[port]->uses;
    Value *results[RESULTS];
    if (reads_more)
        TRY(build_every_result(builder, &layer, results));
    else
        results[NEW_HIDDEN] = build_recurrent_layer(builder, &layer).sequence;
    Value *rest = build(builder, "Sub", length, build_dim(builder, layer.input, 0));
    Value *pads = build_joined(builder, 0, VALUES(build_size(builder, 0), rest));
    for (int port = 0; port < RESULTS; port++)
        results[port] = build(builder, "Pad", results[reads_more ? port : NEW_HIDDEN], pads, NULL,
                              build_size(builder, 0));
    lowering_set_outputs(lowering, (ValueList){results, RESULTS});
    return NULL;
}

// The inputs are x, the hidden state, the weights of the two gates and of the candidate, and their biases.
static Error *lower_gru_cell(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = tensorflow_ranked_input(lowering, 0, 2);
    Value *hidden = tensorflow_ranked_input(lowering, 1, 2);
    Value *sums = build(builder, "Gemm", build_joined(builder, 1, VALUES(x, hidden)),
                        lowering_input(lowering, 2), lowering_input(lowering, 4));
    Value *gates[2];
    build_gate_parts(builder, build(builder, "Sigmoid", sums), 2, gates);
    Value *joined = build_joined(builder, 1, VALUES(x, build(builder, "Mul", hidden, gates[0])));
    Value *candidate =
        build(builder, "Tanh",
              build(builder, "Gemm", joined, lowering_input(lowering, 3), lowering_input(lowering, 5)));
    Value *kept = build(builder, "Mul", gates[1], build(builder, "Sub", hidden, candidate));
    lowering_set_outputs(lowering,
                         VALUES(gates[0], gates[1], candidate, build(builder, "Add", kept, candidate)));
    return NULL;
}

static const TensorflowRule rules[] = {
    {"BlockLSTM", lower_lstm},
    {"BlockLSTMV2", lower_lstm},
    {"GRUBlockCell", lower_gru_cell},
    {"LSTMBlockCell", lower_lstm_cell},
};

const TensorflowFamily tensorflow_recurrent_lowerings = {rules, COUNT_OF(rules)};
