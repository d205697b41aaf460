// A vector's lanes as integers, and the logarithm, which needs them.
#pragma once

#include <float.h>
#include <math.h>

#include "backends/cpu/simd/functions.h"

typedef int32_t Bits __attribute__((vector_size(sizeof(Vector))));

INLINE Bits bits_of_vector(Vector x) {
    Bits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE Vector vector_of_bits(Bits bits) {
    return vector_load(&bits);
}

// x is 2^n m, with m between the roots of 1/2 and of 2.
INLINE Vector vector_log(Vector x) {
    enum { ROOT_OF_HALF = 0x3F3504F3, MANTISSA = 0x7FFFFF, ROUNDER = 0x4B400000 };
    Mask is_tiny = vector_less(x, vector_splat(FLT_MIN));
    Bits bits = bits_of_vector(vector_abs(vector_select(is_tiny, x * 0x1p23F, x))) - ROOT_OF_HALF;
    Vector m = vector_of_bits((bits & MANTISSA) + ROOT_OF_HALF);
    // An integer added to the bits of 1.5 * 2^23 is added to its value.
    Vector n = vector_of_bits((bits >> 23) + ROUNDER) - 0x1.8p23F;
    n = vector_select(is_tiny, n - 23.0F, n);
    Vector logarithm = vector_fma(n, vector_splat(0.693147181F), vector_log1p_small(m - 1.0F));
    logarithm = vector_select(vector_less(x, vector_splat(INFINITY)), logarithm, x);
    logarithm = vector_select(vector_less(x, vector_zero()), vector_splat(NAN), logarithm);
    return vector_select(vector_equal(x, vector_zero()), vector_splat(-INFINITY), logarithm);
}
