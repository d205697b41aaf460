// Ops that make tensors from attributes and sizes.
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"
#include "graph/constant.h"

static Value *build_attribute(Builder *builder, const Attribute *attribute) {
    switch (attribute->kind) {
    case ATTRIBUTE_INT:
        return build_int(builder, attribute->integer);
    case ATTRIBUTE_FLOAT:
        return build_scalar(builder, RABBET_FLOAT32, attribute->real);
    case ATTRIBUTE_INTS:
        return build_ints(builder, (Ints){attribute->integers, attribute->count});
    case ATTRIBUTE_FLOATS:
        return build_floats(builder, (Floats){attribute->reals, attribute->count});
    default:
        if (attribute->kind == ATTRIBUTE_TENSOR && dtype_in(attribute->tensor->dtype, DTYPES_ALL))
            return constant_borrow(builder->graph, "", attribute->tensor);
        return builder_fail(builder, error_unsupported("only constants of real numbers are supported"));
    }
}

// The attribute's name only repeats its kind.
static Error *lower_constant(Lowering *lowering) {
    REQUIRE(lowering->attributes.count == 1, "Constant must have one attribute, and has %d",
            lowering->attributes.count);
    return lower_to(lowering, build_attribute(lowering->builder, &lowering->attributes.items[0]));
}

// Elements are computed in float64, which no stash type can better.
static Error *lower_range(Lowering *lowering) {
    lowering_take(lowering, "stash_type", ATTRIBUTE_INT);
    return lower_as_is(lowering);
}

static Error *lower_eye_like(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    TRY(require_rank(x, 2, "the input"));
    Value *rows = build_unsqueezed(builder, build_counting(builder, build_dim(builder, x, 0)), 1);
    Value *ones_at = build(builder, "Add", rows, build_int(builder, lowering_take_int(lowering, "k", 0)));
    Value *is_one = build(builder, "Equal", ones_at, build_counting(builder, build_dim(builder, x, 1)));
    Attribute to = int_attribute("to", lowering_take_int(lowering, "dtype", x->tensor.dtype));
    return lower_to(lowering, build_with(builder, "Cast", ATTRIBUTES(to), is_one));
}

static const LoweringRule rules[] = {
    {"Constant", 1, NEWEST, lower_constant}, {"ConstantOfShape", 1, NEWEST, lower_as_is},
    {"Range", 1, NEWEST, lower_range},       {"Shape", 1, NEWEST, lower_as_is},
    {"Size", 1, NEWEST, lower_as_is},        {"EyeLike", 1, NEWEST, lower_eye_like},
};

const LoweringFamily constant_lowerings = {"", rules, COUNT_OF(rules)};
