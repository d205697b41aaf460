// Weights that stay narrow in memory, and become floats only on their way to a product.
//
// They lie in panels as wide as the float product's, the last one too. A panel is a series of groups, each
// for a stretch of the depth: a float scale for each column, a byte for its zero point, and then the rows.
// Integers are unsigned. With 4 bits, two rows share their bytes, the first in the lower halves. Rows of
// float16 have no use for the zero points.
#pragma once

#include "backends/cpu/kernels/gemm.h"

typedef struct NarrowPanel {
    const uint8_t *data;
    int bits; // 4 or 8 for integers, and 16 for float16
    int64_t group_depth;
} NarrowPanel;

enum {
    NARROW_HEADER_BYTES = sizeof(float) + 1, // for each column of a group
    NARROW_FEW_ROWS = 4,
};

// The bytes of a group for each of its columns, up to one of its rows.
static inline int64_t narrow_group_bytes(int bits, int64_t rows) {
    return NARROW_HEADER_BYTES + divide_up(rows * bits, 8);
}

typedef struct NarrowKernels {
    // Some rows of a panel, as the float product would have packed them. `to` has room for whole rows.
    void (*widen)(const NarrowPanel *panel, int64_t first_row, int64_t rows, int64_t columns, float *to);
    // A pass over the whole depth, in one segment, for at most NARROW_FEW_ROWS. It has no use for
    // `pass->panel`, since it widens the weights in registers.
    void (*multiply)(const NarrowPanel *panel, const GemmPass *pass);
} NarrowKernels;

// Products of bfloat16, summed in float32. Two neighbours along the depth make a word, and from there on it
// is the float product of half the depth, compiled with another multiplication.
typedef struct Bf16Kernels {
    // Rounds to the nearest, and pads with zeros to a multiple of twice the lanes.
    void (*round)(const float *from, uint16_t *to, int64_t count);
    void (*multiply)(const GemmPass *pass);
} Bf16Kernels;
