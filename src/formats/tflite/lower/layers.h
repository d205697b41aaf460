// The operands of convolutions and products.
//
// A layer is hybrid if only its weights are quantized. LiteRT then rounds the input to 8 bits as it runs;
// here the input keeps its precision.
#pragma once

#include "formats/formulas/products.h"
#include "formats/formulas/windows.h"
#include "formats/tflite/lower/rule.h"

// The input comes before the weights or just after them, and the bias follows both.
enum { WEIGHTS_SLOT = 1 };

// As reals. The bias is NULL if it is omitted.
Value *tflite_weights(Lowering *lowering, int input_slot);
Value *tflite_bias(Lowering *lowering, int input_slot);
// Weights that are stored as uint8, and whose bits are those of int8 around 0.
Value *tflite_signed_weights(Lowering *lowering, Value *stored, const Quantization *quantization);
