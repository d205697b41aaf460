// The plain RNNs, SVDF, and Circle's GRU.
#include <inttypes.h>

#include "formats/tflite/lower/cells.h"
#include "formats/tflite/lower/families.h"

// ---- RNN ----

static Error *read_rnn(Lowering *lowering, const CellSlots *slots, RecurrentLayer *layer,
                       Value **out_auxiliary_weights) {
    enum { INPUT_WEIGHTS, STATE_WEIGHTS, BIAS };
    int first = slots->weights;
    layer->input_weights = cell_weights(lowering, first + INPUT_WEIGHTS);
    layer->state_weights = cell_weights(lowering, first + STATE_WEIGHTS);
    float bias_scale = cell_scale(lowering, first + BIAS);
    layer->bias = cell_bias(lowering, first + BIAS, bias_scale, layer->input_weights);
    layer->state_rounding = cell_rounding(lowering, first + STATE_WEIGHTS);
    if (slots->auxiliary_weights)
        *out_auxiliary_weights = cell_weights(lowering, slots->auxiliary_weights);
    return NULL;
}

static const CellForm one_way = {CELL_RNN, read_rnn, .directions = {{.weights = 1, .state = 4}}};

static const CellForm both_ways = {
    CELL_RNN,
    read_rnn,
    .auxiliary_input = 9,
    .directions = {{.weights = 1, .state = 4, .auxiliary_weights = 10},
                   {.weights = 5, .state = 8, .auxiliary_weights = 11}},
};

static Error *lower_rnn(Lowering *lowering) {
    return lower_cell_step(lowering, &one_way);
}

static Error *lower_sequence_rnn(Lowering *lowering) {
    return lower_cell_sequence(lowering, &one_way);
}

static Error *lower_bidirectional_rnn(Lowering *lowering) {
    return lower_cell_both_ways(lowering, &both_ways);
}

// ---- SVDF ----

enum { SVDF_INPUT, SVDF_FEATURE_WEIGHTS, SVDF_TIME_WEIGHTS, SVDF_BIAS, SVDF_STATE };

// Each filter remembers its last few features: [batch, filters, memory]. The oldest makes way for a new one.
static Value *advance_memory(Lowering *lowering, Value *input, Value *time_weights) {
    Builder *builder = lowering->builder;
    Value *rows = build_rounded_rows(builder, input, cell_rounding(lowering, SVDF_FEATURE_WEIGHTS));
    Value *features = build_weighted(builder, rows, cell_weights(lowering, SVDF_FEATURE_WEIGHTS), NULL);
    ValueList sizes = VALUES(build_dim(builder, input, 0), build(builder, "Shape", time_weights));
    Value *former = build_reshaped(builder, cell_read_state(lowering, SVDF_STATE), sizes);
    Value *kept = build_stretch(builder, former, 2, build_size(builder, 1), NULL);
    Value *memory = build_joined(builder, 2, VALUES(kept, build_unsqueezed(builder, features, 2)));
    Value *stored = cell_write_state(lowering, SVDF_STATE, memory);
    return tflite_as_reals(builder, stored, node_input(lowering->node, SVDF_STATE));
}

static Error *lower_svdf(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const Node *node = lowering->node;
    Value *input = cell_read_state(lowering, SVDF_INPUT);
    Value *time_weights = cell_weights(lowering, SVDF_TIME_WEIGHTS);
    TRY(require_rank(input, 2, "the input"));
    TRY(require_rank(time_weights, 2, "the weights for time"));
    int64_t rank = node_int(node, "rank");
    Dim filters = shape_dim(value_shape(time_weights), 0);
    REQUIRE(rank > 0 && (!dim_is_known(filters) || filters % rank == 0),
            "the rank must be a divisor of the number of filters, but is %" PRId64, rank);
    Value *terms = build(builder, "Mul", advance_memory(lowering, input, time_weights), time_weights);
    Value *units = build(builder, "Div", build_dim(builder, time_weights, 0), build_size(builder, rank));
    Value *span = build(builder, "Mul", build_dim(builder, time_weights, 1), build_size(builder, rank));
    terms = build_reshaped(builder, terms, VALUES(build_dim(builder, input, 0), units, span));
    Value *sums = build_reduced_along(builder, "ReduceSum", terms, 2);
    float bias_scale = cell_scale(lowering, SVDF_STATE) * cell_scale(lowering, SVDF_TIME_WEIGHTS);
    Value *bias = cell_bias(lowering, SVDF_BIAS, bias_scale, build_permuted(builder, sums, INTS(1, 0)));
    sums = build(builder, "Add", sums, bias);
    // The integer kernel leaves the activation to the range of its output.
    if (tflite_is_quantized(node_input(node, SVDF_INPUT)))
        return lower_to(lowering, tflite_as_stored(builder, sums, lowering_declared_output(lowering, 0)));
    return lower_to(lowering, tflite_activate(builder, sums, node_int(node, "fused_activation_function")));
}

// ---- GRU ----

// Circle's kernels take time on the first axis and use tanh, whatever the options say, and keep no state.
static Error *lower_gru(Lowering *lowering) {
    enum { INPUT, INPUT_WEIGHTS, INPUT_BIAS, STATE_WEIGHTS, STATE_BIAS, STATE };
    Builder *builder = lowering->builder;
    lowering_take_int(lowering, "fused_activation_function", FUSED_NONE);
    Value *input = lowering_input(lowering, INPUT);
    Value *input_weights = lowering_input(lowering, INPUT_WEIGHTS);
    Value *state_weights = lowering_input(lowering, STATE_WEIGHTS);
    Value *biases[] = {cell_bias(lowering, INPUT_BIAS, cell_scale(lowering, INPUT_BIAS), input_weights),
                       NULL};
    biases[1] = cell_bias(lowering, STATE_BIAS, cell_scale(lowering, STATE_BIAS), state_weights);
    Value *bias = build_joined(builder, 0, (ValueList){biases, COUNT_OF(biases)});
    Value *state_shape = build_joined(
        builder, 0,
        VALUES(build_size(builder, 1), build_dim(builder, input, 1), build_dim(builder, state_weights, 1)));
    Value *state = build_reshaped(builder, lowering_input(lowering, STATE), VALUES(state_shape));
    Value *outputs[2];
    build_node(builder, "GRU", ATTRIBUTES(int_attribute("linear_before_reset", 1)),
               VALUES(input, build_unsqueezed(builder, input_weights, 0),
                      build_unsqueezed(builder, state_weights, 0), build_unsqueezed(builder, bias, 0), NULL,
                      state),
               COUNT_OF(outputs), outputs);
    return lower_to(lowering, node_int(lowering->node, "return_sequences")
                                  ? build_without_axis(builder, outputs[0], 1)
                                  : outputs[1]);
}

static const TfliteRule rules[] = {
    {"BIDIRECTIONAL_SEQUENCE_RNN", lower_bidirectional_rnn, .operands = AS_STORED},
    {"GRU", lower_gru},
    {"RNN", lower_rnn, .operands = AS_STORED},
    {"SVDF", lower_svdf, .operands = AS_STORED},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", lower_sequence_rnn, .operands = AS_STORED},
};

const TfliteFamily tflite_recurrent_lowerings = {"", rules, COUNT_OF(rules)};
