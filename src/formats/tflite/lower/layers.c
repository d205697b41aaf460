#include "formats/tflite/lower/layers.h"

Value *tflite_signed_weights(Lowering *lowering, Value *stored, const Quantization *quantization) {
    Builder *builder = lowering->builder;
    Quantization symmetric = *quantization;
    symmetric.zero_points.items = ARENA_ARRAY(lowering->scratch, int64_t, quantization->scales.count);
    return tflite_dequantize(builder, build_cast(builder, stored, RABBET_INT8), &symmetric);
}

// The first hybrid models were written before there was a type for int8.
Value *tflite_weights(Lowering *lowering, int input_slot, int weights_slot) {
    Value *weights = lowering_input(lowering, weights_slot);
    const Value *input = node_input(lowering->node, input_slot);
    const Value *declared = node_input(lowering->node, weights_slot);
    if (lowering->builder->error || !tflite_is_quantized(declared) || !input)
        return weights;
    const Quantization *quantization = tflite_quantization(declared);
    bool is_mistyped = input->tensor.dtype == RABBET_FLOAT32 && declared->tensor.dtype == RABBET_UINT8 &&
                       quantization->scales.count == 1 && quantization->zero_points.items[0] == 0;
    return is_mistyped ? tflite_signed_weights(lowering, weights->producer->inputs[0], quantization)
                       : weights;
}

static bool fits_int32(const Value *bias) {
    bool fits = bias->tensor.dtype == RABBET_INT32 || value_is_constant(bias);
    for (int64_t i = 0; fits && bias->tensor.dtype == RABBET_INT64 && i < tensor_count(&bias->tensor); i++)
        fits = tensor_int(&bias->tensor, i) == (int32_t)tensor_int(&bias->tensor, i);
    return fits;
}

// An integer bias joins the sum of products, so it has their scale whatever the file says.
Value *tflite_bias(Lowering *lowering, int slot, int input_slot, int weights_slot) {
    Builder *builder = lowering->builder;
    lowering_omit_if_empty(lowering, slot);
    Value *bias = lowering_optional_input(lowering, slot);
    if (!bias)
        return NULL;
    if (value_rank(bias) != 1)
        bias = build_reshaped(builder, bias, VALUES(build_size(builder, -1)));
    if (!dtype_in(bias->tensor.dtype, DTYPES_INDEX))
        return bias;
    const Quantization *input = tflite_quantization(node_input(lowering->node, input_slot));
    const Quantization *weights = tflite_quantization(node_input(lowering->node, weights_slot));
    if (!input || !weights)
        return builder_fail(builder, error_invalid("an integer bias needs scales on the input and weights"));
    int count = weights->scales.count;
    float *scales = ARENA_ARRAY(lowering->scratch, float, count);
    for (int i = 0; i < count; i++)
        scales[i] = input->scales.items[0] * weights->scales.items[i];
    Quantization products = {{scales, count}, {ARENA_ARRAY(lowering->scratch, int64_t, count), count}};
    if (fits_int32(bias))
        return tflite_dequantize(builder, build_cast(builder, bias, RABBET_INT32), &products);
    return build(builder, "Mul", build_cast(builder, bias, RABBET_FLOAT32),
                 build_floats(builder, products.scales));
}

static Value *swap_last_axes(Builder *builder, Value *value) {
    int rank = value_rank(value);
    if (rank == RANK_UNKNOWN)
        return builder_fail(builder, error_unsupported("a transposed operand's rank must be known"));
    if (rank < 2)
        return builder_fail(builder, error_invalid("an operand must have 2 axes or more, but has %d", rank));
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return build_permuted_weights(builder, value, (Ints){order, rank});
}

Value *build_batch_product(Builder *builder, Value *x, bool swaps_x, Value *y, bool swaps_y) {
    x = swaps_x ? swap_last_axes(builder, x) : x;
    y = swaps_y ? swap_last_axes(builder, y) : y;
    return build(builder, "MatMul", x, y);
}
