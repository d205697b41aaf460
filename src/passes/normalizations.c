// Recognizes normalizations that exporters spell out. They begin with a scale of ones, into which affine.c
// then folds the scale and bias that follow.
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

enum { MAX_NORMALIZED_ELEMENTS = 1 << 16 };

typedef struct Statistics {
    Value *x;
    int axis; // the first of the trailing axes that they are taken over
    double epsilon;
} Statistics;

// For a mean over trailing axes that keeps them, gives its operand.
static Value *match_mean(const Value *value, int *out_axis) {
    const Node *node = value ? value->producer : NULL;
    if (node_is(node, "GlobalAveragePool") && !node_int(node, "channels_last")) {
        *out_axis = 2;
        return value_rank(node->inputs[0]) > 2 ? node->inputs[0] : NULL;
    }
    unsigned axes = 0;
    if (!node_is(node, "ReduceMean") || !node_int(node, "keepdims") || !match_reduced_axes(node, &axes))
        return NULL;
    *out_axis = __builtin_ctz(axes);
    return axes == axis_range(*out_axis, value_rank(node->inputs[0])) ? node->inputs[0] : NULL;
}

// mean(x ^ 2) + epsilon
static bool match_mean_square(const Value *value, Statistics *out_statistics) {
    const Value *mean = match_with_scalar(value, "Add", &out_statistics->epsilon);
    out_statistics->x = match_square(match_mean(mean, &out_statistics->axis));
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

// For x - mean(x), gives x.
static Value *match_centered(const Value *value, int axis) {
    const Node *difference = produced_by(value, "Sub");
    int mean_axis = 0;
    if (!difference || match_mean(difference->inputs[1], &mean_axis) != difference->inputs[0])
        return NULL;
    return mean_axis == axis ? difference->inputs[0] : NULL;
}

static Value *build_normalization(Builder *builder, const char *op_name, Value *x,
                                  const Statistics *statistics) {
    Shape shape = {.rank = value_rank(x) - statistics->axis};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = value_shape(x)->dims[statistics->axis + axis];
    if (!shape_is_static(&shape) || shape_count(&shape) < 1 || shape_count(&shape) > MAX_NORMALIZED_ELEMENTS)
        return builder_fail(builder, error_unsupported("the normalized axes are open or too large"));
    Value *ones = build(builder, "Expand", build_scalar(builder, x->tensor.dtype, 1),
                        build_ints(builder, (Ints){shape.dims, shape.rank}));
    AttributeList attributes = ATTRIBUTES(int_attribute("axis", -shape.rank),
                                          float_attribute("epsilon", (float)statistics->epsilon));
    return build_with(builder, op_name, attributes, x, ones);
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
        Value *x = match_centered(statistics.x, statistics.axis);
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

// For 1 / sqrt(variance(x) + epsilon), alone or times a scale.
static bool match_gain(const Value *gain, Statistics *out_statistics, Value **out_scale) {
    *out_scale = NULL;
    const Node *product = produced_by(gain, "Mul");
    for (int slot = 0; slot < 2 && product; slot++) {
        *out_scale = product->inputs[1 - slot];
        if (match_mean_square(match_inverse_root(product->inputs[slot]), out_statistics))
            return true;
    }
    return match_mean_square(match_inverse_root(gain), out_statistics);
}

// Flax's variance, max(0, mean(x ^ 2) - mean(x) ^ 2), plus epsilon. The maximum may be left out.
static bool match_moments(const Value *value, Statistics *out_statistics) {
    const Value *variance = match_with_scalar(value, "Add", &out_statistics->epsilon);
    double floor = 0;
    const Value *unclamped = match_with_scalar(variance, "Max", &floor);
    unclamped = unclamped ? unclamped : operand_of(variance, "Relu");
    const Node *difference = produced_by(unclamped ? unclamped : variance, "Sub");
    if (!difference || floor != 0)
        return false;
    int axis = 0;
    out_statistics->x = match_square(match_mean(difference->inputs[0], &out_statistics->axis));
    return out_statistics->x && match_mean(match_square(difference->inputs[1]), &axis) == out_statistics->x &&
           axis == out_statistics->axis;
}

// Flax's spelling: (x - mean(x)) * gain, where the gain may have the scale in it.
static bool recognize_moments(Node *node, int slot) {
    const Value *gain = node->inputs[1 - slot];
    const Node *product = produced_by(gain, "Mul");
    for (int side = 0; side < (product ? 2 : 1); side++) {
        Statistics statistics;
        if (!match_moments(match_inverse_root(product ? product->inputs[side] : gain), &statistics) ||
            match_centered(node->inputs[slot], statistics.axis) != statistics.x)
            continue;
        Builder builder = builder_before(node);
        Value *y = build_normalization(&builder, "LayerNormalization", statistics.x, &statistics);
        return rewrite_as(&builder, node, product ? build(&builder, "Mul", y, product->inputs[1 - side]) : y);
    }
    return false;
}

// TensorFlow's spelling: x * gain + (bias - mean(x) * gain)
static bool recognize_distributed(Node *node, int slot) {
    const Node *product = produced_by(node->inputs[slot], "Mul");
    const Node *offset = produced_by(node->inputs[1 - slot], "Sub");
    for (int side = 0; side < 2 && product && offset; side++) {
        Value *x = product->inputs[side];
        const Value *gain = product->inputs[1 - side];
        Statistics statistics;
        Value *scale = NULL;
        if (!match_gain(gain, &statistics, &scale) || match_centered(statistics.x, statistics.axis) != x ||
            cofactor(offset->inputs[1], gain) != statistics.x->producer->inputs[1])
            continue;
        Builder builder = builder_before(node);
        Value *y = build_normalization(&builder, "LayerNormalization", x, &statistics);
        y = scale ? build(&builder, "Mul", y, scale) : y;
        return rewrite_as(&builder, node, build(&builder, "Add", y, offset->inputs[0]));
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
