// Ops that ONNX called experimental and then dropped. Files still have them, at any opset.
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"

// Applies a binary op to the value and a float attribute.
static Value *apply_attribute(Lowering *lowering, const char *op_name, Value *value, const char *name,
                              float fallback) {
    return build_with_number(lowering->builder, op_name, value,
                             lowering_take_float(lowering, name, fallback));
}

static Error *lower_affine(Lowering *lowering) {
    Value *scaled = apply_attribute(lowering, "Mul", lowering_input(lowering, 0), "alpha", 1);
    return lower_to(lowering, apply_attribute(lowering, "Add", scaled, "beta", 0));
}

static Error *lower_scale(Lowering *lowering) {
    return lower_to(lowering, apply_attribute(lowering, "Mul", lowering_input(lowering, 0), "scale", 1));
}

// alpha * f(beta * x)
static Error *lower_scaled_activation(Lowering *lowering) {
    const char *activation = node_is(lowering->node, "ScaledTanh") ? "Tanh" : "Softplus";
    Value *scaled = apply_attribute(lowering, "Mul", lowering_input(lowering, 0), "beta", 1);
    return lower_to(
        lowering, apply_attribute(lowering, "Mul", build(lowering->builder, activation, scaled), "alpha", 1));
}

static Error *lower_image_scaler(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    TRY(require_rank(x, 4, "the input"));
    Value *scaled = apply_attribute(lowering, "Mul", x, "scale", 1);
    const Attribute *given = lowering_take(lowering, "bias", ATTRIBUTE_FLOATS);
    if (!given || given->count == 0)
        return lower_to(lowering, scaled);
    REQUIRE(!dim_differs(given->count, shape_dim(value_shape(x), 1)),
            "%d biases do not fit the channels of %s", given->count, shape_text(value_shape(x)).text);
    Value *bias =
        build_cast(builder, build_floats(builder, (Floats){given->reals, given->count}), x->tensor.dtype);
    bias = build(builder, "Unsqueeze", bias, build_ints(builder, INTS(1, 2)));
    return lower_to(lowering, build(builder, "Add", scaled, bias));
}

// `border` is left, top, right and bottom. `scale` is a height and a width, and overrides the last two.
static Error *lower_crop(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    const Attribute *border = lowering_take(lowering, "border", ATTRIBUTE_INTS);
    const Attribute *scale = lowering_take(lowering, "scale", ATTRIBUTE_INTS);
    bool has_size = scale && scale->count > 0;
    TRY(require_rank(x, 4, "the input"));
    REQUIRE(border && border->count == 4, "the attribute border must have 4 elements");
    REQUIRE(!has_size || scale->count == 2, "the attribute scale must have 2 elements");
    int64_t starts[2];
    int64_t ends[2];
    for (int i = 0; i < 2; i++) {
        starts[i] = border->integers[1 - i];
        int64_t rest = has_size ? scale->integers[i] : border->integers[3 - i];
        int64_t reach = 0;
        Dim size = shape_dim(value_shape(x), 2 + i);
        REQUIRE(starts[i] >= 0 && rest >= 0 && checked_add(starts[i], rest, &reach) &&
                    (!dim_is_known(size) || reach <= size),
                "the crop does not lie within %s", shape_text(value_shape(x)).text);
        int64_t from_end = rest > 0 ? -rest : INT64_MAX;
        ends[i] = has_size ? reach : from_end;
    }
    return lower_to(lowering, build(builder, "Slice", x, build_ints(builder, (Ints){starts, 2}),
                                    build_ints(builder, (Ints){ends, 2}), build_ints(builder, INTS(2, 3))));
}

static Error *lower_dynamic_slice(Lowering *lowering) {
    return lower_as(lowering, "Slice");
}

// An attribute, or else the input's contents or its shape, followed by `extra_shape`.
static Value *build_fill_shape(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *input = lowering_optional_input(lowering, 0);
    Ints given = node_ints(lowering->node, input ? "extra_shape" : "shape");
    if (!input)
        return build_ints(builder, given);
    bool is_shape = lowering_take_int(lowering, "input_as_shape", 0);
    Value *shape = is_shape ? build_cast(builder, input, RABBET_INT64) : build(builder, "Shape", input);
    return build_joined(builder, 0, VALUES(shape, build_ints(builder, given)));
}

static Error *lower_constant_fill(Lowering *lowering) {
    int64_t dtype = lowering_take_int(lowering, "dtype", RABBET_FLOAT32);
    Value *value = build_scalar(lowering->builder, (DType)CLAMP(dtype, 0, INT32_MAX),
                                lowering_take_float(lowering, "value", 0));
    return lower_to(lowering, build(lowering->builder, "Expand", value, build_fill_shape(lowering)));
}

static Error *lower_given_tensor_fill(Lowering *lowering) {
    Value *values = build_floats(lowering->builder, node_floats(lowering->node, "values"));
    return lower_to(lowering, build_reshaped(lowering->builder, values, VALUES(build_fill_shape(lowering))));
}

static const LoweringRule rules[] = {
    {"Affine", 1, NEWEST, lower_affine},
    {"Scale", 1, NEWEST, lower_scale},
    {"ScaledTanh", 1, NEWEST, lower_scaled_activation},
    {"ParametricSoftplus", 1, NEWEST, lower_scaled_activation},
    {"ImageScaler", 1, NEWEST, lower_image_scaler},
    {"Crop", 1, NEWEST, lower_crop},
    {"DynamicSlice", 1, NEWEST, lower_dynamic_slice},
    {"ConstantFill", 1, NEWEST, lower_constant_fill},
    {"GivenTensorFill", 1, NEWEST, lower_given_tensor_fill},
};

const LoweringFamily experimental_lowerings = {"", rules, COUNT_OF(rules)};
