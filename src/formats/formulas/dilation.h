// TensorFlow spells a dilated convolution as a plain one between SpaceToBatchND and BatchToSpaceND.
#pragma once

#include "formats/formulas/extents.h"

// The order that takes [batch, size 0, block 0, size 1, block 1, rest] to [blocks, batch, sizes, rest].
static inline int blocks_first_axis(int count, int axis) {
    if (axis < count)
        return 2 + 2 * axis;
    return axis == count ? 0 : axis <= 2 * count ? 2 * (axis - count) - 1 : axis;
}

// If `x` is such a convolution's result, gives it with its batches back in space; otherwise NULL. The crops
// are an int64 row for each axis of the block, and become zeros if less padding does their work.
Value *build_dilated_instead(Builder *builder, Value *x, const Value *block, Value **crops);
