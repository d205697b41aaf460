// See ../integers.h.
#pragma once

INLINE Bits bits_load_bytes(const void *from) {
    return (Bits)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

INLINE Bits bits_load_pairs(const void *from) {
    return (Bits)_mm256_cvtepi8_epi16(_mm_loadu_si128(from));
}

// Each half's lowest bytes, in every word of that half.
INLINE __m256i lowest_bytes(Bits x) {
    return _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0C080400));
}

INLINE __m128i interleave_halves(__m256i x) {
    return _mm_unpacklo_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
}

INLINE void bits_store_bytes(void *to, Bits x) {
    _mm_storeu_si64(to, interleave_halves(lowest_bytes(x)));
}

INLINE void bits_store_bytes_twice(void *to, Bits first, Bits second) {
    __m256i both = _mm256_blend_epi32(lowest_bytes(first), lowest_bytes(second), 0xAA);
    _mm_storeu_si128(to, interleave_halves(both));
}

INLINE Vector vector_at_least(Vector x, Vector low) {
    return _mm256_max_ps(x, low);
}

INLINE Bits bits_round(Vector x) {
    return (Bits)_mm256_cvtps_epi32(x);
}

INLINE Bits bits_clamp(Bits x, Bits low, Bits high) {
    return (Bits)_mm256_min_epi32(_mm256_max_epi32((__m256i)x, (__m256i)low), (__m256i)high);
}

INLINE Bits bits_multiply_high(Bits a, Bits b) {
    __m256i half = _mm256_set1_epi64x(1 << 30);
    __m256i even = _mm256_mul_epi32((__m256i)a, (__m256i)b) + half;
    __m256i odd =
        _mm256_mul_epi32(_mm256_srli_epi64((__m256i)a, 32), _mm256_srli_epi64((__m256i)b, 32)) + half;
    return (Bits)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xAA);
}

// Left to itself, GCC takes a tile's products before its sums, and spills them.
INLINE Bits bits_dot_pairs(Bits sum, Bits a, Bits b) {
    Bits products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=x"(products) : "x"(a), "xm"(b));
    return sum;
}

INLINE Octets octets_max(Octets a, Octets b) {
    return (Octets)_mm256_max_epu8((__m256i)a, (__m256i)b);
}

// A shuffle reads sixteen entries, and gives 0 for an index that has its highest bit.
INLINE Octets octets_look_up(const uint8_t *table, Octets indices) {
    Octets found = {0};
    UNROLL
    for (int first = 0; first < 256; first += 16, indices -= 16) {
        __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(table + first)));
        found |=
            (Octets)_mm256_shuffle_epi8(entries, _mm256_adds_epu8((__m256i)indices, _mm256_set1_epi8(0x70)));
    }
    return found;
}
