// The quantized ops of the default domain.
#include "formats/onnx/lower/quantized.h"

#include "formats/onnx/lower/families.h"

Quantized lowering_quantized_input(Lowering *lowering, int slot, int axis) {
    return lowering_scattered_input(lowering, slot, slot + 1, slot + 2, axis);
}

Quantized lowering_scattered_input(Lowering *lowering, int slot, int scale_slot, int zero_point_slot,
                                   int axis) {
    return (Quantized){lowering_input(lowering, slot), lowering_input(lowering, scale_slot),
                       lowering_optional_input(lowering, zero_point_slot), axis};
}

static bool is_single(const Value *parameter) {
    return tensor_count(&parameter->tensor) == 1;
}

// Whether DequantizeLinear can take it.
static bool lies_along_one_axis(const Value *parameter) {
    return !parameter || value_rank(parameter) <= 1 || is_single(parameter);
}

Value *build_dequantized(Builder *builder, Quantized quantized) {
    Value *one = build_scalar(builder, RABBET_FLOAT32, 1);
    Value *scale = quantized.scale ? build_cast(builder, quantized.scale, RABBET_FLOAT32) : one;
    Value *zero_point = quantized.zero_point;
    if (!lies_along_one_axis(scale) || !lies_along_one_axis(zero_point)) {
        Value *steps = build(builder, "DequantizeLinear", quantized.integers, one);
        if (zero_point)
            steps = build(builder, "Sub", steps, build_cast(builder, zero_point, RABBET_FLOAT32));
        return build(builder, "Mul", steps, scale);
    }
    if (zero_point && !(is_single(scale) && is_single(zero_point)) &&
        !shape_same(value_shape(scale), value_shape(zero_point))) {
        scale = build(builder, "Expand", scale, build(builder, "Shape", zero_point));
        zero_point = build(builder, "Expand", zero_point, build(builder, "Shape", scale));
    }
    Attribute axis = int_attribute("axis", is_single(scale) ? 1 : quantized.axis);
    return build_with(builder, "DequantizeLinear", ATTRIBUTES(axis), quantized.integers, scale, zero_point);
}

Value *build_dequantized_bias(Builder *builder, Value *bias, Value *left_scale, Value *right_scale,
                              int axis) {
    if (!bias)
        return NULL;
    return build_dequantized(builder,
                             (Quantized){bias, build(builder, "Mul", left_scale, right_scale), NULL, axis});
}

Value *build_quantized_product(Builder *builder, Quantized left, Quantized right) {
    Value *rows = build_dequantized(builder, left);
    return build(builder, "MatMul", rows, build_dequantized(builder, right));
}

Quantized build_dynamically_quantized(Builder *builder, Value *x) {
    Attribute to_scalar = int_attribute("keepdims", 0);
    Value *zero = build_scalar(builder, RABBET_FLOAT32, 0);
    Value *low = build(builder, "Min", build_with(builder, "ReduceMin", ATTRIBUTES(to_scalar), x), zero);
    Value *high = build(builder, "Max", build_with(builder, "ReduceMax", ATTRIBUTES(to_scalar), x), zero);
    Value *step =
        build(builder, "Div", build(builder, "Sub", high, low), build_scalar(builder, RABBET_FLOAT32, 255));
    Value *scale = build(builder, "Where", build(builder, "Equal", high, low),
                         build_scalar(builder, RABBET_FLOAT32, 1), step);
    Value *zero_point = build(builder, "QuantizeLinear", build(builder, "Neg", low), scale);
    return (Quantized){build(builder, "QuantizeLinear", x, scale, zero_point), scale, zero_point};
}

Error *lower_requantized(Lowering *lowering, Value *result, int slot, DType fallback) {
    Builder *builder = lowering->builder;
    Value *scale = build_cast(builder, lowering_input(lowering, slot), RABBET_FLOAT32);
    Value *zero_point = lowering_optional_input(lowering, slot + 1);
    if (!zero_point)
        zero_point = build_scalar(builder, fallback, 0);
    // Only a matrix product may have more than one, and then they go by its rows.
    if (!lies_along_one_axis(scale)) {
        Value *steps = build(builder, "Round", build(builder, "Div", result, scale));
        result = build(builder, "Add", steps, build_cast(builder, zero_point, RABBET_FLOAT32));
        scale = build_scalar(builder, RABBET_FLOAT32, 1);
        zero_point = build_scalar(builder, zero_point->tensor.dtype, 0);
    }
    Attribute axis = int_attribute("axis", is_single(scale) ? 1 : ROW_AXIS);
    return lower_to(lowering,
                    build_with(builder, "QuantizeLinear", ATTRIBUTES(axis), result, scale, zero_point));
}

static Error *lower_dynamic_quantize(Lowering *lowering) {
    Quantized result = build_dynamically_quantized(lowering->builder, lowering_input(lowering, 0));
    lowering_set_outputs(lowering, VALUES(result.integers, result.scale, result.zero_point));
    return NULL;
}

Error *lower_quantized_convolution(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Quantized x = lowering_quantized_input(lowering, 0, 1);
    Quantized weights = lowering_quantized_input(lowering, 3, 0);
    Value *bias =
        build_dequantized_bias(builder, lowering_optional_input(lowering, 8), x.scale, weights.scale, 0);
    Value *image = build_dequantized(builder, x);
    Value *result =
        lowering_build(lowering, "Conv", VALUES(image, build_dequantized(builder, weights), bias));
    return lower_requantized(lowering, result, 6, x.integers->tensor.dtype);
}

static Error *lower_quantized_product(Lowering *lowering) {
    Quantized left = lowering_quantized_input(lowering, 0, ROW_AXIS);
    Value *product =
        build_quantized_product(lowering->builder, left, lowering_quantized_input(lowering, 3, COLUMN_AXIS));
    return lower_requantized(lowering, product, 6, left.integers->tensor.dtype);
}

static bool is_only_cast_to_float(const Value *value) {
    const Node *reader = value ? value_sole_reader(value) : NULL;
    return node_is(reader, "Cast") && node_int(reader, "to") == RABBET_FLOAT32;
}

// Sums of products of bytes are exact in float64. Dynamically quantized models cast them to float32 at once,
// and there the op keeps the usual form. One that is written out again stays itself, and gives int32.
static Error *lower_integer_op(Lowering *lowering, const char *op_name, int left_axis, int right_axis) {
    Builder *builder = lowering->builder;
    bool is_exact =
        lowering->model->target_opset > 0 || !is_only_cast_to_float(lowering_declared_output(lowering, 0));
    Value *operands[2];
    for (int slot = 0; slot < 2; slot++) {
        Quantized operand = {lowering_input(lowering, slot), NULL,
                             lowering_optional_input(lowering, slot + 2), slot == 0 ? left_axis : right_axis};
        operands[slot] = build_cast(builder, build_dequantized(builder, operand),
                                    is_exact ? RABBET_FLOAT64 : RABBET_FLOAT32);
    }
    Value *sums = lowering_build(lowering, op_name, (ValueList){operands, 2});
    return lower_to(lowering, is_exact ? build_cast(builder, sums, RABBET_INT32) : sums);
}

static Error *lower_integer_convolution(Lowering *lowering) {
    return lower_integer_op(lowering, "Conv", 1, 0);
}

static Error *lower_integer_product(Lowering *lowering) {
    return lower_integer_op(lowering, "MatMul", ROW_AXIS, COLUMN_AXIS);
}

static const LoweringRule rules[] = {
    {"QuantizeLinear", 1, NEWEST, lower_as_is},
    {"DequantizeLinear", 1, NEWEST, lower_as_is},
    {"DynamicQuantizeLinear", 1, NEWEST, lower_dynamic_quantize},
    {"QLinearConv", 1, NEWEST, lower_quantized_convolution},
    {"QLinearMatMul", 1, NEWEST, lower_quantized_product},
    {"ConvInteger", 1, NEWEST, lower_integer_convolution},
    {"MatMulInteger", 1, NEWEST, lower_integer_product},
};

const LoweringFamily quantized_lowerings = {"", rules, COUNT_OF(rules)};
