// TensorFlow's ways to join, reorder and surround tensors. Parameters may be computed, and are integers of
// any type.
#pragma once

#include "formats/formulas/extents.h"

// An axis may be named twice, and none means all of size 1. Negative ones pass over the last `inner_rank`.
Value *build_squeezed(Builder *builder, Value *x, Ints axes, int inner_rank);
// The axis is an int64 list of one, which may be computed.
Value *build_joined_along(Builder *builder, ValueList parts, Value *axis);
// Joins the parts along a new axis.
Value *build_pack(Builder *builder, ValueList parts, int64_t axis);
Value *build_reordered(Builder *builder, Value *x, Value *order);
// Moves one axis to another place, and keeps the order of the rest. Both count from the front.
Value *build_axis_moved(Builder *builder, Value *x, int from, int to);
// So do these.
Value *build_axes_swapped(Builder *builder, Value *x, int one, int other);
Value *build_reversed(Builder *builder, Value *x, Value *axes);
Value *build_reversed_sequences(Builder *builder, Value *x, Value *lengths, int64_t time_axis,
                                int64_t batch_axis);
// Moves elements towards the end, and around. The lists are int64, and the shifts of one axis add up.
Value *build_rolled(Builder *builder, Value *x, Value *shifts, Value *axes);
// The shape that two shapes broadcast to, in their type.
Value *build_common_shape(Builder *builder, Value *one, Value *other);

// `paddings` has a row for each axis: the amounts before and after it. A NULL `fill` is zero.
Value *build_constant_border(Builder *builder, Value *x, Value *paddings, Value *fill);
Value *build_mirror_border(Builder *builder, Value *x, Value *paddings, bool repeats_edge);
// Sets the elements so many places apart along each axis, with `fill` between them.
Value *build_spread(Builder *builder, Value *x, Value *distances, Value *fill);
