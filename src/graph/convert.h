// Conversion between any two element types in DTYPES_ALL, by the rules of ONNX's Cast.
//
// Integers wrap, and stay exact. Floats become integers by dropping the fraction and then wrapping; NaN
// becomes 0. 8-bit and 4-bit floats saturate.
#pragma once

#include "graph/minifloat.h"

// `from` may be unaligned. The two must not overlap.
void convert_elements(void *to, DType to_dtype, const void *from, DType from_dtype, int64_t count);

// Cast's choices, which matter only on the way to an 8-bit float.
typedef struct Rounding {
    bool saturate;
    PowerRounding power;
} Rounding;

void convert_rounded(void *to, DType to_dtype, const void *from, DType from_dtype, int64_t count,
                     Rounding rounding);
