// Elementwise ops that the core lacks, as TensorFlow and TFLite define them. Operands broadcast.
#pragma once

#include "ops/builder.h"

// A binary core op. On booleans, sums and maxima mean "or", and products and minima mean "and".
Value *build_combined(Builder *builder, const char *op_name, Value *a, Value *b);
// The quotient, rounded down. The remainder that goes with it is the core's Mod.
Value *build_floor_div(Builder *builder, Value *dividend, Value *divisor);
Value *build_squared_difference(Builder *builder, Value *a, Value *b);
// As C's atan2, signed zeros and infinities included.
Value *build_atan2(Builder *builder, Value *y, Value *x);
// The direction is "LEFT" or "RIGHT". An amount is brought between 0 and the number of bits less one.
Value *build_clamped_shift(Builder *builder, const char *direction, Value *integers, Value *amounts);

// The condition's axes stand for the first axes of the choices, rather than the last.
Value *build_select(Builder *builder, Value *condition, Value *if_true, Value *if_false);
// The number, in the value's type and shape.
Value *build_filled_like(Builder *builder, Value *like, double number);
// The lowest or the highest finite number of a type, as a scalar.
Value *build_limit(Builder *builder, DType dtype, bool is_highest);
// A Cast in which floats stop at the limits of an integer type, rather than wrap.
Value *build_saturating_cast(Builder *builder, Value *value, DType dtype);
// The same bits as another type. A narrower one adds a last axis, and a wider one takes it away.
Value *build_bit_cast(Builder *builder, Value *value, DType dtype);
// How many of the boundaries, which must ascend, are at or below each element. It gives int32.
Value *build_buckets(Builder *builder, Value *value, Floats boundaries);

// Rounds to the levels that so many bits have from `low` to `high`, which are first moved so that zero is a
// level. A narrow range has one level less.
Value *build_fake_quantized(Builder *builder, Value *value, Value *low, Value *high, int64_t bits,
                            bool is_narrow);
