// From numbers of steps to stored integers, and back.
#pragma once

#include "backends/cpu/kernels/integer.h"
#include "backends/cpu/simd/integers.h"

typedef struct LaneRounder {
    Vector low;
    Vector high;
    Bits zero_point;
    Bits lowest_bit; // 1 if ties go away from zero
} LaneRounder;

INLINE LaneRounder lane_rounder(const Rounder *rounder) {
    return (LaneRounder){vector_splat(rounder->low), vector_splat(rounder->high),
                         bits_splat(rounder->zero_point), bits_splat(rounder->ties_away)};
}

// A tie's lowest bit is clear. Setting it moves the tie away from zero, and takes nothing else across one.
INLINE Vector nudge_ties(const LaneRounder *rounder, Vector steps) {
    return vector_of_bits(bits_of_vector(steps) | rounder->lowest_bit);
}

INLINE Bits round_steps(const LaneRounder *rounder, Vector steps) {
    return bits_round_between(nudge_ties(rounder, steps), rounder->low, rounder->high) + rounder->zero_point;
}

// The vectors whose bytes are best stored together.
#ifdef HAS_FOURFOLD_ROUNDING
enum { STORED_VECTORS = 4 };
#else
enum { STORED_VECTORS = 2 };
#endif

// Of two vectors, or of STORED_VECTORS. Ties go to even, unless they were nudged.
INLINE void store_steps(const LaneRounder *rounder, uint8_t *to, const Vector *steps, int vectors) {
#ifdef HAS_FOURFOLD_ROUNDING
    if (vectors == 4)
        vector_store_rounded_fourfold(to, steps, rounder->low, rounder->high, rounder->zero_point);
#endif
    if (vectors == 2)
        vector_store_rounded_twice(to, steps[0], steps[1], rounder->low, rounder->high, rounder->zero_point);
}

INLINE Bits decode_bytes(Bits bytes, Coding coding) {
    return (bytes ^ coding.flip) - coding.zero_point;
}

// A byte in the lowest bits of 2^23 is added to its value.
INLINE Vector decode_to_floats(Bits bytes, Coding coding) {
    return vector_of_bits(bytes ^ (0x4B000000 | coding.flip)) - (0x1p23F + (float)coding.zero_point);
}
