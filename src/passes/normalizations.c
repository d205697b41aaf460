// Recognizes normalizations that exporters spell out. They begin with a scale of ones, into which affine.c
// then folds the scale and bias that follow.
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

enum { MAX_NORMALIZED_ELEMENTS = 1 << 16 };

typedef struct Statistics {
    Value *x;
    unsigned axes; // that they are taken over, as bits
    double epsilon;
} Statistics;

// For a mean that keeps its axes, gives its operand.
static Value *match_mean(const Value *value, unsigned *out_axes) {
    const Node *node = value ? value->producer : NULL;
    if (node_is(node, "GlobalAveragePool") && !node_int(node, "channels_last") &&
        value_rank(node->inputs[0]) > 2) {
        *out_axes = axis_range(2, value_rank(node->inputs[0]));
        return node->inputs[0];
    }
    bool is_mean =
        node_is(node, "ReduceMean") && node_int(node, "keepdims") && match_reduced_axes(node, out_axes);
    return is_mean && *out_axes != 0 ? node->inputs[0] : NULL;
}

// mean(x ^ 2) + epsilon
static bool match_mean_square(const Value *value, Statistics *out_statistics) {
    const Value *mean = match_with_scalar(value, "Add", &out_statistics->epsilon);
    out_statistics->x = match_square(match_mean(mean, &out_statistics->axes));
    return out_statistics->x != NULL;
}

// For 1 / sqrt(x), gives x.
static Value *match_inverse_root(const Value *value) {
    double number = 0;
    const Node *quotient = produced_by(value, "Div");
    if (quotient && match_scalar(quotient->inputs[0], &number) && number == 1 &&
        value_rank(quotient->inputs[0]) <= value_rank(quotient->inputs[1]))
        return operand_of(quotient->inputs[1], "Sqrt");
    Value *base = match_with_scalar(value, "Pow", &number);
    return base && number == -0.5 ? base : operand_of(operand_of(value, "Reciprocal"), "Sqrt");
}

static bool is_mean_of(const Value *value, const Value *x, unsigned axes) {
    unsigned own_axes = 0;
    return x && match_mean(value, &own_axes) == x && own_axes == axes;
}

// For x - mean(x), gives x.
static Value *match_centered(const Value *value, unsigned axes) {
    const Node *difference = produced_by(value, "Sub");
    return difference && is_mean_of(difference->inputs[1], difference->inputs[0], axes)
               ? difference->inputs[0]
               : NULL;
}

static Value *build_filled(Builder *builder, const Value *like, Shape shape, double number) {
    if (!shape_is_static(&shape) || shape_count(&shape) < 1 || shape_count(&shape) > MAX_NORMALIZED_ELEMENTS)
        return builder_fail(builder, error_unsupported("the normalized axes are open or too large"));
    return build(builder, "Expand", build_scalar(builder, like->tensor.dtype, number),
                 build_ints(builder, (Ints){shape.dims, shape.rank}));
}

// Images with their channels last, each alone or, in Keras, as [groups, members].
static Value *build_image_normalization(Builder *builder, Value *x, const Statistics *statistics) {
    int rank = value_rank(x);
    bool is_grouped = statistics->axes == (axis_range(1, rank) & ~axis_range(rank - 2, rank - 1));
    if (rank < 4 || !(is_grouped || statistics->axes == axis_range(1, rank - 1)))
        return builder_fail(builder, error_unsupported("no op normalizes these axes"));
    const Dim *dims = value_shape(x)->dims;
    Shape channels = SHAPE(shape_product(value_shape(x), rank - 1 - is_grouped, rank));
    Value *ones = build_filled(builder, x, channels, 1);
    Value *zeros = build_filled(builder, x, channels, 0);
    Attribute attributes[] = {float_attribute("epsilon", (float)statistics->epsilon),
                              int_attribute("channels_last", 1), int_attribute("num_groups", dims[rank - 2])};
    if (!is_grouped)
        return build_with(builder, "InstanceNormalization", ((AttributeList){attributes, 2}), x, ones, zeros);
    int64_t target[MAX_RANK] = {0};
    target[rank - 2] = channels.dims[0];
    Value *y = build(builder, "Reshape", x, build_ints(builder, (Ints){target, rank - 1}));
    y = build_with(builder, "GroupNormalization", ((AttributeList){attributes, 3}), y, ones, zeros);
    memcpy(target + rank - 2, dims + rank - 2, 2 * sizeof(Dim));
    return build(builder, "Reshape", y, build_ints(builder, (Ints){target, rank}));
}

static Value *build_normalization(Builder *builder, const char *op_name, Value *x,
                                  const Statistics *statistics) {
    int first = __builtin_ctz(statistics->axes);
    if (statistics->axes != axis_range(first, value_rank(x))) {
        return text_equal(op_name, "LayerNormalization")
                   ? build_image_normalization(builder, x, statistics)
                   : builder_fail(builder, error_unsupported("the normalized axes are not the last"));
    }
    Shape shape = {.rank = value_rank(x) - first};
    memcpy(shape.dims, value_shape(x)->dims + first, shape.rank * sizeof(Dim));
    AttributeList attributes = ATTRIBUTES(int_attribute("axis", -shape.rank),
                                          float_attribute("epsilon", (float)statistics->epsilon));
    return build_with(builder, op_name, attributes, x, build_filled(builder, x, shape, 1));
}

// d / sqrt(mean(d ^ 2) + epsilon), where d is x or x - mean(x)
static bool recognize_quotient(Node *node) {
    bool divides = node_is(node, "Div");
    for (int slot = 0; slot < (divides ? 1 : 2); slot++) {
        const Value *other = node->inputs[1 - slot];
        Statistics statistics;
        if (!match_mean_square(divides ? operand_of(other, "Sqrt") : match_inverse_root(other),
                               &statistics) ||
            statistics.x != node->inputs[slot])
            continue;
        Value *x = match_centered(statistics.x, statistics.axes);
        Builder builder = builder_before(node);
        return rewrite_as(&builder, node,
                          x ? build_normalization(&builder, "LayerNormalization", x, &statistics)
                            : build_normalization(&builder, "RMSNormalization", statistics.x, &statistics));
    }
    return false;
}

// For a product with this factor, gives the other.
static Value *cofactor(const Value *value, const Value *factor) {
    const Node *product = produced_by(value, "Mul");
    if (!product || (product->inputs[0] != factor && product->inputs[1] != factor))
        return NULL;
    return product->inputs[product->inputs[0] == factor ? 1 : 0];
}

// The variance plus epsilon: mean((x - mean(x)) ^ 2), or mean(x ^ 2) - mean(x) ^ 2 as Flax has it, for which
// TensorFlow centers x first. Either may be kept from falling below 0.
static bool match_variance(const Value *value, Statistics *out_statistics) {
    const Value *clamped = match_with_scalar(value, "Add", &out_statistics->epsilon);
    double floor = 0;
    const Value *variance = match_with_scalar(clamped, "Max", &floor);
    variance = variance ? variance : operand_of(clamped, "Relu");
    variance = variance ? variance : clamped;
    const Node *difference = produced_by(variance, "Sub");
    Value *base =
        match_square(match_mean(difference ? difference->inputs[0] : variance, &out_statistics->axes));
    if (floor != 0 ||
        (difference && !is_mean_of(match_square(difference->inputs[1]), base, out_statistics->axes)))
        return false;
    Value *x = match_centered(base, out_statistics->axes);
    out_statistics->x = x || !difference ? x : base;
    return out_statistics->x != NULL;
}

// For 1 / sqrt(variance(x) + epsilon), alone or times a scale.
static bool match_gain(const Value *gain, Statistics *out_statistics, Value **out_scale) {
    const Node *product = produced_by(gain, "Mul");
    for (int slot = 0; slot < 2 && product; slot++) {
        *out_scale = product->inputs[1 - slot];
        if (match_variance(match_inverse_root(product->inputs[slot]), out_statistics))
            return true;
    }
    *out_scale = NULL;
    return match_variance(match_inverse_root(gain), out_statistics);
}

// The scale and the bias may be NULL.
static bool rewrite_as_layer(Node *node, const Statistics *statistics, Value *scale, Value *bias) {
    Builder builder = builder_before(node);
    Value *y = build_normalization(&builder, "LayerNormalization", statistics->x, statistics);
    y = scale ? build(&builder, "Mul", y, scale) : y;
    return rewrite_as(&builder, node, bias ? build(&builder, "Add", y, bias) : y);
}

// Flax's and Keras's spelling: (x - mean(x)) * gain
static bool recognize_moments(Node *node, int slot) {
    Statistics statistics;
    Value *scale = NULL;
    return match_gain(node->inputs[1 - slot], &statistics, &scale) &&
           match_centered(node->inputs[slot], statistics.axes) == statistics.x &&
           rewrite_as_layer(node, &statistics, scale, NULL);
}

// bias - mean(x) * gain, or -mean(x) * gain, alone or plus a bias.
static bool match_offset(const Value *value, const Statistics *statistics, const Value *gain,
                         Value **out_bias) {
    const Node *node = value->producer;
    bool adds = node_is(node, "Add");
    for (int slot = adds ? 0 : 1; slot < 2 && (adds || node_is(node, "Sub")); slot++) {
        const Value *factor = cofactor(node->inputs[slot], gain);
        *out_bias = node->inputs[1 - slot];
        if (is_mean_of(adds ? operand_of(factor, "Neg") : factor, statistics->x, statistics->axes))
            return true;
    }
    *out_bias = NULL;
    return is_mean_of(operand_of(cofactor(value, gain), "Neg"), statistics->x, statistics->axes);
}

// TensorFlow's spelling: x * gain + (bias - mean(x) * gain)
static bool recognize_distributed(Node *node, int slot) {
    const Node *product = produced_by(node->inputs[slot], "Mul");
    for (int side = 0; side < 2 && product; side++) {
        const Value *gain = product->inputs[1 - side];
        Statistics statistics;
        Value *scale = NULL;
        Value *bias = NULL;
        if (match_gain(gain, &statistics, &scale) && statistics.x == product->inputs[side] &&
            match_offset(node->inputs[1 - slot], &statistics, gain, &bias))
            return rewrite_as_layer(node, &statistics, scale, bias);
    }
    return false;
}

static Value *repeat_each(Builder *builder, Value *vector, int64_t times) {
    Value *column = build(builder, "Reshape", vector, build_ints(builder, INTS(-1, 1)));
    Value *rows = build(builder, "Expand", column, build_ints(builder, INTS(1, times)));
    return build(builder, "Reshape", rows, build_ints(builder, INTS(-1)));
}

// PyTorch's GroupNorm: an InstanceNormalization of x as [batch, groups, rest]
static bool recognize_groups(Node *node) {
    const Node *instance = produced_by(node->inputs[0], "InstanceNormalization");
    Value *x = operand_of(operand_of(node->inputs[0], "InstanceNormalization"), "Reshape");
    if (!x || node_int(instance, "channels_last") || !is_read_once(node->inputs[0]) || value_rank(x) < 3 ||
        !shape_same(value_shape(x), value_shape(node->outputs[0])))
        return false;
    const Shape *grouped = value_shape(instance->inputs[0]);
    Dim groups = shape_dim(grouped, 1);
    Dim channels = shape_dim(value_shape(x), 1);
    if (!dim_same(shape_dim(grouped, 0), shape_dim(value_shape(x), 0)) || groups < 1 || channels < 1 ||
        channels % groups != 0)
        return false;
    Builder builder = builder_before(node);
    AttributeList attributes = ATTRIBUTES(int_attribute("num_groups", groups),
                                          float_attribute("epsilon", node_float(instance, "epsilon")));
    Value *scale = repeat_each(&builder, instance->inputs[1], channels / groups);
    Value *bias = repeat_each(&builder, instance->inputs[2], channels / groups);
    return rewrite_as(&builder, node, build_with(&builder, "GroupNormalization", attributes, x, scale, bias));
}

bool recognize_normalization(Node *node) {
    if (node->output_count != 1 || !is_narrow_float(node->outputs[0]))
        return false;
    if (node_is(node, "Add"))
        return recognize_distributed(node, 0) || recognize_distributed(node, 1);
    if (node_is(node, "Reshape"))
        return recognize_groups(node);
    if (node_is(node, "Mul") && (recognize_moments(node, 0) || recognize_moments(node, 1)))
        return true;
    return (node_is(node, "Div") || node_is(node, "Mul")) && recognize_quotient(node);
}
