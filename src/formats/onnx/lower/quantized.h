// What the rules for quantized ops share. Each such op becomes DequantizeLinear -> float op ->
// QuantizeLinear.
#pragma once

#include "formats/onnx/lower/rule.h"

// A quantized tensor. Its scale and its zero point each have one element, or one for each place along the
// axis, or else a shape that broadcasts to the tensor's.
typedef struct Quantized {
    Value *integers;
    Value *scale;      // NULL for 1
    Value *zero_point; // NULL for 0
    int axis;
} Quantized;

enum { ROW_AXIS = -2, COLUMN_AXIS = -1 };

// The input at `slot`, and the scale and zero point that follow it.
Quantized lowering_quantized_input(Lowering *lowering, int slot, int axis);

// The same for inputs in any three slots.
Quantized lowering_scattered_input(Lowering *lowering, int slot, int scale_slot, int zero_point_slot,
                                   int axis);

// To float32.
Value *build_dequantized(Builder *builder, Quantized quantized);
// An int32 bias, which has the scale of the product that it is added to. NULL stays NULL.
Value *build_dequantized_bias(Builder *builder, Value *bias, Value *left_scale, Value *right_scale, int axis);
// A MatMul, in float32.
Value *build_quantized_product(Builder *builder, Quantized left, Quantized right);
// To uint8, over the tensor's own range.
Quantized build_dynamically_quantized(Builder *builder, Value *x);

// Quantizes the result to the first output, by the scale at `slot` and the zero point after it. Without a
// zero point, the output has the type `fallback`.
Error *lower_requantized(Lowering *lowering, Value *result, int slot, DType fallback);

// ONNX Runtime's domain has it too.
Error *lower_quantized_convolution(Lowering *lowering);
