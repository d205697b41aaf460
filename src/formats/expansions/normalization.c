// Layer, RMS and group normalization, spelled out.
#include "formats/expansions/expansions.h"

// Recognizing a normalization may have given it a scale or a bias that does nothing.
Value *build_affine(Builder *builder, Value *x, Value *scale, Value *bias) {
    if (!value_is_all(scale, 1))
        x = build(builder, "Mul", x, scale);
    return bias && !value_is_all(bias, 0) ? build(builder, "Add", x, bias) : x;
}

// The input in the type of the statistics, and the axes over which they are taken.
static bool begin_layer_norm(Builder *builder, const Node *node, Value **out_x, Value **out_axes) {
    Value *x = node->inputs[0];
    int64_t first = node_int(node, "axis");
    if (first < -MAX_RANK || (first >= 0 && value_rank(x) == RANK_UNKNOWN))
        return false;
    first -= first >= 0 ? value_rank(x) : 0;
    int64_t axes[MAX_RANK];
    for (int i = 0; i < -first; i++)
        axes[i] = first + i;
    *out_axes = build_ints(builder, (Ints){axes, (int)-first});
    *out_x = x->tensor.dtype == RABBET_FLOAT64 ? x : build_cast(builder, x, RABBET_FLOAT32);
    return true;
}

static Value *build_deviation(Builder *builder, const Node *node, Value *x, Value *axes) {
    Value *squares = build_with_number(builder, "Pow", x, 2);
    Value *epsilon = build_scalar(builder, x->tensor.dtype, node_float(node, "epsilon"));
    return build(builder, "Sqrt",
                 build(builder, "Add", build(builder, "ReduceMean", squares, axes), epsilon));
}

static Value *finish_layer_norm(Builder *builder, const Node *node, Value *x, Value *deviation) {
    DType dtype = node->outputs[0]->tensor.dtype;
    Value *normal = build_cast(builder, build(builder, "Div", x, deviation), dtype);
    return build_affine(builder, normal, build_cast(builder, node->inputs[1], dtype), node_input(node, 2));
}

bool expand_layer_norm(Builder *builder, const Node *node, Value **out_results) {
    Value *x = NULL;
    Value *axes = NULL;
    if (!begin_layer_norm(builder, node, &x, &axes))
        return false;
    Value *mean = build(builder, "ReduceMean", x, axes);
    Value *centered = build(builder, "Sub", x, mean);
    Value *deviation = build_deviation(builder, node, centered, axes);
    Value *results[] = {finish_layer_norm(builder, node, centered, deviation), mean,
                        build(builder, "Reciprocal", deviation)};
    for (int port = 1; port < MIN(node->output_count, COUNT_OF(results)); port++)
        results[port] = build_cast(builder, results[port], node->outputs[port]->tensor.dtype);
    return expand_to_all(out_results, node, (ValueList){results, COUNT_OF(results)});
}

bool expand_rms_norm(Builder *builder, const Node *node, Value **out_results) {
    Value *x = NULL;
    Value *axes = NULL;
    if (!begin_layer_norm(builder, node, &x, &axes))
        return false;
    return expand_to(out_results,
                     finish_layer_norm(builder, node, x, build_deviation(builder, node, x, axes)));
}

// Each group is normalized as if it were one channel.
bool expand_group_norm(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    if (value_rank(x) == RANK_UNKNOWN)
        return false;
    int64_t count = node_int(node, "num_groups");
    Value *groups = build(builder, "Reshape", x, build_ints(builder, INTS(0, count, -1)));
    Value *ones = build_filled(builder, x->tensor.dtype, 1, build_size(builder, count));
    Value *zeros = build(builder, "Sub", ones, ones);
    Attribute epsilon = float_attribute("epsilon", node_float(node, "epsilon"));
    Value *normal = build_with(builder, "InstanceNormalization", ATTRIBUTES(epsilon), groups, ones, zeros);
    normal = build(builder, "Reshape", normal, build(builder, "Shape", x));
    Value *scale = build_aligned(builder, node->inputs[1], x, 1);
    return expand_to(out_results,
                     build_affine(builder, normal, scale, build_aligned(builder, node->inputs[2], x, 1)));
}
