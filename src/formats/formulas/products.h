// Products of batches of matrices, and Einsum.
#pragma once

#include "formats/lowering/shaping.h"

// The product of the last two axes, of which either operand's may be swapped.
Value *build_batch_product(Builder *builder, Value *x, bool swaps_x, Value *y, bool swaps_y);

// The whole rule, since ONNX and TensorFlow spell the op alike. It builds transposes, sums and matrix
// products, which back ends run fast. Operands are joined in order.
Error *lower_einsum(Lowering *lowering);
