// AVX2 with FMA. See simd.h.
#pragma once

#include <immintrin.h>

#define ISA_NAME(name) name##_avx2

typedef float Vector __attribute__((vector_size(32)));
typedef __m256 Mask;

enum { LANES = 8, REGISTERS = 16 };

INLINE Vector vector_splat(float x) {
    return _mm256_set1_ps(x);
}

INLINE Vector vector_load(const void *from) {
    return _mm256_loadu_ps(from);
}

INLINE void vector_store(void *to, Vector x) {
    _mm256_storeu_ps(to, x);
}

INLINE Vector vector_fma(Vector a, Vector b, Vector c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE Vector vector_accumulate(Vector sum, Vector a, Vector b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

INLINE Vector vector_min(Vector a, Vector b) {
    return _mm256_min_ps(a, b);
}

INLINE Vector vector_max(Vector a, Vector b) {
    return _mm256_max_ps(a, b);
}

INLINE Vector vector_abs(Vector x) {
    return _mm256_andnot_ps(vector_splat(-0.0F), x);
}

INLINE Vector vector_sqrt(Vector x) {
    return _mm256_sqrt_ps(x);
}

INLINE Vector vector_round(Vector x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE Vector vector_floor(Vector x) {
    return _mm256_floor_ps(x);
}

INLINE Mask vector_less(Vector a, Vector b) {
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

INLINE Mask vector_less_equal(Vector a, Vector b) {
    return _mm256_cmp_ps(a, b, _CMP_LE_OQ);
}

INLINE Mask vector_equal(Vector a, Vector b) {
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}

INLINE Vector vector_select(Mask mask, Vector if_true, Vector if_false) {
    return _mm256_blendv_ps(if_false, if_true, mask);
}

INLINE Vector vector_to_exponent(Vector x) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23));
}

INLINE Vector vector_copy_sign(Vector magnitude, Vector sign) {
    return _mm256_or_ps(vector_abs(magnitude), _mm256_and_ps(sign, vector_splat(-0.0F)));
}

INLINE Vector vector_load_partial(const void *from, int count) {
    __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), lanes));
}

// In pieces, because a masked store takes dozens of cycles on AMD's processors.
INLINE void vector_store_partial(void *to, Vector x, int count) {
    char *next = to;
    __m128 rest = _mm256_castps256_ps128(x);
    if (count & 8)
        vector_store(to, x);
    if (count & 4) {
        memcpy(next, &rest, 4 * sizeof(float));
        rest = _mm256_extractf128_ps(x, 1);
        next += 4 * sizeof(float);
    }
    if (count & 2) {
        _mm_storeu_si64(next, _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
        next += 2 * sizeof(float);
    }
    if (count & 1) {
        float last = _mm_cvtss_f32(rest);
        memcpy(next, &last, sizeof last);
    }
}

INLINE Vector vector_permute(Vector x, const uint32_t indices[LANES]) {
    return _mm256_permutevar8x32_ps(x, _mm256_loadu_si256((const __m256i *)indices));
}

INLINE float vector_sum(Vector x) {
    __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return _mm_cvtss_f32(two + _mm_movehdup_ps(two));
}

INLINE float vector_largest(Vector x) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ps(two, _mm_movehdup_ps(two)));
}

// Transposes the four quarters, and then swaps two of them.
INLINE void vector_transpose(Vector rows[LANES]) {
    Vector quarters[LANES];
    UNROLL
    for (int i = 0; i < LANES; i += 4) {
        Vector even_low = _mm256_unpacklo_ps(rows[i], rows[i + 2]);
        Vector even_high = _mm256_unpackhi_ps(rows[i], rows[i + 2]);
        Vector odd_low = _mm256_unpacklo_ps(rows[i + 1], rows[i + 3]);
        Vector odd_high = _mm256_unpackhi_ps(rows[i + 1], rows[i + 3]);
        quarters[i] = _mm256_unpacklo_ps(even_low, odd_low);
        quarters[i + 1] = _mm256_unpackhi_ps(even_low, odd_low);
        quarters[i + 2] = _mm256_unpacklo_ps(even_high, odd_high);
        quarters[i + 3] = _mm256_unpackhi_ps(even_high, odd_high);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quarters[i], quarters[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quarters[i], quarters[i + 4], 0x31);
    }
}
