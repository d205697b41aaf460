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
INLINE Bits round_steps(const LaneRounder *rounder, Vector steps) {
    Vector nudged = vector_of_bits(bits_of_vector(steps) | rounder->lowest_bit);
    return bits_round_between(nudged, rounder->low, rounder->high) + rounder->zero_point;
}

INLINE Bits decode_bytes(Bits bytes, Coding coding) {
    return (bytes ^ coding.flip) - coding.zero_point;
}
