// TensorFlow's ways to cut a tensor up. Parameters may be computed, and are integers of any type.
#pragma once

#include "formats/formulas/extents.h"

// Bit i of a mask belongs to entry i of the three lists.
typedef struct StridedSlice {
    Value *begin;
    Value *end;
    Value *strides;
    uint64_t begin_mask;
    uint64_t end_mask;
    uint64_t ellipsis_mask;
    uint64_t new_axis_mask;
    uint64_t shrink_axis_mask;
    bool masks_shrunk_axes; // the begin mask holds for them too, as in TFLite
    bool ends_are_offsets;  // from where each axis begins
    int inner_rank;         // so many last axes are parts of an element, and no ellipsis reaches them
} StridedSlice;

Value *build_strided_slice(Builder *builder, Value *x, const StridedSlice *slice);
// Along the first axes. A size of -1 takes the rest of its axis.
Value *build_sized_slice(Builder *builder, Value *x, Value *begin, Value *sizes);

// `sizes` is NULL for equal parts, and may hold one -1.
void build_split(Builder *builder, Value *x, Value *axis, Value *sizes, int count, Value **out_parts);
// The parts lack the axis.
void build_unpack(Builder *builder, Value *x, int64_t axis, int count, Value **out_parts);
