// The normalizations, and Softmax.
#include "formats/formulas/functions.h"
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"

// With spatial=0 the statistics have the shape of one sample, so they broadcast as they are.
static Error *lower_batch_norm_by_element(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *epsilon = build_scalar(builder, x->tensor.dtype, lowering_take_float(lowering, "epsilon", 1e-5F));
    Value *deviation = build(builder, "Sqrt", build(builder, "Add", lowering_input(lowering, 4), epsilon));
    Value *factor = build(builder, "Div", lowering_input(lowering, 1), deviation);
    Value *scaled = build(builder, "Mul", build(builder, "Sub", x, lowering_input(lowering, 3)), factor);
    return lower_to(lowering, build(builder, "Add", scaled, lowering_input(lowering, 2)));
}

// Means over some axes, which are kept.
typedef struct Moments {
    Value *mean;
    Value *centered;
    Value *variance;
} Moments;

static Moments build_moments(Builder *builder, Value *x, Ints axes) {
    Value *list = build_ints(builder, axes);
    Value *mean = build(builder, "ReduceMean", x, list);
    Value *centered = build(builder, "Sub", x, mean);
    return (Moments){mean, centered,
                     build(builder, "ReduceMean", build(builder, "Mul", centered, centered), list)};
}

// The batch's own statistics normalize it. The later outputs are the running ones, and before opset 14,
// these.
static Error *lower_training_batch_norm(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    if (!lowering_take_int(lowering, "spatial", 1))
        return error_unsupported("training with spatial=0 is not supported");
    double momentum = lowering_take_float(lowering, "momentum", 0.9F);
    Value *planes = build(builder, "Reshape", build_widened(builder, x), build_ints(builder, INTS(0, 0, -1)));
    Moments moments = build_moments(builder, planes, INTS(0, 2));
    Value *statistics[] = {moments.mean, moments.variance};
    for (int i = 0; i < 2; i++) {
        Value *running = lowering_input(lowering, 3 + i);
        Value *own = build_cast(builder, build_flat(builder, statistics[i]), running->tensor.dtype);
        lowering_set_input(lowering, 3 + i, own);
        Value *kept = build_with_number(builder, "Mul", running, momentum);
        if (1 + i < lowering->output_count)
            lowering->outputs[1 + i] =
                build(builder, "Add", kept, build_with_number(builder, "Mul", own, 1 - momentum));
        if (3 + i < lowering->output_count)
            lowering->outputs[3 + i] = own;
    }
    lowering->output_count = 1;
    return lower_as_is(lowering);
}

// Before opset 14, asking for the statistics is what meant training.
static Error *lower_batch_norm(Lowering *lowering) {
    const Node *node = lowering->node;
    bool is_test = lowering_take_int(lowering, "is_test", 0);
    bool gives_statistics = !is_test && node->output_count > 1 && node->outputs[1];
    if (lowering_take_int(lowering, "training_mode", gives_statistics))
        return lower_training_batch_norm(lowering);
    if (!lowering_take_int(lowering, "spatial", 1) && value_rank(lowering_input(lowering, 1)) != 1)
        return lower_batch_norm_by_element(lowering);
    return lower_as_is(lowering);
}

// Before opset 21, the scale and the bias had an element for each group rather than for each channel.
static Error *lower_group_norm_by_group(Lowering *lowering) {
    Builder *builder = lowering->builder;
    int64_t groups = lowering_take_int(lowering, "num_groups", 0);
    REQUIRE(groups > 0, "the attribute num_groups must be positive");
    Value *channels = build_dim(builder, lowering_input(lowering, 0), 1);
    Value *group_size = build(builder, "Div", channels, build_size(builder, groups));
    for (int slot = 1; slot <= 2; slot++) {
        Value *by_group = lowering_input(lowering, slot);
        Value *column = build(builder, "Reshape", by_group, build_ints(builder, INTS(groups, 1)));
        Value *repeated = build(builder, "Expand", column, group_size);
        lowering_set_input(lowering, slot, build(builder, "Reshape", repeated, channels));
    }
    lowering_set(lowering, int_attribute("num_groups", groups));
    return lower_as_is(lowering);
}

// Before opset 13, these worked on all the axes from `axis` on as if they were one.
static Error *lower_flattening_softmax(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    int64_t axis = lowering_take_int(lowering, "axis", 1);
    return lower_to(lowering, build_over_trailing_axes(lowering->builder, lowering->node->op_name, x, axis));
}

// The attributes other than `axes` are from before opset 9.
static Error *lower_mean_variance_norm(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    const Attribute *given = lowering_take(lowering, "axes", ATTRIBUTE_INTS);
    Ints usual = lowering_take_int(lowering, "across_channels", 0) ? INTS(0, 1, 2, 3) : INTS(0, 2, 3);
    Moments moments = build_moments(builder, build_widened(builder, x),
                                    given ? (Ints){given->integers, given->count} : usual);
    Value *y = moments.centered;
    if (lowering_take_int(lowering, "normalize_variance", 1))
        y = build(builder, "Div", y,
                  build_with_number(builder, "Add", build(builder, "Sqrt", moments.variance), 1e-9));
    return lower_to(lowering, build_cast(builder, y, x->tensor.dtype));
}

static const LoweringRule rules[] = {
    {"BatchNormalization", 1, NEWEST, lower_batch_norm},
    {"GroupNormalization", 1, 20, lower_group_norm_by_group},
    {"GroupNormalization", 21, NEWEST, lower_as_is},
    {"InstanceNormalization", 1, NEWEST, lower_as_is},
    {"LayerNormalization", 1, NEWEST, lower_as_is},
    {"RMSNormalization", 1, NEWEST, lower_as_is},
    {"LpNormalization", 1, NEWEST, lower_as_is},
    {"LRN", 1, NEWEST, lower_as_is},
    {"Softmax", 1, 12, lower_flattening_softmax},
    {"Softmax", 13, NEWEST, lower_as_is},
    {"LogSoftmax", 1, 12, lower_flattening_softmax},
    {"LogSoftmax", 13, NEWEST, lower_as_is},
    {"Hardmax", 1, 12, lower_flattening_softmax},
    {"Hardmax", 13, NEWEST, lower_as_is},
    {"MeanVarianceNormalization", 1, NEWEST, lower_mean_variance_norm},
};

const LoweringFamily normalization_lowerings = {"", rules, COUNT_OF(rules)};
