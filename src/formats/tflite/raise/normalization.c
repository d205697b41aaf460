// The normalizations, and Softmax and its like. Those that have channels arrive with them last.
#include <float.h>

#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/windows.h"
#include "passes/match.h"
#include "passes/permutation.h"

static Value *build_parameter(Builder *builder, const Node *node, int slot) {
    return build_cast(builder, node->inputs[slot], RABBET_FLOAT32);
}

static Value *build_inverse_deviation(Builder *builder, const Node *node, Value *variance) {
    Value *widened = build_with_number(builder, "Add", variance, node_float(node, "epsilon"));
    return build(builder, "Reciprocal", build(builder, "Sqrt", widened));
}

static bool expand_batch_norm(Builder *builder, const Node *node, Value **out_results) {
    enum { INPUT, SCALE, BIAS, MEAN, VARIANCE };
    Value *scale = build(builder, "Mul", build_parameter(builder, node, SCALE),
                         build_inverse_deviation(builder, node, build_parameter(builder, node, VARIANCE)));
    Value *shift = build(builder, "Sub", build_parameter(builder, node, BIAS),
                         build(builder, "Mul", build_parameter(builder, node, MEAN), scale));
    return value_rank(node->inputs[INPUT]) != RANK_UNKNOWN &&
           expand_to(out_results, build_affine(builder, node->inputs[INPUT], scale, shift));
}

static Value *build_standardized(Builder *builder, const Node *node, Value *x, Value *axes) {
    Value *centered = build(builder, "Sub", x, build(builder, "ReduceMean", x, axes));
    Value *variance = build(builder, "ReduceMean", build(builder, "Mul", centered, centered), axes);
    return build(builder, "Mul", centered, build_inverse_deviation(builder, node, variance));
}

static Attribute epsilon_of(const Node *node) {
    return float_attribute("epsilon", node_float(node, "epsilon"));
}

static Error *raise_instance_norm(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    TRY(tflite_require_rank(raising, x, MAX_RANK));
    if (raising->opset == CIRCLE_OPSET && value_rank(x) == 4)
        return tflite_raise_as(raising, "INSTANCE_NORM", ATTRIBUTES(epsilon_of(node), no_activation()),
                               node_inputs(node));
    // A reduction over no axes would be one over all.
    Value *normal = value_rank(x) > 2
                        ? build_standardized(builder, node, x, build_spatial_axes(builder, value_rank(x)))
                        : build(builder, "Sub", x, x);
    return raise_to(raising, build_affine(builder, normal, node->inputs[1], node->inputs[2]));
}

static bool expand_interleaved_group_norm(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *count = build_size(builder, node_int(node, "num_groups"));
    Value *width = build(builder, "Div", build_dim(builder, x, -1), count);
    Value *sizes = build_joined(builder, 0, VALUES(build_ints(builder, INTS(0, -1)), count, width));
    Value *normal = build_standardized(builder, node, build(builder, "Reshape", x, sizes),
                                       build_ints(builder, INTS(1, 3)));
    normal = build_reshaped(builder, normal, VALUES(build(builder, "Shape", x)));
    return value_rank(x) != RANK_UNKNOWN &&
           expand_to(out_results, build_affine(builder, normal, node->inputs[1], node->inputs[2]));
}

static bool is_along_last_axis(const Node *node) {
    int rank = value_rank(node->inputs[0]);
    return node_int(node, "axis") == -1 || (rank > 0 && node_int(node, "axis") == rank - 1);
}

static Error *raise_rms_norm(Raising *raising) {
    const Node *node = raising->node;
    const Shape *shape = value_shape(node->inputs[0]);
    if (raising->opset == CIRCLE_OPSET && (shape->rank == 3 || shape->rank == 4) &&
        is_along_last_axis(node) && node->inputs[1]->tensor.dtype == RABBET_FLOAT32 &&
        shape_same(value_shape(node->inputs[1]), &SHAPE(shape_dim(shape, -1))))
        return tflite_raise_as(raising, "RMS_NORM", ATTRIBUTES(epsilon_of(node)), node_inputs(node));
    return tflite_raise_expanded(raising, expand_rms_norm);
}

// L2_NORMALIZATION will not do, since it takes a norm to be at least 1e-6.
static bool expand_lp_norm(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *axes = build_size(builder, node_int(node, "axis"));
    Value *norm = node_int(node, "p") == 2
                      ? build(builder, "Sqrt", build(builder, "ReduceSum", build(builder, "Mul", x, x), axes))
                      : build(builder, "ReduceSum", build(builder, "Abs", x), axes);
    return expand_to(out_results, build(builder, "Div", x, build_with_number(builder, "Max", norm, FLT_MIN)));
}

// The mean over neighbouring channels is a pool.
static Value *build_response_by_pooling(Builder *builder, const Node *node) {
    Value *x = node->inputs[0];
    int64_t size = node_int(node, "size");
    Value *rows =
        build_with(builder, "Flatten", ATTRIBUTES(int_attribute("axis", -1)), build(builder, "Mul", x, x));
    AttributeList window = ATTRIBUTES(
        ints_attribute("kernel_shape", INTS(size)), ints_attribute("pads", INTS((size - 1) / 2, size / 2)),
        int_attribute("count_include_pad", true), int_attribute("channels_last", true));
    Value *means = build_with(builder, "AveragePool", window, build_unsqueezed(builder, rows, 2));
    means = build_reshaped(builder, means, VALUES(build(builder, "Shape", x)));
    Value *base =
        build_with_number(builder, "Add", build_with_number(builder, "Mul", means, node_float(node, "alpha")),
                          node_float(node, "bias"));
    return build(builder, "Div", x, build_with_number(builder, "Pow", base, node_float(node, "beta")));
}

static Error *raise_lrn(Raising *raising) {
    const Node *node = raising->node;
    int64_t size = node_int(node, "size");
    TRY(tflite_require_rank(raising, node->inputs[0], MAX_RANK));
    if (value_rank(node->inputs[0]) != 4 || size % 2 == 0 || size > INT16_MAX)
        return raise_to(raising, build_response_by_pooling(raising->builder, node));
    AttributeList options =
        ATTRIBUTES(int_attribute("radius", size / 2), float_attribute("bias", node_float(node, "bias")),
                   float_attribute("alpha", node_float(node, "alpha") / (float)size),
                   float_attribute("beta", node_float(node, "beta")));
    return tflite_raise_as(raising, "LOCAL_RESPONSE_NORMALIZATION", options, node_inputs(node));
}

// ---- Softmax ----

static Error *raise_softmax(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    if (is_along_last_axis(node))
        return tflite_raise_as(
            raising, tflite_op_of(raising),
            node_is(node, "Softmax") ? ATTRIBUTES(float_attribute("beta", 1)) : NO_ATTRIBUTES, VALUES(x));
    TRY(tflite_require_rank(raising, x, MAX_RANK));
    int rank = value_rank(x);
    Permutation there = permutation_moving(rank, axis_from_front(node_int(node, "axis"), rank), rank - 1);
    Permutation back = permutation_inverse(&there);
    Value *result = build(builder, node->op_name, build_transposed(builder, x, &there));
    return raise_to(raising, build_transposed(builder, result, &back));
}

static const TfliteRaisingRule rules[] = {
    {"BatchNormalization", TFLITE_REALS, .expand = expand_batch_norm},
    {"GroupNormalization", TFLITE_REALS, .expand = expand_interleaved_group_norm},
    {"InstanceNormalization", TFLITE_REALS, raise_instance_norm},
    {"LRN", TFLITE_REALS, raise_lrn},
    {"LayerNormalization", TFLITE_REALS, .expand = expand_layer_norm},
    {"LogSoftmax", TFLITE_REALS, raise_softmax, "LOG_SOFTMAX"},
    {"LpNormalization", TFLITE_REALS, .expand = expand_lp_norm},
    {"RMSNormalization", TFLITE_REALS, raise_rms_norm},
    {"Softmax", TFLITE_REALS, raise_softmax, "SOFTMAX"},
};

const TfliteRaisingFamily tflite_normalization_raisings = {rules, COUNT_OF(rules)};
