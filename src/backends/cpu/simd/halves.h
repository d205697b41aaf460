// Floats of 16 bits:
//
//     vector_load_halves  LANES of float16
//     vector_store_bf16   two vectors, rounded to the nearest bfloat16
//     vector_dot_bf16     sum + the two products of each word's halves
//
// Only AVX512-BF16 has instructions for the last two, and they take subnormal numbers for 0.
#pragma once

#include "backends/cpu/simd/integers.h"
#include "graph/convert.h"

INLINE Vector vector_load_halves(const void *from) {
#if defined(ISA_AVX512)
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
#elif defined(ISA_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
#elif defined(ISA_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
#else
    Vector x;
    convert_elements(&x, RABBET_FLOAT32, from, RABBET_FLOAT16, LANES);
    return x;
#endif
}

#ifdef __AVX512BF16__

INLINE void vector_store_bf16(uint16_t *to, Vector first, Vector second) {
    _mm512_storeu_si512(to, (__m512i)_mm512_cvtne2ps_pbh(second, first));
}

INLINE Vector vector_dot_bf16(Vector sum, Vector a, Vector b) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

#else

INLINE void vector_store_bf16(uint16_t *to, Vector first, Vector second) {
    convert_elements(to, RABBET_BFLOAT16, (Vector[]){first, second}, RABBET_FLOAT32, 2 * LANES);
}

static inline Vector vector_dot_bf16(Vector sum, Vector a, Vector b) {
    Words left = (Words)bits_of_vector(a);
    Words right = (Words)bits_of_vector(b);
    sum += vector_of_bits((Bits)(left >> 16 << 16)) * vector_of_bits((Bits)(right >> 16 << 16));
    return sum + vector_of_bits((Bits)(left << 16)) * vector_of_bits((Bits)(right << 16));
}

#endif
