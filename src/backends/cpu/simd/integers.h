// Integers in vectors. Bits has LANES words, and each instruction set's header in integers/ gives:
//
//     bits_load_bytes     LANES unsigned bytes, one to a word
//     bits_load_pairs     2 LANES signed bytes, each widened to half a word
//     bits_store_bytes    the lowest byte of each word; ..._twice does so for two vectors
//     bits_round          floats to the nearest integers, ties to even
//     bits_clamp, vector_at_least  the latter gives its bound for NaN
//     bits_multiply_high  (a b + 2^30) >> 31, for b that is not negative
//     bits_dot_pairs      sum + the two products of each word's signed halves. Nothing saturates.
//     bits_dot_quads      with ISA_DOT: sum + the four products of each word's bytes. The right operand's are
//                         signed, and so are the left one's unless QUADS_LEFT_IS_UNSIGNED.
//     octets_store_interleaved  with ISA_DOT: a word for each place in four vectors of bytes
//     octets_max, octets_look_up  on a vector of unsigned bytes; the table has 256
//
// With HAS_SMALL_QUADS, signed left bytes multiply unsigned right ones, and sums of a few are taken in 16
// bits. The left bytes of such a sum are small if those of each sign add up to no more than 128 in magnitude.
//
//     bits_dot_small_quads   as bits_dot_quads, if each half of a left word is small
//     bits_dot_joined_quads  two such products, if the same halves of both left words are small together
//     bits_large_quads       a bit for each word that, less a centre, is not small (with its neighbour)
//     bits_load_quad_pairs   the first or the second two unsigned bytes of each word, as its halves
#pragma once

#include "backends/cpu/simd/bits.h"

typedef uint32_t Words __attribute__((vector_size(sizeof(Vector)))); // for arithmetic that may wrap around
typedef uint8_t Octets __attribute__((vector_size(sizeof(Vector))));

#if defined(ISA_AVX512)
#include "backends/cpu/simd/integers/avx512.h"
#elif defined(ISA_AVX2)
#include "backends/cpu/simd/integers/avx2.h"
#elif defined(ISA_NEON)
#include "backends/cpu/simd/integers/neon.h"
#else
#include "backends/cpu/simd/integers/scalar.h"
#endif

INLINE Bits bits_splat(int32_t x) {
    return (Bits){0} + x;
}

INLINE Bits bits_load(const void *from) {
    return bits_of_vector(vector_load(from));
}

INLINE void bits_store(void *to, Bits x) {
    memcpy(to, &x, sizeof x);
}

INLINE Bits bits_load_up_to(const void *from, int64_t count) {
    return bits_of_vector(vector_load_up_to(from, count));
}

INLINE Vector bits_to_floats(Bits x) {
    typedef float Reals __attribute__((vector_size(sizeof(Vector))));
    Reals floats = __builtin_convertvector(x, Reals);
    return vector_load(&floats);
}

// a - b c
INLINE Bits bits_subtract_product(Bits a, Bits b, int32_t c) {
    return (Bits)((Words)a - (Words)b * (uint32_t)c);
}

// Up to a vector's bytes, without a call.
INLINE void copy_few_bytes(void *to, const void *from, int64_t count) {
    int64_t done = 0;
    UNROLL
    for (int piece = sizeof(Vector); piece > 0; piece /= 2) {
        if (count & piece) {
            memcpy((char *)to + done, (const char *)from + done, piece);
            done += piece;
        }
    }
}

INLINE Bits bits_load_bytes_up_to(const uint8_t *from, int64_t count) {
    if (__builtin_expect(count >= LANES, 1))
        return bits_load_bytes(from);
    uint8_t bytes[sizeof(Vector)] = {0};
    copy_few_bytes(bytes, from, count & (LANES - 1));
    return bits_load_bytes(bytes);
}

INLINE void bits_store_bytes_up_to(uint8_t *to, Bits x, int64_t count) {
    if (__builtin_expect(count >= LANES, 1)) {
        bits_store_bytes(to, x);
        return;
    }
    uint8_t bytes[sizeof(Vector)];
    bits_store_bytes(bytes, x);
    copy_few_bytes(to, bytes, count & (LANES - 1));
}

// Rounds, within bounds that are whole. NaN becomes the lower one.
INLINE Bits bits_round_between(Vector x, Vector low, Vector high) {
    return bits_round(vector_min(vector_at_least(x, low), high));
}

#ifndef HAS_SHORT_ROUNDING
// Rounds likewise, adds the offset, and stores the lowest bytes. The bounds and the offset fit in 16 bits.
INLINE void vector_store_rounded_twice(void *to, Vector first, Vector second, Vector low, Vector high,
                                       Bits offset) {
    bits_store_bytes_twice(to, bits_round_between(first, low, high) + offset,
                           bits_round_between(second, low, high) + offset);
}
#endif
