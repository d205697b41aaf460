// Between a file's quantized tensors and reals.
#include "formats/tflite/lower/families.h"
#include "graph/constant.h"
#include "graph/convert.h"

bool tflite_is_quantized(const Value *value) {
    DTypeSet narrow = DTYPE(INT8) | DTYPE(UINT8) | DTYPE(INT16) | DTYPE(UINT16) | DTYPE(INT4) | DTYPE(UINT4) |
                      DTYPE(INT2) | DTYPE(UINT2);
    return tflite_quantization(value) && dtype_in(value->tensor.dtype, narrow);
}

static Shape parameter_shape(const Value *value, const Quantization *quantization) {
    int count = quantization->scales.count;
    if (quantization->block_size <= 0 || !shape_is_static(value_shape(value)) || quantization->axis < 0 ||
        quantization->axis >= value_rank(value))
        return count == 1 ? SHAPE_SCALAR : SHAPE(count);
    Shape blocks = *value_shape(value);
    blocks.dims[quantization->axis] = divide_up(blocks.dims[quantization->axis], quantization->block_size);
    return shape_count(&blocks) == count ? blocks : SHAPE(count);
}

// QuantizeLinear or DequantizeLinear.
static Value *build_conversion(Builder *builder, const char *op_name, Value *value, DType dtype,
                               const Quantization *quantization) {
    Shape shape = parameter_shape(value, quantization);
    Value *scale = constant_create(builder->graph, RABBET_FLOAT32, shape);
    memcpy(scale->tensor.data, quantization->scales.items, tensor_bytes(&scale->tensor));
    Value *zero_point = constant_create(builder->graph, dtype, shape);
    convert_elements(zero_point->tensor.data, dtype, quantization->zero_points.items, RABBET_INT64,
                     quantization->scales.count);
    // Old files give a bias the axis of its weights.
    int axis = shape.rank == 0 ? 1 : value_rank(value) == 1 ? 0 : quantization->axis;
    AttributeList attributes =
        ATTRIBUTES(int_attribute("axis", axis), int_attribute("block_size", quantization->block_size),
                   int_attribute("ties_away", 1));
    attributes.count -= !text_equal(op_name, "QuantizeLinear");
    return build_with(builder, op_name, attributes, value, scale, zero_point);
}

Value *tflite_dequantize(Builder *builder, Value *integers, const Quantization *quantization) {
    if (builder->error || !dtype_in(integers->tensor.dtype, DTYPES_ALL))
        return builder_fail(builder, error_invalid("a quantized tensor must hold integers"));
    return build_conversion(builder, "DequantizeLinear", integers, integers->tensor.dtype, quantization);
}

Value *tflite_as_reals(Builder *builder, Value *stored, const Value *like) {
    return tflite_is_quantized(like) ? tflite_dequantize(builder, stored, tflite_quantization(like)) : stored;
}

Value *tflite_as_stored(Builder *builder, Value *reals, const Value *like) {
    if (!tflite_is_quantized(like))
        return reals;
    return build_conversion(builder, "QuantizeLinear", build_cast(builder, reals, RABBET_FLOAT32),
                            like->tensor.dtype, tflite_quantization(like));
}

Value *tflite_real_input(Lowering *lowering, int slot) {
    Value *stored = lowering_optional_input(lowering, slot);
    return stored ? tflite_as_reals(lowering->builder, stored, node_input(lowering->node, slot)) : NULL;
}

// What is left of DEQUANTIZE is to widen float16 weights.
static Error *lower_dequantize(Lowering *lowering) {
    return lower_to(lowering, build_cast(lowering->builder, lowering_input(lowering, 0), RABBET_FLOAT32));
}

// It may also go from one quantized type to another, and from or to int32.
static Error *lower_quantize(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *input = lowering_input(lowering, 0);
    const Quantization *from = tflite_quantization(node_input(lowering->node, 0));
    if (from && input->tensor.dtype == RABBET_INT32)
        input = tflite_dequantize(builder, input, from);
    const Value *output = lowering_declared_output(lowering, 0);
    const Quantization *to = tflite_quantization(output);
    REQUIRE(to, "its output has no scale");
    if (output->tensor.dtype != RABBET_INT32)
        return lower_to(lowering, input);
    Value *steps = build(builder, "Round", build_with_number(builder, "Div", input, to->scales.items[0]));
    return lower_to(lowering, build_with_number(builder, "Add", build_cast(builder, steps, RABBET_INT32),
                                                (double)to->zero_points.items[0]));
}

static const TfliteRule rules[] = {{"DEQUANTIZE", lower_dequantize}, {"QUANTIZE", lower_quantize}};

const TfliteFamily tflite_quantized_lowerings = {"", rules, COUNT_OF(rules)};
