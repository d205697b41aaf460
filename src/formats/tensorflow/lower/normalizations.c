// Normalizations, Softmax, and the losses that are made from it.
#include "formats/formulas/elementwise.h"
#include "formats/formulas/images.h"
#include "formats/formulas/indexing.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/layers.h"

// ---- Batch normalization ----

typedef struct Moments {
    Value *mean;
    Value *variance;
} Moments;

typedef struct BatchNorm {
    Value *x;
    Value *scale;
    Value *offset;
    float epsilon;
    bool channels_last;
} BatchNorm;

static Value *build_batch_norm(Builder *builder, const BatchNorm *norm, Moments moments) {
    AttributeList attributes = ATTRIBUTES(float_attribute("epsilon", norm->epsilon),
                                          int_attribute("channels_last", norm->channels_last));
    return build_with(builder, "BatchNormalization", attributes, norm->x, norm->scale, norm->offset,
                      moments.mean, moments.variance);
}

static Moments build_batch_moments(Builder *builder, const BatchNorm *norm) {
    int64_t others[MAX_RANK];
    int count = MAX(value_rank(norm->x) - 1, 0);
    for (int i = 0; i < count; i++)
        others[i] = i + (i > 0 && !norm->channels_last);
    Value *axes = build_ints(builder, (Ints){others, count});
    Value *mean = build(builder, "ReduceMean", norm->x, axes);
    Value *variance = build(builder, "ReduceMean", build_squared_difference(builder, norm->x, mean), axes);
    return (Moments){build(builder, "Squeeze", mean, axes), build(builder, "Squeeze", variance, axes)};
}

// The variance is without bias, and both are blended into the old estimates unless the factor is 1.
static Moments build_estimates(Builder *builder, Value *x, Moments batch, Moments old, float factor) {
    Value *count = build(builder, "Div", build(builder, "Size", x),
                         build_with_number(builder, "Max", build(builder, "Size", batch.mean), 1));
    count = build_cast(builder, count, x->tensor.dtype);
    Value *freedom = build_with_number(builder, "Max", build_with_number(builder, "Sub", count, 1), 1);
    Value *news[] = {batch.mean,
                     build(builder, "Mul", batch.variance, build(builder, "Div", count, freedom))};
    Value *olds[] = {old.mean, old.variance};
    for (int i = 0; i < 2 && factor != 1; i++) {
        Value *kept = build_with_number(builder, "Mul", olds[i], 1 - factor);
        news[i] = build(builder, "Add", kept, build_with_number(builder, "Mul", news[i], factor));
    }
    return (Moments){news[0], news[1]};
}

static bool is_filled_with(const Value *value, double number) {
    value = node_is(value->producer, "Expand") ? value->producer->inputs[0] : value;
    bool holds = value_is_constant(value);
    for (int64_t i = 0; holds && i < tensor_count(&value->tensor); i++)
        holds = tensor_float(&value->tensor, i) == number;
    return holds;
}

// Keras 2 spells layer normalization as training on [1, rows, width, 1], with a channel for each row. NULL if
// this is something else.
static Value *build_layer_norm_instead(Builder *builder, const BatchNorm *norm) {
    const Shape *shape = value_shape(norm->x);
    Value *rows = node_is(norm->x->producer, "Reshape") ? norm->x->producer->inputs[0] : norm->x;
    Dim width = shape_dim(shape, 2);
    if (norm->channels_last || shape->rank != 4 || shape->dims[0] != 1 || shape->dims[3] != 1 || width < 1 ||
        shape_dim(value_shape(rows), -1) != width || !is_filled_with(norm->scale, 1) ||
        !is_filled_with(norm->offset, 0))
        return NULL;
    Value *ones =
        build(builder, "Expand", build_scalar(builder, rows->tensor.dtype, 1), build_size(builder, width));
    Value *y = build_with(builder, "LayerNormalization",
                          ATTRIBUTES(float_attribute("epsilon", norm->epsilon)), rows, ones);
    return build_reshaped(builder, y, VALUES(build(builder, "Shape", norm->x)));
}

// The outputs are the result, the two estimates, the two moments that it used, and a spare one.
static Error *lower_batch_norm(Lowering *lowering) {
    Builder *builder = lowering->builder;
    bool is_volume = strchr(node_string_or(lowering->node, "data_format", "NHWC"), 'D') ||
                     value_rank(lowering_input(lowering, 0)) == 5;
    Value *x = tensorflow_ranked_input(lowering, 0, is_volume ? 5 : 4);
    Value *scale = tensorflow_ranked_input(lowering, 1, 1);
    BatchNorm norm = {build_cast(builder, x, scale->tensor.dtype), scale, lowering_input(lowering, 2),
                      lowering_take_float(lowering, "epsilon", 1e-4F), tensorflow_channels_last(lowering)};
    Moments estimates = {lowering_input(lowering, 3), lowering_input(lowering, 4)};
    Moments used = estimates;
    Value *y = NULL;
    if (lowering_take_int(lowering, "is_training", 1)) {
        used = build_batch_moments(builder, &norm);
        estimates = build_estimates(builder, norm.x, used, estimates,
                                    lowering_take_float(lowering, "exponential_avg_factor", 1));
        y = build_layer_norm_instead(builder, &norm);
    }
    y = build_cast(builder, y ? y : build_batch_norm(builder, &norm, used), x->tensor.dtype);
    for (int slot = 5; slot < lowering->inputs.count; slot++)
        y = build(builder, "Add", y, lowering_input(lowering, slot));
    if (lowering_has(lowering, "activation_mode"))
        y = tensorflow_activate(lowering, lowering_take_string(lowering, "activation_mode", ""), y);
    lowering_set_outputs(lowering, VALUES(y, estimates.mean, estimates.variance, used.mean, used.variance,
                                          build_scalar(builder, scale->tensor.dtype, 0)));
    return NULL;
}

// The inputs are x, the mean, the variance, the offset and the scale.
static Error *lower_global_batch_norm(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *scale = lowering_input(lowering, 4);
    if (!lowering_take_int(lowering, "scale_after_normalization", 0))
        scale = build_filled_like(builder, scale, 1);
    BatchNorm norm = {tensorflow_ranked_input(lowering, 0, 4), scale, lowering_input(lowering, 3),
                      lowering_take_float(lowering, "variance_epsilon", 0), .channels_last = true};
    Moments moments = {lowering_input(lowering, 1), lowering_input(lowering, 2)};
    return lower_to(lowering, build_batch_norm(builder, &norm, moments));
}

// ---- Other normalizations ----

// The scale and the offset may have unit axes, to broadcast in the graph that was fused.
static Value *build_normalized(Lowering *lowering, const char *op_name, AttributeList attributes, Value *x) {
    Builder *builder = lowering->builder;
    Value *inputs[3] = {x};
    for (int slot = 1; slot < COUNT_OF(inputs); slot++) {
        Value *list = build(builder, "Reshape", lowering_input(lowering, slot), build_size(builder, -1));
        inputs[slot] = build_cast(builder, list, x->tensor.dtype);
    }
    return build_value(builder, op_name, attributes, (ValueList){inputs, COUNT_OF(inputs)});
}

static Error *lower_layer_norm(Lowering *lowering) {
    Attribute epsilon = float_attribute("epsilon", lowering_take_float(lowering, "epsilon", 1e-3F));
    return lower_to(lowering, build_normalized(lowering, "LayerNormalization", ATTRIBUTES(epsilon),
                                               lowering_input(lowering, 0)));
}

static Error *lower_instance_norm(Lowering *lowering) {
    Ints axes = node_ints(lowering->node, "reduction_axes");
    REQUIRE(axes.count == 2 || axes.count == 3, "reduction_axes must have 2 or 3 entries, but has %d",
            axes.count);
    bool channels_last = false;
    for (int i = 0; i < axes.count; i++)
        channels_last |= axes.items[i] == 1;
    AttributeList attributes =
        ATTRIBUTES(float_attribute("epsilon", lowering_take_float(lowering, "epsilon", 1e-4F)),
                   int_attribute("channels_last", channels_last));
    Value *y = build_normalized(lowering, "InstanceNormalization", attributes,
                                tensorflow_ranked_input(lowering, 0, axes.count + 2));
    return lower_to(lowering, tensorflow_apply_fused(lowering, y, 3, channels_last));
}

static Error *lower_local_response(Lowering *lowering) {
    Value *x = tensorflow_ranked_input(lowering, 0, 4);
    int64_t radius = lowering_take_int(lowering, "depth_radius", 5);
    float bias = lowering_take_float(lowering, "bias", 1);
    float alpha = lowering_take_float(lowering, "alpha", 1);
    float beta = lowering_take_float(lowering, "beta", 0.5F);
    return lower_to(lowering, build_local_response(lowering->builder, x, radius, bias, alpha, beta));
}

// ---- Losses. The second output is the gradient. ----

static void set_loss(Lowering *lowering, Value *logits, Value *labels, Value *terms) {
    Builder *builder = lowering->builder;
    Value *total = build_with(builder, "ReduceSum", ATTRIBUTES(int_attribute("keepdims", 0)), terms,
                              build_size(builder, 1));
    Value *gradient = build(builder, "Sub", build(builder, "Softmax", logits), labels);
    lowering_set_outputs(lowering, VALUES(build(builder, "Neg", total), gradient));
}

static Error *lower_cross_entropy(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *labels = lowering_input(lowering, 1);
    Value *logits = build(builder, "Expand", lowering_input(lowering, 0), build(builder, "Shape", labels));
    set_loss(lowering, logits, labels, build(builder, "Mul", labels, build(builder, "LogSoftmax", logits)));
    return NULL;
}

static Error *lower_sparse_cross_entropy(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *logits = tensorflow_ranked_input(lowering, 0, 2);
    Value *classes = build_cast(builder, tensorflow_ranked_input(lowering, 1, 1), RABBET_INT64);
    DType dtype = logits->tensor.dtype;
    Value *labels = build_one_hot(builder, classes, build_dim(builder, logits, 1),
                                  build_scalar(builder, dtype, 1), build_scalar(builder, dtype, 0), -1);
    Value *picked = build_with(builder, "GatherElements", ATTRIBUTES(int_attribute("axis", 1)),
                               build(builder, "LogSoftmax", logits), build_unsqueezed(builder, classes, 1));
    set_loss(lowering, logits, labels, picked);
    return NULL;
}

static const TensorflowRule rules[] = {
    {"BatchNormWithGlobalNormalization", lower_global_batch_norm},
    {"FusedBatchNorm", lower_batch_norm},
    {"FusedBatchNormV2", lower_batch_norm},
    {"FusedBatchNormV3", lower_batch_norm},
    {"LRN", lower_local_response},
    {"LogSoftmax", .core_op = "LogSoftmax"},
    {"Softmax", .core_op = "Softmax"},
    {"SoftmaxCrossEntropyWithLogits", lower_cross_entropy},
    {"SparseSoftmaxCrossEntropyWithLogits", lower_sparse_cross_entropy},
    {"_FusedBatchNormEx", lower_batch_norm},
    {"_MklFusedInstanceNorm", lower_instance_norm},
    {"_MklLayerNorm", lower_layer_norm},
};

const TensorflowFamily tensorflow_normalization_lowerings = {rules, COUNT_OF(rules)};
