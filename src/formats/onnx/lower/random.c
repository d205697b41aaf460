// Ops that draw random numbers, and Dropout, which does so in training.
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"

// Float64 numbers from 0 up to 1, in the value's shape. The seed may be NULL.
static Value *build_fractions(Builder *builder, Value *like, const Attribute *seed) {
    Attribute attributes[2] = {int_attribute("dtype", RABBET_FLOAT64)};
    if (seed)
        attributes[1] = float_attribute(
            "seed", seed->kind == ATTRIBUTE_INT ? (float)(seed->integer % (1 << 24)) : seed->real);
    return build_value(builder, "RandomUniformLike", (AttributeList){attributes, seed ? 2 : 1}, VALUES(like));
}

static Error *lower_bernoulli(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *chances = lowering_input(lowering, 0);
    Value *drawn = build_fractions(builder, chances, lowering_take(lowering, "seed", ATTRIBUTE_FLOAT));
    Value *hits = build(builder, "Less", drawn, build_cast(builder, chances, RABBET_FLOAT64));
    Attribute to = int_attribute("to", lowering_take_int(lowering, "dtype", chances->tensor.dtype));
    return lower_to(lowering, build_with(builder, "Cast", ATTRIBUTES(to), hits));
}

// Whether it trains may come as data, and then inference is a ratio of 0.
static Error *lower_training_dropout(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *given = lowering_optional_input(lowering, 1);
    Value *ratio =
        given ? build_cast(builder, given, RABBET_FLOAT64) : build_scalar(builder, RABBET_FLOAT64, 0.5);
    ratio =
        build(builder, "Where", lowering_input(lowering, 2), ratio, build_scalar(builder, RABBET_FLOAT64, 0));
    ratio = build(builder, "Squeeze", ratio);
    Value *drawn = build_fractions(builder, x, lowering_take(lowering, "seed", ATTRIBUTE_INT));
    Value *is_kept = build(builder, "GreaterOrEqual", drawn, ratio);
    Value *share = build(builder, "Sub", build_scalar(builder, RABBET_FLOAT64, 1), ratio);
    Value *scaled = build(builder, "Div", x, build_cast(builder, share, x->tensor.dtype));
    if (lowering->output_count > 1)
        lowering->outputs[1] = is_kept;
    return lower_to(lowering,
                    build(builder, "Where", is_kept, scaled, build_scalar(builder, x->tensor.dtype, 0)));
}

// In inference nothing is dropped, so the mask is all true.
static Error *lower_dropout(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    const Value *ratio = lowering_optional_input(lowering, 1);
    const Value *training_mode = lowering_optional_input(lowering, 2);
    if (training_mode && !value_is_all(training_mode, 0) && !value_is_all(ratio, 0))
        return lower_training_dropout(lowering);
    if (lowering->output_count > 1) {
        Value *kept = build_scalar(builder, lowering->opset < 10 ? x->tensor.dtype : RABBET_BOOL, 1);
        lowering->outputs[1] = build(builder, "Expand", kept, build(builder, "Shape", x));
    }
    return lower_to(lowering, build(builder, "Identity", x));
}

static const LoweringRule rules[] = {
    {"RandomUniform", 1, NEWEST, lower_as_is}, {"RandomUniformLike", 1, NEWEST, lower_as_is},
    {"RandomNormal", 1, NEWEST, lower_as_is},  {"RandomNormalLike", 1, NEWEST, lower_as_is},
    {"Multinomial", 1, NEWEST, lower_as_is},   {"Bernoulli", 1, NEWEST, lower_bernoulli},
    {"Dropout", 1, NEWEST, lower_dropout},
};

const LoweringFamily random_lowerings = {"", rules, COUNT_OF(rules)};
