// The vector type that kernels are written in. Only files in kernels/ include this; each is compiled once
// for each instruction set, whose header gives the same few names:
//
//     Vector, Mask      LANES floats, and a truth for each. + - * / work on vectors, and with a float.
//     REGISTERS         how many vectors a loop can keep without spilling
//     ISA_NAME(name)    the name with the instruction set's after it
//     vector_load       from any address, even one that is not aligned for a float; vector_store likewise
//     ..._partial       the first `count` lanes, 0 to LANES. No other byte is touched; lanes left are 0.
//     vector_fma        a * b + c
//     vector_accumulate sum + a * b, in the register of the sum. Left to choose among x86's three forms
//                       of the instruction, GCC moves a tile's sums about and spills some.
//     vector_min, _max  NaN where the second operand is; unspecified where only the first is
//     vector_less...    false for NaN
//     vector_round      to the nearest, ties to even
//     vector_to_exponent  moves the lowest bits of each lane to where a float's exponent lies
//     vector_sum, _largest  across the lanes
//     vector_permute    lane i of the result is lane indices[i]
//     vector_transpose  of LANES vectors, in place
#pragma once

#include "base/common.h"

// INLINE is for functions whose constant arguments must shape the code. UNROLL goes before a loop of constant
// length, so that the arrays that it indexes become registers. Under the sanitizer both would only slow the
// build.
#if defined(SANITIZED) || defined(ISA_EMULATED)
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif

#if defined(ISA_AVX512)
#include "backends/cpu/simd/avx512.h"
#elif defined(ISA_AVX2)
#include "backends/cpu/simd/avx2.h"
#elif defined(ISA_NEON)
#include "backends/cpu/simd/neon.h"
#else
#include "backends/cpu/simd/scalar.h"
#endif

// For what is compiled a second time, where the instruction set may come with a dot product of bytes.
#ifdef ISA_DOT
#define DOT_NAME(name) ISA_NAME(name##_dot)
#else
#define DOT_NAME(name) ISA_NAME(name)
#endif

INLINE Vector vector_zero(void) {
    return vector_splat(0);
}

// A whole vector, or `count` lanes if that is fewer.
INLINE Vector vector_load_up_to(const void *from, int64_t count) {
    return __builtin_expect(count >= LANES, 1) ? vector_load(from) : vector_load_partial(from, (int)count);
}

INLINE void vector_store_up_to(void *to, Vector x, int64_t count) {
    if (__builtin_expect(count >= LANES, 1))
        vector_store(to, x);
    else
        vector_store_partial(to, x, (int)count);
}

// NaN stays NaN.
INLINE Vector vector_clamp(Vector x, float low, float high) {
    return vector_min(vector_splat(high), vector_max(vector_splat(low), x));
}
