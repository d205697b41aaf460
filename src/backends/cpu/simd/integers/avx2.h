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

#define HAS_SHORT_ROUNDING

// Saturating to 16 bits lets one instruction serve both vectors. NaN and what is too low for a word round to
// the lowest word.
INLINE void vector_store_rounded_twice(void *to, Vector first, Vector second, Vector low, Vector high,
                                       Bits offset) {
    __m256i lows = _mm256_packs_epi32(_mm256_cvtps_epi32(low), _mm256_cvtps_epi32(low));
    __m256i offsets = _mm256_packs_epi32((__m256i)offset, (__m256i)offset);
    __m256i both = _mm256_packs_epi32(_mm256_cvtps_epi32(_mm256_min_ps(high, first)),
                                      _mm256_cvtps_epi32(_mm256_min_ps(high, second)));
    both = _mm256_add_epi16(_mm256_max_epi16(both, lows), offsets);
    _mm_storeu_si128(to,
                     interleave_halves(_mm256_shuffle_epi8(both, _mm256_set1_epi64x(0x0E0C0A0806040200))));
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

#define HAS_SMALL_QUADS

// Constants stay in memory, since a tile leaves no register for them.
static const Bits halves_of_one = {0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001};

INLINE Bits bits_dot_small_quads(Bits sum, Bits left, Bits right) {
    Bits products;
    __asm__("vpmaddubsw %2, %3, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sum), "=x"(products)
            : "x"(left), "x"(right), "m"(halves_of_one));
    return sum;
}

INLINE Bits bits_dot_joined_quads(Bits sum, Bits left, Bits right, Bits next_left, Bits next_right) {
    Bits products;
    Bits next_products;
    __asm__("vpmaddubsw %3, %4, %1\n\tvpmaddubsw %5, %6, %2\n\tvpaddw %2, %1, %1\n\t"
            "vpmaddwd %7, %1, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(products), "=x"(next_products)
            : "x"(left), "x"(right), "x"(next_left), "x"(next_right), "m"(halves_of_one));
    return sum;
}

// The sum of the magnitudes and the magnitude of the sum make twice the larger sign's share.
INLINE unsigned bits_large_quads(Bits quads, Octets centre, bool is_joined) {
    enum { NEIGHBOURS = 0xB1 };
    __m256i ones = _mm256_set1_epi8(1);
    __m256i centred = _mm256_subs_epi8((__m256i)quads, (__m256i)centre);
    __m256i overflow = centred ^ (__m256i)((Octets)quads - centre);
    __m256i sums = _mm256_maddubs_epi16(ones, centred);
    __m256i sizes = _mm256_abs_epi16(sums);
    if (is_joined) {
        sizes = _mm256_maddubs_epi16(_mm256_abs_epi8(centred), ones);
        sizes = _mm256_add_epi16(sizes, _mm256_shuffle_epi32(sizes, NEIGHBOURS));
        sums = _mm256_add_epi16(sums, _mm256_shuffle_epi32(sums, NEIGHBOURS));
        sizes = _mm256_add_epi16(sizes, _mm256_abs_epi16(sums));
    }
    Bits excess = (Bits)(overflow | _mm256_subs_epu16(sizes, _mm256_set1_epi16(is_joined ? 256 : 128)));
    return _mm256_movemask_ps((__m256)(excess == 0)) ^ 0xFF;
}

// Left to itself, GCC keeps the loaded words for their other halves, and spills a tile's sums.
INLINE Bits bits_load_quad_pairs(const void *from, int which) {
    Words picks = (Words){0, 4, 8, 12, 0, 4, 8, 12} * 0x10001 + (which ? 0x80038002 : 0x80018000);
    Bits pairs;
    __asm__("vmovdqu %1, %0\n\tvpshufb %2, %0, %0"
            : "=&x"(pairs)
            : "m"(*(const __m256i_u *)from), "xm"(picks));
    return pairs;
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
