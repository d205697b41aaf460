// See ../integers.h. ISA_DOT stands for VNNI.
#pragma once

INLINE Bits bits_load_bytes(const void *from) {
    return (Bits)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

INLINE Bits bits_load_pairs(const void *from) {
    return (Bits)_mm512_cvtepi8_epi16(_mm256_loadu_si256(from));
}

INLINE void bits_store_bytes(void *to, Bits x) {
    _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE void bits_store_bytes_twice(void *to, Bits first, Bits second) {
    bits_store_bytes(to, first);
    bits_store_bytes((char *)to + LANES, second);
}

// Packing and unpacking work within each quarter of a vector. This puts their words in order.
INLINE __m512i transpose_quarters(__m512i x) {
    const Bits order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return _mm512_permutexvar_epi32((__m512i)order, x);
}

#define HAS_FOURFOLD_ROUNDING

// Counted from the lower bound, the steps saturate to it as they are packed. NaN rounds to the lowest word.
INLINE void vector_store_rounded_fourfold(void *to, const Vector x[4], Vector low, Vector high, Bits offset) {
    Bits least = (Bits)_mm512_cvtps_epi32(low);
    __m512i halves[2];
    UNROLL
    for (int i = 0; i < 2; i++) {
        __m512i steps = _mm512_packs_epi32(_mm512_cvtps_epi32(_mm512_min_ps(high, x[2 * i])),
                                           _mm512_cvtps_epi32(_mm512_min_ps(high, x[2 * i + 1])));
        halves[i] = _mm512_subs_epi16(steps, _mm512_set1_epi16((int16_t)least[0]));
    }
    Octets above = (Octets)transpose_quarters(_mm512_packus_epi16(halves[0], halves[1]));
    _mm512_storeu_si512(to, (__m512i)(above + (uint8_t)(least[0] + offset[0])));
}

INLINE Vector vector_at_least(Vector x, Vector low) {
    return _mm512_max_ps(x, low);
}

INLINE Bits bits_round(Vector x) {
    return (Bits)_mm512_cvtps_epi32(x);
}

INLINE Bits bits_clamp(Bits x, Bits low, Bits high) {
    return (Bits)_mm512_min_epi32(_mm512_max_epi32((__m512i)x, (__m512i)low), (__m512i)high);
}

INLINE Bits bits_multiply_high(Bits a, Bits b) {
    __m512i half = _mm512_set1_epi64(1 << 30);
    __m512i even = _mm512_mul_epi32((__m512i)a, (__m512i)b) + half;
    __m512i odd =
        _mm512_mul_epi32(_mm512_srli_epi64((__m512i)a, 32), _mm512_srli_epi64((__m512i)b, 32)) + half;
    return (Bits)_mm512_mask_blend_epi32(0xAAAA, _mm512_srli_epi64(even, 31), _mm512_add_epi64(odd, odd));
}

INLINE Bits bits_dot_pairs(Bits sum, Bits a, Bits b) {
    return (Bits)_mm512_add_epi32((__m512i)sum, _mm512_madd_epi16((__m512i)a, (__m512i)b));
}

#ifdef ISA_DOT
enum { QUADS_LEFT_IS_UNSIGNED = true };

INLINE Bits bits_dot_quads(Bits sum, Bits left, Bits right) {
    return (Bits)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)left, (__m512i)right);
}

INLINE void octets_store_interleaved(int32_t *to, const Octets rows[4]) {
    __m512i pairs[2][2];
    UNROLL
    for (int i = 0; i < 2; i++) {
        __m512i first = transpose_quarters((__m512i)rows[2 * i]);
        __m512i second = transpose_quarters((__m512i)rows[2 * i + 1]);
        pairs[0][i] = _mm512_unpacklo_epi8(first, second);
        pairs[1][i] = _mm512_unpackhi_epi8(first, second);
    }
    UNROLL
    for (int i = 0; i < 2; i++, to += 2 * LANES) {
        _mm512_storeu_si512(to, _mm512_unpacklo_epi16(pairs[i][0], pairs[i][1]));
        _mm512_storeu_si512(to + LANES, _mm512_unpackhi_epi16(pairs[i][0], pairs[i][1]));
    }
}
#endif

INLINE Octets octets_max(Octets a, Octets b) {
    return (Octets)_mm512_max_epu8((__m512i)a, (__m512i)b);
}

// A shuffle reads sixteen entries, and gives 0 for an index that has its highest bit.
INLINE Octets octets_look_up(const uint8_t *table, Octets indices) {
    Octets found = {0};
    UNROLL
    for (int first = 0; first < 256; first += 16, indices -= 16) {
        __m512i entries = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)(table + first)));
        found |=
            (Octets)_mm512_shuffle_epi8(entries, _mm512_adds_epu8((__m512i)indices, _mm512_set1_epi8(0x70)));
    }
    return found;
}
