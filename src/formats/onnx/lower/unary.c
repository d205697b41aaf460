// Elementwise ops of one operand.
#include "formats/onnx/lower/families.h"

static Error *lower_clip_attributes(Lowering *lowering) {
    lowering_move_float_to_input(lowering, "min", 1);
    lowering_move_float_to_input(lowering, "max", 2);
    return lower_as_is(lowering);
}

static Error *lower_cast_like(Lowering *lowering) {
    lowering_set(lowering, int_attribute("to", lowering_input(lowering, 1)->tensor.dtype));
    lowering_set_input(lowering, 1, NULL);
    return lower_as(lowering, "Cast");
}

static Error *lower_swiglu(Lowering *lowering) {
    Attribute alpha = float_attribute("alpha", lowering_take_float(lowering, "alpha", 1));
    Value *gate = build_with(lowering->builder, "Swish", ATTRIBUTES(alpha), lowering_input(lowering, 0));
    return lower_to(lowering, build(lowering->builder, "Mul", gate, lowering_input(lowering, 1)));
}

static const LoweringRule rules[] = {
    {"Abs", 1, NEWEST, lower_as_is},         {"Neg", 1, NEWEST, lower_as_is},
    {"Sign", 1, NEWEST, lower_as_is},        {"Ceil", 1, NEWEST, lower_as_is},
    {"Floor", 1, NEWEST, lower_as_is},       {"Round", 1, NEWEST, lower_as_is},
    {"Reciprocal", 1, NEWEST, lower_as_is},  {"Sqrt", 1, NEWEST, lower_as_is},
    {"Exp", 1, NEWEST, lower_as_is},         {"Log", 1, NEWEST, lower_as_is},
    {"Erf", 1, NEWEST, lower_as_is},         {"Sin", 1, NEWEST, lower_as_is},
    {"Cos", 1, NEWEST, lower_as_is},         {"Tan", 1, NEWEST, lower_as_is},
    {"Asin", 1, NEWEST, lower_as_is},        {"Acos", 1, NEWEST, lower_as_is},
    {"Atan", 1, NEWEST, lower_as_is},        {"Sinh", 1, NEWEST, lower_as_is},
    {"Cosh", 1, NEWEST, lower_as_is},        {"Tanh", 1, NEWEST, lower_as_is},
    {"Asinh", 1, NEWEST, lower_as_is},       {"Acosh", 1, NEWEST, lower_as_is},
    {"Atanh", 1, NEWEST, lower_as_is},       {"Not", 1, NEWEST, lower_as_is},
    {"BitwiseNot", 1, NEWEST, lower_as_is},  {"IsNaN", 1, NEWEST, lower_as_is},
    {"IsInf", 1, NEWEST, lower_as_is},       {"Relu", 1, NEWEST, lower_as_is},
    {"LeakyRelu", 1, NEWEST, lower_as_is},   {"ThresholdedRelu", 1, NEWEST, lower_as_is},
    {"Elu", 1, NEWEST, lower_as_is},         {"Celu", 1, NEWEST, lower_as_is},
    {"Gelu", 1, NEWEST, lower_as_is},        {"Sigmoid", 1, NEWEST, lower_as_is},
    {"HardSigmoid", 1, NEWEST, lower_as_is}, {"Swish", 1, NEWEST, lower_as_is},
    {"HardSwish", 1, NEWEST, lower_as_is},   {"Mish", 1, NEWEST, lower_as_is},
    {"Softplus", 1, NEWEST, lower_as_is},    {"Softsign", 1, NEWEST, lower_as_is},
    {"Shrink", 1, NEWEST, lower_as_is},      {"Selu", 6, NEWEST, lower_as_is},
    {"Cast", 6, NEWEST, lower_as_is},        {"CastLike", 1, NEWEST, lower_cast_like},
    {"BitCast", 26, NEWEST, lower_as_is},    {"Clip", 1, 10, lower_clip_attributes},
    {"Clip", 11, NEWEST, lower_as_is},       {"SwiGLU", 28, NEWEST, lower_swiglu},
};

const LoweringFamily unary_lowerings = {"", rules, COUNT_OF(rules)};
