#include "formats/tflite/lower/layers.h"

#include <math.h>

static int bias_slot(int input_slot) {
    return MAX(input_slot, WEIGHTS_SLOT) + 1;
}

Value *tflite_signed_weights(Lowering *lowering, Value *stored, const Quantization *quantization) {
    Builder *builder = lowering->builder;
    Quantization symmetric = *quantization;
    symmetric.zero_points.items = ARENA_ARRAY(lowering->scratch, int64_t, quantization->scales.count);
    return tflite_dequantize(builder, build_cast(builder, stored, RABBET_INT8), &symmetric);
}

// With an int64 bias, LiteRT's convolutions keep only 15 bits of the factor that takes a sum to the output's
// scale. That is felt in an int16 result, so the weights get the scales which give the factors that it really
// applies, for the sake of whatever computes in floats. Shortening those again changes nothing.
static Quantization applied_quantization(Lowering *lowering, int input_slot) {
    const Node *node = lowering->node;
    Quantization weights = *tflite_quantization(node->inputs[WEIGHTS_SLOT]);
    const Quantization *input = tflite_quantization(node_input(node, input_slot));
    const Quantization *output = tflite_quantization(lowering_declared_output(lowering, 0));
    const Value *bias = node_input(node, bias_slot(input_slot));
    if (!input || !output || !bias || bias->tensor.dtype != RABBET_INT64 || node_is(node, "FULLY_CONNECTED"))
        return weights;
    double ratio = (double)input->scales.items[0] / output->scales.items[0];
    float *scales = ARENA_ARRAY(lowering->scratch, float, weights.scales.count);
    for (int i = 0; i < weights.scales.count; i++) {
        int exponent = 0;
        double fraction = frexp(weights.scales.items[i] * ratio, &exponent);
        double multiplier = round(round(fraction * 0x1p31) / 0x1p16);
        double factor = ldexp(MIN(multiplier, INT16_MAX), exponent - 15);
        scales[i] = (float)(factor / ratio);
        // Just below a power of two, it would shorten to another factor.
        if (scales[i] * ratio < factor)
            scales[i] = nextafterf(scales[i], INFINITY);
    }
    weights.scales.items = scales;
    return weights;
}

Value *tflite_weights(Lowering *lowering, int input_slot) {
    Value *weights = lowering_input(lowering, WEIGHTS_SLOT);
    const Value *input = node_input(lowering->node, input_slot);
    const Value *declared = node_input(lowering->node, WEIGHTS_SLOT);
    if (lowering->builder->error || !tflite_is_quantized(declared) || !input)
        return weights;
    Value *stored = weights->producer->inputs[0];
    Quantization quantization = applied_quantization(lowering, input_slot);
    // The first hybrid models were written before there was a type for int8.
    bool is_mistyped = input->tensor.dtype == RABBET_FLOAT32 && declared->tensor.dtype == RABBET_UINT8 &&
                       quantization.scales.count == 1 && quantization.zero_points.items[0] == 0;
    return is_mistyped ? tflite_signed_weights(lowering, stored, &quantization)
                       : tflite_dequantize(lowering->builder, stored, &quantization);
}

// An integer bias joins the sum of products, so it has their scale whatever the file says. It keeps its
// type, which tells how LiteRT rescales the sum.
Value *tflite_bias(Lowering *lowering, int input_slot) {
    Builder *builder = lowering->builder;
    int slot = bias_slot(input_slot);
    lowering_omit_if_empty(lowering, slot);
    Value *bias = lowering_optional_input(lowering, slot);
    if (!bias)
        return NULL;
    if (value_rank(bias) != 1)
        bias = build_reshaped(builder, bias, VALUES(build_size(builder, -1)));
    if (!dtype_in(bias->tensor.dtype, DTYPES_INDEX))
        return bias;
    const Quantization *input = tflite_quantization(node_input(lowering->node, input_slot));
    if (!input || !tflite_quantization(node_input(lowering->node, WEIGHTS_SLOT)))
        return builder_fail(builder, error_invalid("an integer bias needs scales on the input and weights"));
    Quantization weights = applied_quantization(lowering, input_slot);
    int count = weights.scales.count;
    float *scales = ARENA_ARRAY(lowering->scratch, float, count);
    for (int i = 0; i < count; i++)
        scales[i] = input->scales.items[0] * weights.scales.items[i];
    Quantization products = {{scales, count}, {ARENA_ARRAY(lowering->scratch, int64_t, count), count}};
    return tflite_dequantize(builder, bias, &products);
}
