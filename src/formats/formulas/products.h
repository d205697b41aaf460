// Products of batches of matrices.
#pragma once

#include "formats/lowering/shaping.h"

// The product of the last two axes, of which either operand's may be swapped.
Value *build_batch_product(Builder *builder, Value *x, bool swaps_x, Value *y, bool swaps_y);
