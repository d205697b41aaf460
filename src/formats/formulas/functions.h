// Functions of floats that the core lacks. Each keeps its precision where the obvious formula would cancel.
#pragma once

#include "ops/builder.h"

// In float32, unless it is float64: narrower floats soon overflow, and lose too much in a sum.
Value *build_widened(Builder *builder, Value *x);
// exp(x) - 1
Value *build_expm1(Builder *builder, Value *x);
// log(1 + x)
Value *build_log1p(Builder *builder, Value *x);
// 1 - erf(x)
Value *build_erfc(Builder *builder, Value *x);
// The same, with an error that is small only beside 1. Passes recognize this form as Gelu's gate.
Value *build_coarse_erfc(Builder *builder, Value *x);

Value *build_is_finite(Builder *builder, Value *x);
