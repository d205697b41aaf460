// The operands of convolutions and products.
//
// A layer is hybrid if only its weights are quantized. LiteRT then rounds the input to 8 bits as it runs;
// here the input keeps its precision.
#pragma once

#include "formats/formulas/windows.h"
#include "formats/tflite/lower/rule.h"

// As reals. The slots are those of the layer's input and weights.
Value *tflite_weights(Lowering *lowering, int input_slot, int weights_slot);
// NULL if it is omitted.
Value *tflite_bias(Lowering *lowering, int slot, int input_slot, int weights_slot);
// Weights that are stored as uint8, and whose bits are those of int8 around 0.
Value *tflite_signed_weights(Lowering *lowering, Value *stored, const Quantization *quantization);

// The product of the last two axes, of which either operand's may be swapped.
Value *build_batch_product(Builder *builder, Value *x, bool swaps_x, Value *y, bool swaps_y);
