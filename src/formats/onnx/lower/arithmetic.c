// Elementwise ops of several operands.
#include "formats/onnx/lower/families.h"

#include "formats/lowering/shaping.h"

// Before opset 7, the second operand could be broadcast from a given axis rather than from the end.
static Error *lower_axis_broadcast(Lowering *lowering) {
    bool has_axis = lowering_has(lowering, "axis");
    int64_t axis = lowering_take_int(lowering, "axis", 0);
    if (lowering_take_int(lowering, "broadcast", 0) && has_axis) {
        Value *left = lowering_input(lowering, 0);
        Value *right = lowering_input(lowering, 1);
        lowering_set_input(lowering, 1, build_aligned(lowering->builder, right, left, axis));
    }
    return lower_as_is(lowering);
}

// Before opset 7, a list of slopes had one for each channel.
static Error *lower_channel_prelu(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    Value *slope = lowering_input(lowering, 1);
    if (value_rank(slope) == 1 && value_rank(x) != 1)
        lowering_set_input(lowering, 1, build_aligned(lowering->builder, slope, x, 1));
    return lower_as_is(lowering);
}

static Value *combine_inputs(Lowering *lowering, const char *op_name) {
    Value *result = lowering_input(lowering, 0);
    if (lowering->inputs.count == 1)
        return build(lowering->builder, "Identity", result);
    for (int slot = 1; slot < lowering->inputs.count; slot++)
        result = build(lowering->builder, op_name, result, lowering_input(lowering, slot));
    return result;
}

static Error *lower_extreme(Lowering *lowering) {
    return lower_to(lowering, combine_inputs(lowering, lowering->node->op_name));
}

static Error *lower_sum(Lowering *lowering) {
    return lower_to(lowering, combine_inputs(lowering, "Add"));
}

static Error *lower_mean(Lowering *lowering) {
    Value *sum = combine_inputs(lowering, "Add");
    Value *count = build_scalar(lowering->builder, sum->tensor.dtype, lowering->inputs.count);
    return lower_to(lowering, build(lowering->builder, "Div", sum, count));
}

static const LoweringRule rules[] = {
    {"Add", 1, 6, lower_axis_broadcast},     {"Add", 7, NEWEST, lower_as_is},
    {"Sub", 1, 6, lower_axis_broadcast},     {"Sub", 7, NEWEST, lower_as_is},
    {"Mul", 1, 6, lower_axis_broadcast},     {"Mul", 7, NEWEST, lower_as_is},
    {"Div", 1, 6, lower_axis_broadcast},     {"Div", 7, NEWEST, lower_as_is},
    {"Pow", 1, 6, lower_axis_broadcast},     {"Pow", 7, NEWEST, lower_as_is},
    {"And", 1, 6, lower_axis_broadcast},     {"And", 7, NEWEST, lower_as_is},
    {"Or", 1, 6, lower_axis_broadcast},      {"Or", 7, NEWEST, lower_as_is},
    {"Xor", 1, 6, lower_axis_broadcast},     {"Xor", 7, NEWEST, lower_as_is},
    {"Equal", 1, 6, lower_axis_broadcast},   {"Equal", 7, NEWEST, lower_as_is},
    {"Less", 1, 6, lower_axis_broadcast},    {"Less", 7, NEWEST, lower_as_is},
    {"Greater", 1, 6, lower_axis_broadcast}, {"Greater", 7, NEWEST, lower_as_is},
    {"PRelu", 1, 6, lower_channel_prelu},    {"PRelu", 7, NEWEST, lower_as_is},
    {"LessOrEqual", 1, NEWEST, lower_as_is}, {"GreaterOrEqual", 1, NEWEST, lower_as_is},
    {"Mod", 1, NEWEST, lower_as_is},         {"BitShift", 1, NEWEST, lower_as_is},
    {"BitwiseAnd", 1, NEWEST, lower_as_is},  {"BitwiseOr", 1, NEWEST, lower_as_is},
    {"BitwiseXor", 1, NEWEST, lower_as_is},  {"Where", 1, NEWEST, lower_as_is},
    {"Min", 1, NEWEST, lower_extreme},       {"Max", 1, NEWEST, lower_extreme},
    {"Sum", 1, NEWEST, lower_sum},           {"Mean", 1, NEWEST, lower_mean},
};

const LoweringFamily arithmetic_lowerings = {"", rules, COUNT_OF(rules)};
