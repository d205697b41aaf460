// The LSTMs. One in integers is computed in reals that saturate and are rounded where its tensors would.
#include <math.h>

#include "formats/tflite/lower/cells.h"
#include "formats/tflite/lower/families.h"

// The order of the gates in a file.
enum { FILE_INPUT, FILE_FORGET, FILE_CANDIDATE, FILE_OUTPUT };

// A direction's parameters, counted from its first.
enum { INPUT_WEIGHTS = 0, STATE_WEIGHTS = 4, PEEPHOLES = 8, BIASES = 11, PROJECTION = 15, PROJECTION_BIAS };

enum {
    HIDDEN_INTERMEDIATE = 4, // after one for each gate
    EIGHT_BIT_GATE_INTERMEDIATES = 12,
    FIXED_POINT_LIMIT = 8, // the activations take 16 bits, of which 12 are the fraction
    FIXED_POINT_ONE = 1 << 12,
    NORMALIZED_ONE = 1 << 10,
};

static const int file_gates[LSTM_GATES] = {
    [LSTM_INPUT] = FILE_INPUT,
    [LSTM_OUTPUT] = FILE_OUTPUT,
    [LSTM_FORGET] = FILE_FORGET,
    [LSTM_CANDIDATE] = FILE_CANDIDATE,
};

// ---- Parameters ----

typedef struct Gates {
    Lowering *lowering;
    const CellSlots *slots;
    bool is_coupled;
    bool is_normalized;
} Gates;

typedef Value *(*GateReader)(const Gates *gates, int file_gate);

static Value *build_diagonal(Builder *builder, Value *list) {
    Value *places = build_counting(builder, build_dim(builder, list, 0));
    Value *is_diagonal = build(builder, "Equal", build_unsqueezed(builder, places, 1), places);
    return build(builder, "Where", is_diagonal, list, build_scalar(builder, RABBET_FLOAT32, 0));
}

static Value *read_input_weights(const Gates *gates, int gate) {
    return cell_weights(gates->lowering, gates->slots->weights + INPUT_WEIGHTS + gate);
}

static Value *read_auxiliary_weights(const Gates *gates, int gate) {
    return cell_weights(gates->lowering, gates->slots->auxiliary_weights + gate);
}

static Value *read_state_weights(const Gates *gates, int gate) {
    Value *weights = cell_weights(gates->lowering, gates->slots->weights + STATE_WEIGHTS + gate);
    return value_rank(weights) == 1 ? build_diagonal(gates->lowering->builder, weights) : weights;
}

// The candidate has none.
static Value *read_peephole(const Gates *gates, int gate) {
    return cell_weights(gates->lowering, gates->slots->weights + PEEPHOLES + MIN(gate, FILE_CANDIDATE));
}

static Value *read_norm_scale(const Gates *gates, int gate) {
    return cell_weights(gates->lowering, gates->slots->norm_scales + gate);
}

static Value *read_bias(const Gates *gates, int gate) {
    Lowering *lowering = gates->lowering;
    int weights = gates->slots->weights + INPUT_WEIGHTS + gate;
    float scale = gates->is_normalized
                      ? cell_scale(lowering, gates->slots->norm_scales + gate) / NORMALIZED_ONE
                      : cell_scale(lowering, 0) * cell_scale(lowering, weights);
    return cell_bias(lowering, gates->slots->weights + BIASES + gate, scale,
                     lowering_input(lowering, weights));
}

// A coupled input gate is 1 - sigmoid(x) for the forget gate's x. That is sigmoid(-x), so it becomes a gate
// like any other, with the opposite parameters. Normalization passes the sign on, and keeps its scales.
static Value *stack_gates(const Gates *gates, GateReader read, int count) {
    Builder *builder = gates->lowering->builder;
    Value *parts[LSTM_GATES];
    for (int gate = 0; gate < count; gate++) {
        bool is_derived = gates->is_coupled && gate == LSTM_INPUT;
        parts[gate] = read(gates, is_derived ? FILE_FORGET : file_gates[gate]);
        if (is_derived && read != read_norm_scale)
            parts[gate] = build(builder, "Neg", parts[gate]);
        const Shape *shape = value_shape(parts[gate]);
        if (shape_differs(shape, value_shape(parts[0]))) {
            return builder_fail(
                builder, error_invalid("the gates' parameters must agree, but have the shapes "
                                       "%s and %s",
                                       shape_text(value_shape(parts[0])).text, shape_text(shape).text));
        }
    }
    return build_joined(builder, 0, (ValueList){parts, count});
}

// ---- Integers ----

static const Value *intermediate(const Node *node, int index) {
    const TfliteNodeRecord *record = node->record;
    return record && index < record->intermediate_count ? record->intermediates[index] : NULL;
}

static float zero_point_of(const Value *tensor) {
    return (float)tflite_quantization(tensor)->zero_points.items[0];
}

static Grid grid_of(const Value *tensor, DType dtype, float zero_point) {
    float half = dtype == RABBET_INT8 ? -INT8_MIN : -INT16_MIN;
    return (Grid){tflite_quantization(tensor)->scales.items[0], -half - zero_point, half - 1 - zero_point};
}

// LiteRT clips the stored integers, without regard to their zero point.
static Grid clipped_grid(const Value *tensor, float clip) {
    float zero_point = zero_point_of(tensor);
    Grid grid = grid_of(tensor, tensor->tensor.dtype, zero_point);
    float bound = fminf(truncf(clip / grid.step), grid.highest + zero_point);
    return clip > 0 && bound > 0 ? (Grid){grid.step, -bound - zero_point, bound - zero_point} : grid;
}

static Error *read_sum_limits(const Gates *gates, CellPrecision *precision) {
    precision->normalized_limit = FIXED_POINT_LIMIT;
    for (int gate = 0; gate < LSTM_GATES; gate++) {
        int index = gates->is_coupled && gate == LSTM_INPUT ? FILE_FORGET : file_gates[gate];
        const Quantization *sum = tflite_quantization(intermediate(gates->lowering->node, index));
        REQUIRE(sum || !gates->is_normalized, "intermediate tensor %d has no scale", index);
        precision->sum_limits[gate] =
            gates->is_normalized ? sum->scales.items[0] * -INT16_MIN : FIXED_POINT_LIMIT;
    }
    return NULL;
}

// Without a projection, the integers made at the intermediate's scale are read at the state's.
static void project_by_rescaling(Builder *builder, const Value *hidden, const Value *state,
                                 RecurrentLayer *layer) {
    float step = tflite_quantization(state)->scales.items[0];
    float offset = zero_point_of(hidden) - zero_point_of(state);
    if (step == layer->precision.hidden.step && offset == 0)
        return;
    Value *factor = build_scalar(builder, RABBET_FLOAT32, step / layer->precision.hidden.step);
    layer->projection = build_diagonal(
        builder, build(builder, "Expand", factor, build_dim(builder, layer->state_weights, 1)));
    layer->projection_bias = build_scalar(builder, RABBET_FLOAT32, offset * step);
}

static Error *read_precision(const Gates *gates, RecurrentLayer *layer) {
    const Node *node = gates->lowering->node;
    if (intermediate(node, EIGHT_BIT_GATE_INTERMEDIATES - 1))
        return error_unsupported("an LSTM whose gates are summed in 8 bits is not supported");
    const Value *state = node_input(node, gates->slots->state);
    const Value *cell = node_input(node, gates->slots->state + 1);
    REQUIRE(tflite_is_quantized(state) && tflite_is_quantized(cell),
            "its input is quantized, so its states must be");
    const Value *hidden = intermediate(node, HIDDEN_INTERMEDIATE);
    hidden = tflite_quantization(hidden) ? hidden : state;
    CellPrecision *precision = &layer->precision;
    TRY(read_sum_limits(gates, precision));
    precision->cell = clipped_grid(cell, layer->cell_clip);
    // On the way to a projection, LiteRT subtracts the zero point instead of adding it.
    float zero_point = layer->projection ? -zero_point_of(hidden) : zero_point_of(hidden);
    precision->hidden = grid_of(hidden, state->tensor.dtype, zero_point);
    if (layer->projection)
        precision->projected = clipped_grid(state, layer->projection_clip);
    else
        project_by_rescaling(gates->lowering->builder, hidden, state, layer);
    layer->cell_clip = 0;
    layer->projection_clip = 0;
    layer->activation.op_name = "Tanh";
    return NULL;
}

// ---- The full kernel ----

static Error *read_lstm(Lowering *lowering, const CellSlots *slots, RecurrentLayer *layer,
                        Value **out_auxiliary_weights) {
    int first = slots->weights;
    Gates gates = {
        lowering,
        slots,
        .is_coupled = !lowering_optional_input(lowering, first + INPUT_WEIGHTS + FILE_INPUT),
        .is_normalized =
            slots->norm_scales && lowering_optional_input(lowering, slots->norm_scales + FILE_FORGET),
    };
    layer->input_weights = stack_gates(&gates, read_input_weights, LSTM_GATES);
    layer->state_weights = stack_gates(&gates, read_state_weights, LSTM_GATES);
    layer->bias = stack_gates(&gates, read_bias, LSTM_GATES);
    layer->state_rounding = cell_rounding(lowering, first + STATE_WEIGHTS + FILE_FORGET);
    layer->cell_clip = node_float_or(lowering->node, "cell_clip", 0);
    if (slots->auxiliary_weights)
        *out_auxiliary_weights = stack_gates(&gates, read_auxiliary_weights, LSTM_GATES);
    if (lowering_optional_input(lowering, first + PEEPHOLES + FILE_FORGET))
        layer->peepholes = stack_gates(&gates, read_peephole, LSTM_CANDIDATE);
    if (gates.is_normalized)
        layer->norm_scales = stack_gates(&gates, read_norm_scale, LSTM_GATES);
    if (lowering_optional_input(lowering, first + PROJECTION)) {
        layer->projection = cell_weights(lowering, first + PROJECTION);
        layer->projection_rounding = cell_rounding(lowering, first + PROJECTION);
        layer->projection_clip = node_float_or(lowering->node, "proj_clip", 0);
    }
    bool is_projected = layer->projection != NULL;
    if (tflite_is_quantized(node_input(lowering->node, 0)))
        TRY(read_precision(&gates, layer));
    if (is_projected) {
        float scale = cell_scale(lowering, first + PROJECTION) * layer->precision.hidden.step;
        layer->projection_bias = cell_bias(lowering, first + PROJECTION_BIAS, scale, layer->projection);
    }
    return NULL;
}

static const CellForm one_way = {
    CELL_LSTM,
    read_lstm,
    FILE_FORGET,
    .directions = {{.weights = 1, .state = 18, .norm_scales = 20}},
};

static const CellForm both_ways = {
    CELL_LSTM,
    read_lstm,
    FILE_FORGET,
    .auxiliary_input = 39,
    .directions = {{.weights = 1, .state = 35, .auxiliary_weights = 40},
                   {.weights = 18, .state = 37, .auxiliary_weights = 44}},
};

// ---- The basic kernel ----

// One matrix serves the input and the hidden state together. The last two outputs are its operand and its
// product.
static Error *lower_basic_lstm(Lowering *lowering) {
    enum { INPUT, HIDDEN, WEIGHTS, BIAS, CELL };
    enum { INPUT_GATE, CANDIDATE, FORGET_GATE, OUTPUT_GATE };
    Builder *builder = lowering->builder;
    const Node *node = lowering->node;
    REQUIRE(node->output_count == 4, "the basic kernel must have 4 outputs, but has %d", node->output_count);
    bool is_quantized = tflite_is_quantized(node_input(node, INPUT));
    Value *rows = build_joined(builder, -1,
                               VALUES(cell_read_state(lowering, INPUT), cell_read_state(lowering, HIDDEN)));
    Value *weights = cell_read_state(lowering, WEIGHTS);
    Value *bias = cell_bias(lowering, BIAS, cell_scale(lowering, BIAS), weights);
    Value *sums = build_weighted(builder, rows, weights, bias);
    if (is_quantized) {
        sums = build_clamped(builder, sums, -FIXED_POINT_LIMIT, (double)INT16_MAX / FIXED_POINT_ONE);
    }
    Value *gates[LSTM_GATES];
    build_gate_parts(builder, sums, LSTM_GATES, gates);
    for (int gate = 0; gate < LSTM_GATES; gate++)
        gates[gate] = build(builder, gate == CANDIDATE ? "Tanh" : "Sigmoid", gates[gate]);
    Value *kept = build(builder, "Mul", gates[FORGET_GATE], cell_read_state(lowering, CELL));
    Value *cell = build(builder, "Add", kept, build(builder, "Mul", gates[INPUT_GATE], gates[CANDIDATE]));
    Value *hidden = build(builder, "Mul", gates[OUTPUT_GATE], build(builder, "Tanh", cell));
    if (is_quantized) {
        sums = build(builder, "Round", build_with_number(builder, "Mul", sums, FIXED_POINT_ONE));
        sums = build_cast(builder, sums, RABBET_INT16);
    }
    Value *results[] = {cell_write_state(lowering, HIDDEN, hidden), NULL, NULL, sums};
    results[1] = cell_write_state(lowering, CELL, cell);
    results[2] = tflite_as_stored(builder, rows, node_input(node, INPUT));
    lowering_set_outputs(lowering, (ValueList){results, COUNT_OF(results)});
    return NULL;
}

static Error *lower_lstm(Lowering *lowering) {
    enum { FULL_KERNEL, BASIC_KERNEL };
    return node_int(lowering->node, "kernel_type") == BASIC_KERNEL ? lower_basic_lstm(lowering)
                                                                   : lower_cell_step(lowering, &one_way);
}

static Error *lower_sequence_lstm(Lowering *lowering) {
    return lower_cell_sequence(lowering, &one_way);
}

static Error *lower_bidirectional_lstm(Lowering *lowering) {
    return lower_cell_both_ways(lowering, &both_ways);
}

static const TfliteRule rules[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", lower_bidirectional_lstm, .operands = AS_STORED},
    {"LSTM", lower_lstm, .operands = AS_STORED},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", lower_sequence_lstm, .operands = AS_STORED},
};

const TfliteFamily tflite_lstm_lowerings = {"", rules, COUNT_OF(rules)};
