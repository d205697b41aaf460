// Plain C, for any processor: a vector of one lane. See simd.h.
#pragma once

#include <math.h>

#define ISA_NAME(name) name##_scalar

typedef float Vector;
typedef bool Mask;

enum { LANES = 1, REGISTERS = 16 };

INLINE Vector vector_splat(float x) {
    return x;
}

INLINE Vector vector_load(const void *from) {
    Vector x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void vector_store(void *to, Vector x) {
    memcpy(to, &x, sizeof x);
}

INLINE Vector vector_fma(Vector a, Vector b, Vector c) {
    return a * b + c;
}

INLINE Vector vector_accumulate(Vector sum, Vector a, Vector b) {
    return vector_fma(a, b, sum);
}

INLINE Vector vector_min(Vector a, Vector b) {
    return a < b ? a : b;
}

INLINE Vector vector_max(Vector a, Vector b) {
    return a > b ? a : b;
}

INLINE Vector vector_abs(Vector x) {
    return fabsf(x);
}

INLINE Vector vector_sqrt(Vector x) {
    return sqrtf(x);
}

INLINE Vector vector_round(Vector x) {
    return nearbyintf(x);
}

INLINE Vector vector_floor(Vector x) {
    return floorf(x);
}

INLINE Mask vector_less(Vector a, Vector b) {
    return a < b;
}

INLINE Mask vector_less_equal(Vector a, Vector b) {
    return a <= b;
}

INLINE Mask vector_equal(Vector a, Vector b) {
    return a == b;
}

INLINE Vector vector_select(Mask mask, Vector if_true, Vector if_false) {
    return mask ? if_true : if_false;
}

INLINE Vector vector_to_exponent(Vector x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits <<= 23;
    return vector_load(&bits);
}

INLINE Vector vector_copy_sign(Vector magnitude, Vector sign) {
    return copysignf(magnitude, sign);
}

INLINE Vector vector_load_partial(const void *from, int count) {
    return count > 0 ? vector_load(from) : 0;
}

INLINE void vector_store_partial(void *to, Vector x, int count) {
    if (count > 0)
        vector_store(to, x);
}

INLINE Vector vector_permute(Vector x, const uint32_t indices[LANES]) {
    (void)indices;
    return x;
}

INLINE float vector_sum(Vector x) {
    return x;
}

INLINE float vector_largest(Vector x) {
    return x;
}

INLINE void vector_transpose(Vector rows[LANES]) {
    (void)rows;
}
