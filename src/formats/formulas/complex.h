// Complex numbers, which in the core are a last axis of 2. Add, Sub and Neg serve them as they are.
#pragma once

#include "ops/builder.h"

// The parts have one shape.
Value *build_complex(Builder *builder, Value *real, Value *imaginary);
Value *build_real_part(Builder *builder, Value *numbers);
Value *build_imaginary_part(Builder *builder, Value *numbers);

Value *build_complex_magnitude(Builder *builder, Value *numbers);
Value *build_complex_product(Builder *builder, Value *a, Value *b);
// Cast, where either type may be complex. A real type takes the real part.
Value *build_complex_cast(Builder *builder, Value *value, bool is_complex, DType dtype);
