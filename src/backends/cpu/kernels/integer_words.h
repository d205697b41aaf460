// What the two halves of the integer product agree on: integer_operands.c lays bytes out in words, and
// integer_gemm.c multiplies those. How a word is made depends on the dot products of the instruction set.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/integers.h"
#include "backends/cpu/simd/panel.h"

#ifdef ISA_DOT
enum { WORD_DEPTH = 4, HAS_DOT = true, WANTS_UNSIGNED = QUADS_LEFT_IS_UNSIGNED };
#define load_words bits_load
#define dot_words bits_dot_quads
#elif defined(HAS_SMALL_QUADS)
enum { WORD_DEPTH = 4, HAS_DOT = false, WANTS_UNSIGNED = false };
#define load_words bits_load
#define dot_words bits_dot_small_quads
#else
enum { WORD_DEPTH = 2, HAS_DOT = false, WANTS_UNSIGNED = false };
#define load_words bits_load_pairs
#define dot_words bits_dot_pairs
#endif

enum {
    WORD = sizeof(int32_t),
    LOADED_BYTES = LANES * WORD_DEPTH,
    WORD_OF_ONES = WORD_DEPTH == 4 ? 0x01010101 : 0x00010001,
    IS_CENTRED = WORD_DEPTH == 4 && !HAS_DOT,
    RIGHT_OFFSET = IS_CENTRED ? 128 : 0, // what packing adds to a signed byte
};

void DOT_NAME(integer_pack)(const IntegerSource *shared_source, int8_t *panels, int32_t *column_sums);
void DOT_NAME(integer_stage)(const Staging *shared_staging);

#ifdef ISA_DOT
void DOT_NAME(integer_quads)(const QuadStrip *job);
#define QUAD_KERNEL DOT_NAME(integer_quads)
#else
#define QUAD_KERNEL NULL
#endif

#ifdef HAS_SMALL_QUADS
int64_t DOT_NAME(integer_centre_rows)(const Centring *shared_centring);
#define ROW_KERNEL .centre = DOT_NAME(integer_centre_rows)
#else
void DOT_NAME(integer_sum_rows)(uint8_t *staged, int64_t stride, int64_t rows, int64_t depth, int32_t *sums);
#define ROW_KERNEL .sum_rows = DOT_NAME(integer_sum_rows)
// No other instruction set meets the forms that need these.
#define bits_dot_joined_quads(sum, ...) (sum)
#define bits_load_quad_pairs(from, which) bits_load(from)

#endif
