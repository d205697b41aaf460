// Stands in for the compiler's header, so that the AVX-512 kernels run on any x86 processor. SIMDe emulates
// most of the instructions; those that it lacks are here.
#pragma once

#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <math.h>
#include <simde/x86/avx512.h>
#include <string.h>

typedef float EmulatedFloats __attribute__((vector_size(64)));
typedef int32_t EmulatedWords __attribute__((vector_size(64)));
typedef uint8_t EmulatedBytes __attribute__((vector_size(16)));

// SIMDe 0.7.4 gives the first of these the wrong parameters, misreads the mode of the second, and keeps the
// sign of a zero in the third.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#undef _mm512_roundscale_ps
#define _mm512_roundscale_ps emulated_rounding
#undef _mm512_abs_ps
#define _mm512_abs_ps(x) ((EmulatedFloats)((EmulatedWords)(x)&INT32_MAX))

#define _mm512_cvtepu8_epi32(x) ((simde__m512i) __builtin_convertvector((EmulatedBytes)(x), EmulatedWords))
#define _mm512_cvtepi32_epi8(x) ((__m128i) __builtin_convertvector((EmulatedWords)(x), EmulatedBytes))
#define _mm512_cvtps_epi32(x) ((simde__m512i) __builtin_convertvector(vector_round(x), EmulatedWords))
#define _mm512_cvtph_ps emulated_widening
#define _mm512_cvtne2ps_pbh emulated_bf16_rounding
#define __m512bh simde__m512bh // NOLINT(bugprone-reserved-identifier)
#define _mm512_maskz_loadu_ps emulated_masked_load
#define _mm512_mask_storeu_ps emulated_masked_store
#define _mm512_reduce_add_ps emulated_sum
#define _mm512_reduce_max_ps emulated_largest

static inline EmulatedFloats emulated_masked_load(uint16_t mask, const void *from) {
    EmulatedFloats x = {0};
    for (size_t i = 0; i < 16; i++) {
        if (mask >> i & 1)
            memcpy((char *)&x + 4 * i, (const char *)from + 4 * i, 4);
    }
    return x;
}

static inline void emulated_masked_store(void *to, uint16_t mask, EmulatedFloats x) {
    for (size_t i = 0; i < 16; i++) {
        if (mask >> i & 1)
            memcpy((char *)to + 4 * i, (char *)&x + 4 * i, 4);
    }
}

static inline EmulatedFloats emulated_widening(__m256i halves) {
    EmulatedFloats x;
    for (int i = 0; i < 16; i++)
        x[i] = _cvtsh_ss(halves[i / 4] >> i % 4 * 16 & 0xFFFF);
    return x;
}

// For finite numbers.
static inline EmulatedWords emulated_bf16_rounding(EmulatedFloats high, EmulatedFloats low) {
    uint16_t halves[32];
    for (int i = 0; i < 32; i++) {
        uint32_t bits = ((EmulatedWords)(i < 16 ? low : high))[i % 16];
        halves[i] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
    EmulatedWords words;
    memcpy(&words, halves, sizeof words);
    return words;
}

static inline EmulatedFloats emulated_rounding(EmulatedFloats x, int mode) {
    for (int i = 0; i < 16; i++)
        x[i] = (mode & ~_MM_FROUND_NO_EXC) == _MM_FROUND_TO_NEG_INF ? floorf(x[i]) : nearbyintf(x[i]);
    return x;
}

static inline float emulated_sum(EmulatedFloats x) {
    for (int i = 15; i > 0; i--)
        x[(i - 1) / 2] += x[i];
    return x[0];
}

static inline float emulated_largest(EmulatedFloats x) {
    for (int i = 1; i < 16; i++)
        x[0] = x[0] > x[i] ? x[0] : x[i];
    return x[0];
}
