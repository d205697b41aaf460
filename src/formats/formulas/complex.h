// Complex numbers, which in the core are a last axis of 2. Add, Sub and Neg serve them as they are.
#pragma once

#include "ops/builder.h"

// The parts have one shape.
Value *build_complex(Builder *builder, Value *real, Value *imaginary);
Value *build_real_part(Builder *builder, Value *numbers);
Value *build_imaginary_part(Builder *builder, Value *numbers);

Value *build_complex_magnitude(Builder *builder, Value *numbers);
Value *build_complex_product(Builder *builder, Value *a, Value *b);
Value *build_complex_quotient(Builder *builder, Value *a, Value *b);
Value *build_conjugate(Builder *builder, Value *numbers);
Value *build_complex_angle(Builder *builder, Value *numbers);
Value *build_complex_equal(Builder *builder, Value *a, Value *b);
Value *build_complex_exp(Builder *builder, Value *numbers);
// The principal values.
Value *build_complex_log(Builder *builder, Value *numbers);
Value *build_complex_sqrt(Builder *builder, Value *numbers);
// An int64 list of axes, in which the negative ones now pass over the pairs.
Value *build_axes_before_pairs(Builder *builder, Value *axes);
// Cast, where either type may be complex. A real type takes the real part.
Value *build_complex_cast(Builder *builder, Value *value, bool is_complex, DType dtype);
