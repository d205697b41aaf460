// Merges raised ops with the DequantizeLinear and QuantizeLinear nodes around them, by a table of the integer
// kernels that LiteRT has. Any other op stays in float32, between a DEQUANTIZE and a QUANTIZE.
#include <math.h>

#include "formats/tflite/raise/quantized.h"
#include "graph/constant.h"
#include "graph/convert.h"
#include "passes/match.h"
#include "passes/rewrite.h"

#define SIGNED (DTYPE(INT8) | DTYPE(INT16))
#define ANY (BYTES | DTYPE(INT16))

typedef enum Kind {
    // Its results are some of its operands, so it may be done before or after quantizing. All have one scale.
    MOVER,
    // Its result is no real, and does not depend on the scale.
    OBSERVER,
    ONE_SCALE,
    ANY_SCALES,
    // The result has a scale of the kernel's choice.
    FIXED_RANGE,
    // It has weights in slot 1, and a bias whose scale is the product of theirs and the input's.
    LAYER,
} Kind;

typedef struct Kernel {
    const char *op_name;
    Kind kind;
    DTypeSet dtypes;
    int least; // of a fixed range, which is [least, least + width) in 8 bits, and [-1, 1) in 16
    int width;
    int input_slot; // of a layer
    int bias_slot;
    int filter_axis;
} Kernel;

// clang-format off
static const Kernel kernels[] = {
    {"BATCH_TO_SPACE_ND", MOVER, ANY}, {"BROADCAST_TO", MOVER, ANY}, {"CONCATENATION", MOVER, ANY},
    {"DEPTH_TO_SPACE", MOVER, BYTES}, {"EXPAND_DIMS", MOVER, ANY}, {"GATHER", MOVER, ANY}, {"GATHER_ND", MOVER, ANY},
    {"MAXIMUM", MOVER, ANY}, {"MAX_POOL_2D", MOVER, ANY}, {"MINIMUM", MOVER, ANY}, {"MIRROR_PAD", MOVER, ANY},
    {"PACK", MOVER, ANY}, {"PAD", MOVER, ANY}, {"PADV2", MOVER, ANY}, {"REDUCE_MAX", MOVER, ANY},
    {"REDUCE_MIN", MOVER, ANY}, {"RESHAPE", MOVER, ANY}, {"RESIZE_NEAREST_NEIGHBOR", MOVER, ANY},
    {"REVERSE_V2", MOVER, ANY}, {"SELECT_V2", MOVER, ANY}, {"SLICE", MOVER, ANY}, {"SPACE_TO_BATCH_ND", MOVER, ANY},
    {"SPACE_TO_DEPTH", MOVER, BYTES}, {"SPLIT", MOVER, ANY}, {"SPLIT_V", MOVER, ANY}, {"SQUEEZE", MOVER, ANY},
    {"STRIDED_SLICE", MOVER, ANY}, {"TILE", MOVER, BYTES}, {"TRANSPOSE", MOVER, ANY}, {"UNPACK", MOVER, ANY},

    {"ARG_MAX", OBSERVER, BYTES}, {"ARG_MIN", OBSERVER, BYTES}, {"SHAPE", OBSERVER, ANY},

    {"AVERAGE_POOL_2D", ONE_SCALE, ANY}, {"RESIZE_BILINEAR", ONE_SCALE, ANY},

    {"ABS", ANY_SCALES, SIGNED}, {"ADD", ANY_SCALES, ANY}, {"BATCH_MATMUL", ANY_SCALES, SIGNED},
    {"ELU", ANY_SCALES, DTYPE(INT8)}, {"EXP", ANY_SCALES, SIGNED}, {"GELU", ANY_SCALES, BYTES},
    {"HARD_SWISH", ANY_SCALES, BYTES}, {"LEAKY_RELU", ANY_SCALES, ANY}, {"MEAN", ANY_SCALES, ANY},
    {"MUL", ANY_SCALES, ANY}, {"PRELU", ANY_SCALES, BYTES}, {"RELU", ANY_SCALES, ANY}, {"RELU6", ANY_SCALES, BYTES},
    {"RELU_0_TO_1", ANY_SCALES, BYTES}, {"RELU_N1_TO_1", ANY_SCALES, BYTES}, {"RSQRT", ANY_SCALES, DTYPE(INT8)},
    {"SUB", ANY_SCALES, ANY}, {"SUM", ANY_SCALES, ANY},

    {"LOGISTIC", FIXED_RANGE, ANY, 0, 1}, {"SOFTMAX", FIXED_RANGE, ANY, 0, 1}, {"TANH", FIXED_RANGE, ANY, -1, 2},

    {"CONV_2D", LAYER, ANY, .bias_slot = 2}, {"DEPTHWISE_CONV_2D", LAYER, ANY, .bias_slot = 2, .filter_axis = 3},
    {"FULLY_CONNECTED", LAYER, ANY, .bias_slot = 2}, {"TRANSPOSE_CONV", LAYER, ANY, .input_slot = 2, .bias_slot = 3},
};
// clang-format on

static const Kernel *find_kernel(const Node *node) {
    for (int i = 0; i < COUNT_OF(kernels) && !node->op && !node->record; i++) {
        if (node_is(node, kernels[i].op_name))
            return &kernels[i];
    }
    return NULL;
}

static bool is_real(const Value *value) {
    return value && value->tensor.dtype == RABBET_FLOAT32;
}

// The node, if it is a label with one scale and one of those types. It may be NULL.
static Node *if_uniform(Node *node, DTypeSet dtypes) {
    return node && tflite_is_label(node) && scaling_of(node).count == 1 &&
                   dtype_in(scaling_of(node).dtype, dtypes)
               ? node
               : NULL;
}

static bool scale_alike(const Node *one, const Node *other) {
    if (!one || !other)
        return false;
    Scaling a = scaling_of(one);
    Scaling b = scaling_of(other);
    return scaling_equal(&a, &b);
}

// A node of that op with the parameters of `like`.
static Value *build_like(Builder *builder, const char *op_name, Value *x, const Node *like) {
    Scaling scaling = scaling_of(like);
    Value *zero_point = build_scalar(builder, scaling.dtype, (double)scaling_zero_point(&scaling, 0));
    return build(builder, op_name, x, build_scalar(builder, RABBET_FLOAT32, scaling_scale(&scaling, 0)),
                 zero_point);
}

static void read_stored(Node *node) {
    Builder builder = builder_before(node);
    for (int slot = 0; slot < node->input_count; slot++) {
        if (match_dequantize(node->inputs[slot]))
            node_set_input(node, slot, build_stored(&builder, node->inputs[slot]->producer));
    }
}

// ---- Movers. Quantization spreads through them, since a rule may have put some around its op. ----

// Those that follow a float op which LiteRT cannot quantize gain nothing.
static bool has_quantized_source(const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        const Node *source = is_real(node->inputs[slot]) ? node->inputs[slot]->producer : NULL;
        if (source && (node_is(source, "DequantizeLinear") || find_kernel(source)))
            return true;
    }
    return false;
}

static bool fills_with_lowest(const Node *node) {
    double fill = 0;
    return node_is(node, "PADV2") && match_scalar(node->inputs[2], &fill) && fill == -INFINITY;
}

static bool is_part_of_max_pool(const Node *node) {
    for (int i = 0; i < node->sources.count; i++) {
        if (node_is(node->sources.items[i], "MaxPool"))
            return true;
    }
    return false;
}

// LiteRT's QUANTIZE wraps around at -infinity, so it must not meet the padding of a pool. It passes over that
// of a whole pool, and stays after one that is taken a tap at a time.
static bool is_better_quantized_earlier(const Node *node) {
    if (node_is(node, "MAXIMUM") && is_part_of_max_pool(node))
        return false;
    return fills_with_lowest(node) || has_quantized_source(node);
}

static Error *quantize_earlier(Node *node, const Kernel *kernel) {
    const Node *quantize =
        node->output_count == 1 ? if_uniform(match_quantize(node->outputs[0]), kernel->dtypes) : NULL;
    if (!quantize || !is_better_quantized_earlier(node))
        return NULL;
    Builder builder = builder_before(node);
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *input = node->inputs[slot];
        if (!is_real(input) || scale_alike(match_dequantize(input), quantize))
            continue;
        Value *integers = build_like(&builder, "QuantizeLinear", input, quantize);
        node_set_input(node, slot, build_like(&builder, "DequantizeLinear", integers, quantize));
    }
    return builder_take_error(&builder);
}

// The first of the DequantizeLinear nodes that give all the real operands, if they scale alike.
static const Node *find_common_source(const Node *node, const Kernel *kernel) {
    const Node *first = NULL;
    for (int slot = 0; slot < node->input_count; slot++) {
        if (!is_real(node->inputs[slot]))
            continue;
        const Node *source = if_uniform(match_dequantize(node->inputs[slot]), kernel->dtypes);
        first = first ? first : source;
        if (!scale_alike(source, first))
            return NULL;
    }
    return first;
}

// The least real is the least integer.
static Error *quantize_lowest_fill(Node *node, const Kernel *kernel) {
    const Node *source =
        fills_with_lowest(node) ? if_uniform(match_dequantize(node->inputs[0]), kernel->dtypes) : NULL;
    if (!source || !node_is(value_sole_reader(node->outputs[0]), "MAX_POOL_2D"))
        return NULL;
    Builder builder = builder_before(node);
    Value *integer = build_like(&builder, "QuantizeLinear", node->inputs[2], source);
    node_set_input(node, 2, build_like(&builder, "DequantizeLinear", integer, source));
    return builder_take_error(&builder);
}

static Error *dequantize_later(Node *node, const Kernel *kernel, bool *out_is_merged) {
    TRY(quantize_lowest_fill(node, kernel));
    const Node *source = find_common_source(node, kernel);
    bool activates = node_int(node, "fused_activation_function") != FUSED_NONE;
    if (!source || (activates && !scale_alike(source, match_quantize(node->outputs[0]))))
        return NULL;
    read_stored(node);
    Builder builder = {.graph = node->graph, .before = node->next};
    builder_inherit(&builder, node);
    for (int port = 0; port < node->output_count && kernel->kind == MOVER; port++) {
        Value *reals = node->outputs[port];
        Value *integers = tflite_add_output(node, port, RABBET_UNDEFINED, *value_shape(reals));
        value_label_like(integers, source);
        Value *later = build_like(&builder, "DequantizeLinear", integers, source);
        later->name = reals->name;
        value_replace(reals, later);
    }
    *out_is_merged = true;
    return builder_take_error(&builder);
}

static void cancel_pair(Node *quantize) {
    Node *source = match_dequantize(quantize->inputs[0]);
    if (tflite_is_label(quantize) && scale_alike(source, quantize))
        rewrite_as_existing(quantize, source->inputs[0]);
}

// ---- Layers ----

static bool weights_fit(const Node *weights, const Kernel *kernel, DType dtype) {
    if (!weights || !tflite_is_label(weights))
        return false;
    Scaling scaling = scaling_of(weights);
    if (dtype == RABBET_UINT8)
        return scaling.dtype == RABBET_UINT8 && scaling.count == 1;
    bool takes_int4 = dtype == RABBET_INT8 && kernel->input_slot == 0;
    return (scaling.dtype == RABBET_INT8 || (scaling.dtype == RABBET_INT4 && takes_int4)) &&
           scaling_is_symmetric(&scaling) && (scaling.count == 1 || scaling.axis == kernel->filter_axis);
}

// One element of a bias, in steps of that size.
static double count_steps(const Value *bias, int64_t index, double step) {
    const Node *source = match_dequantize(bias);
    if (!source)
        return rint(tensor_float(&bias->tensor, index) / step);
    Scaling scaling = scaling_of(source);
    double steps =
        (double)(tensor_int(&source->inputs[0]->tensor, index) - scaling_zero_point(&scaling, index));
    double ratio = scaling_scale(&scaling, index) / step;
    // Files round the product of the scales.
    return fabs(ratio - 1) < 1e-5 ? steps : rint(steps * ratio);
}

// NULL if it is computed, or too large for its type.
static Value *build_bias(const Value *bias, const Scaling *input, const Scaling *weights) {
    const Value *stored = match_dequantize(bias) ? bias->producer->inputs[0] : bias;
    if (!value_is_constant(stored))
        return NULL;
    Graph *graph = bias->graph;
    bool is_wide = input->dtype == RABBET_INT16;
    Value *result = constant_create(graph, is_wide ? RABBET_INT64 : RABBET_INT32, *value_shape(bias));
    Quantization quantization = quantization_of(graph->arena, weights);
    float *scales = ARENA_ARRAY(graph->arena, float, weights->count);
    for (int64_t i = 0; i < tensor_count(&bias->tensor); i++) {
        double step = (double)scaling_scale(input, 0) * scaling_scale(weights, i);
        double steps = count_steps(bias, i, step);
        if (!(fabs(steps) <= (is_wide ? (double)MAX_ELEMENTS : INT32_MAX)))
            return NULL;
        scales[weights->count > 1 ? i : 0] = (float)step;
        convert_elements((char *)result->tensor.data + i * dtype_size(result->tensor.dtype),
                         result->tensor.dtype, &steps, RABBET_FLOAT64, 1);
    }
    quantization.scales.items = scales;
    quantization.zero_points.items = ARENA_ARRAY(graph->arena, int64_t, weights->count);
    quantization.axis = 0;
    value_label(result, &quantization);
    result->name = stored->name;
    return result;
}

static bool prepare_layer(Node *node, const Kernel *kernel, DType dtype) {
    const Node *input = if_uniform(match_dequantize(node->inputs[kernel->input_slot]), (DTypeSet)1 << dtype);
    const Node *weights = match_dequantize(node->inputs[1]);
    if (!input || !weights_fit(weights, kernel, dtype))
        return false;
    if (!node_input(node, kernel->bias_slot))
        return true;
    Scaling input_scaling = scaling_of(input);
    Scaling weight_scaling = scaling_of(weights);
    Value *bias = build_bias(node->inputs[kernel->bias_slot], &input_scaling, &weight_scaling);
    if (bias)
        node_set_input(node, kernel->bias_slot, bias);
    return bias != NULL;
}

// A hybrid kernel quantizes its input as it runs, which changes the answers. So only what was one stays one.
static bool restore_hybrid(Node *node, const Kernel *kernel) {
    const Node *weights = match_dequantize(node->inputs[1]);
    for (int i = 0; i < node->sources.count && weights_fit(weights, kernel, RABBET_INT8); i++) {
        const Node *source = node->sources.items[i];
        if (!node_is(source, node->op_name) || !is_real(node_input(source, kernel->input_slot)) ||
            is_real(node_input(source, 1)))
            continue;
        const Attribute *option = attribute_find(node_attributes(source), "asymmetric_quantize_inputs");
        if (option)
            node_set_attribute(node, int_attribute(option->name, option->integer));
        Builder builder = builder_before(node);
        node_set_input(node, 1, build_stored(&builder, weights));
        return true;
    }
    return false;
}

// LiteRT's hybrid DEPTHWISE_CONV_2D needs a scale for each channel.
static bool make_hybrid(Node *node, const Kernel *kernel) {
    const Node *weights = match_dequantize(node->inputs[1]);
    if (!weights_fit(weights, kernel, RABBET_INT8) || kernel->input_slot != 0 ||
        (kernel->filter_axis != 0 && scaling_of(weights).count == 1))
        return false;
    if (node_is(node, "FULLY_CONNECTED"))
        node_set_attribute(node, int_attribute("asymmetric_quantize_inputs", true));
    Builder builder = builder_before(node);
    node_set_input(node, 1, build_stored(&builder, weights));
    return true;
}

// ---- Groups ----

static bool has_fixed_range(const Scaling *result, const Kernel *kernel) {
    if (result->dtype == RABBET_INT16)
        return scaling_scale(result, 0) == 1.0F / 32768;
    int zero_point = -kernel->least * 256 / kernel->width - (result->dtype == RABBET_INT8 ? 128 : 0);
    return scaling_scale(result, 0) == (float)kernel->width / 256 &&
           scaling_zero_point(result, 0) == zero_point;
}

static bool operands_fit(const Node *node, const Kernel *kernel, const Node *quantize) {
    Scaling result = scaling_of(quantize);
    for (int slot = 0; slot < node->input_count; slot++) {
        const Node *source = if_uniform(match_dequantize(node->inputs[slot]), (DTypeSet)1 << result.dtype);
        if (is_real(node->inputs[slot]) &&
            (!source || (kernel->kind == ONE_SCALE && !scale_alike(source, quantize))))
            return false;
    }
    return kernel->kind != FIXED_RANGE || has_fixed_range(&result, kernel);
}

static bool merge_group(Node *node, const Kernel *kernel) {
    QuantizedGroup group;
    if (!match_quantized_group(node, &group) || !if_uniform(group.quantize, kernel->dtypes))
        return false;
    DType dtype = scaling_of(group.quantize).dtype;
    if (!(kernel->kind == LAYER ? prepare_layer(node, kernel, dtype)
                                : operands_fit(node, kernel, group.quantize)))
        return false;
    read_stored(node);
    value_label_like(group.quantize->outputs[0], group.quantize);
    node_set_output(node, 0, group.quantize->outputs[0]);
    node_remove(group.quantize);
    if (dtype == RABBET_INT16 && (node_is(node, "ADD") || node_is(node, "SUB")))
        node_set_attribute(node, int_attribute("pot_scale_int16", false));
    return true;
}

// In uint8 alone, CONCATENATION rescales its operands.
static bool merge_rescaling(Node *node) {
    static const Kernel kernel = {"CONCATENATION", ANY_SCALES, DTYPE(UINT8)};
    return node_is(node, kernel.op_name) && find_kernel(node) && merge_group(node, &kernel);
}

Error *tflite_merge_groups(Graph *graph, bool makes_hybrids, Arena *scratch, Map *merged) {
    TRY(tflite_settle_signs(graph));
    tflite_remove_unread(graph);
    FOR_EACH_NODE_BACKWARDS (node, graph) {
        const Kernel *kernel = find_kernel(node);
        if (merge_rescaling(node))
            map_put_address(scratch, merged, node, node);
        else if (kernel && kernel->kind == MOVER)
            TRY(quantize_earlier(node, kernel));
    }
    FOR_EACH_NODE (node, graph) {
        const Kernel *kernel = find_kernel(node);
        bool is_merged = false;
        if (node_is(node, "QuantizeLinear") && node->op)
            cancel_pair(node);
        else if (kernel && (kernel->kind == MOVER || kernel->kind == OBSERVER))
            TRY(dequantize_later(node, kernel, &is_merged));
        else if (kernel && kernel->kind == LAYER && makes_hybrids)
            is_merged = make_hybrid(node, kernel);
        else if (kernel)
            is_merged = merge_group(node, kernel) || (kernel->kind == LAYER && restore_hybrid(node, kernel));
        if (is_merged)
            map_put_address(scratch, merged, node, node);
    }
    return NULL;
}
