// AVX-512 with its F, VL, BW and DQ parts. See simd.h.
#pragma once

#include <immintrin.h>

#define ISA_NAME(name) name##_avx512

typedef float Vector __attribute__((vector_size(64)));
typedef __mmask16 Mask;

enum { LANES = 16, REGISTERS = 32 };

INLINE Vector vector_splat(float x) {
    return _mm512_set1_ps(x);
}

INLINE Vector vector_load(const void *from) {
    return _mm512_loadu_ps(from);
}

INLINE void vector_store(void *to, Vector x) {
    _mm512_storeu_ps(to, x);
}

INLINE Vector vector_fma(Vector a, Vector b, Vector c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE Vector vector_accumulate(Vector sum, Vector a, Vector b) {
#ifdef ISA_EMULATED
    return vector_fma(a, b, sum);
#else
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#endif
}

INLINE Vector vector_min(Vector a, Vector b) {
    return _mm512_min_ps(a, b);
}

INLINE Vector vector_max(Vector a, Vector b) {
    return _mm512_max_ps(a, b);
}

INLINE Vector vector_abs(Vector x) {
    return _mm512_abs_ps(x);
}

INLINE Vector vector_sqrt(Vector x) {
    return _mm512_sqrt_ps(x);
}

INLINE Vector vector_round(Vector x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE Vector vector_floor(Vector x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

INLINE Mask vector_less(Vector a, Vector b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}

INLINE Mask vector_less_equal(Vector a, Vector b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}

INLINE Mask vector_equal(Vector a, Vector b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}

INLINE Vector vector_select(Mask mask, Vector if_true, Vector if_false) {
    return _mm512_mask_blend_ps(mask, if_false, if_true);
}

INLINE Vector vector_to_exponent(Vector x) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), 23));
}

INLINE Vector vector_copy_sign(Vector magnitude, Vector sign) {
    return _mm512_or_ps(vector_abs(magnitude), _mm512_and_ps(sign, vector_splat(-0.0F)));
}

INLINE Mask first_lanes(int count) {
    return (Mask)((1U << count) - 1);
}

INLINE Vector vector_load_partial(const void *from, int count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void vector_store_partial(void *to, Vector x, int count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), x);
}

INLINE Vector vector_permute(Vector x, const uint32_t indices[LANES]) {
    return _mm512_permutexvar_ps(_mm512_loadu_si512(indices), x);
}

INLINE float vector_sum(Vector x) {
    return _mm512_reduce_add_ps(x);
}

INLINE float vector_largest(Vector x) {
    return _mm512_reduce_max_ps(x);
}

// Interleaving each row with the one half way down, once for each bit of a lane's number, transposes.
INLINE void vector_transpose(Vector rows[LANES]) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(LANES / 2));
    UNROLL
    for (int round = 0; round < 4; round++) {
        Vector mixed[LANES];
        UNROLL
        for (int i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = _mm512_permutex2var_ps(rows[i], low, rows[i + LANES / 2]);
            mixed[2 * i + 1] = _mm512_permutex2var_ps(rows[i], high, rows[i + LANES / 2]);
        }
        UNROLL
        for (int i = 0; i < LANES; i++)
            rows[i] = mixed[i];
    }
}
