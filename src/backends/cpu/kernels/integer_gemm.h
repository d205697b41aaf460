// The inner loops of the product of 8-bit matrices, whose sums are exact. ../integer_gemm.h drives them.
//
// A word holds as much of the depth as one instruction multiplies: four bytes where there is a dot product,
// and two 16-bit halves elsewhere. The right operand stays in signed bytes either way. It is a series of
// panels, each stored as [word of the depth][column][byte]; the last is only as wide as it must be.
#pragma once

#include "base/common.h"

enum {
    INTEGER_TILE_ROWS = 6,
    INTEGER_ROW_SLACK = 64, // bytes after a staged row that may be overwritten
    // Up to here no sum can overflow.
    INTEGER_MAX_DEPTH = INT32_MAX / (255 * 255),
};

// A right operand as it lies in memory.
typedef struct IntegerSource {
    const void *data;
    bool is_signed;
    int64_t depth;
    int64_t columns;
    int64_t depth_stride;
    int64_t column_stride;
    // For a convolution's weights: the depth is stored as [channel][tap], and is packed as [tap][channel].
    // Otherwise 0.
    int64_t taps;
} IntegerSource;

// Copies part of the depth of some rows of the left operand, in the form that `multiply` reads. A row's parts
// must be staged in order, since each may spill over the next.
typedef struct Staging {
    const uint8_t *from;
    int64_t from_stride;
    const uint8_t *end; // of the memory that may be read
    int64_t rows;
    int64_t length;
    uint8_t flip; // the highest bit, if the bytes have another sign than the kernel wants
    uint8_t *to;
    int64_t to_stride;
} Staging;

// Staged rows times one panel.
typedef struct IntegerPass {
    const uint8_t *left;
    int64_t left_stride;
    int64_t rows;
    int64_t depth;
    const int8_t *panel;
    int64_t columns;
    const int8_t *upcoming; // a panel's worth is fetched from here
    bool
        is_wide; // the panel has 16-bit halves for bytes, and the sums begin at 0. Only if words hold halves.

    // Each sum begins as bias - left_zero_point * column_sums - right_zero_points * row_sums. All of these
    // but the bias are padded to whole vectors.
    const int32_t *bias; // or NULL
    int32_t left_zero_point;
    const int32_t *column_sums;
    const int32_t *right_zero_points; // or NULL
    const int32_t *row_sums;

    int32_t *sums; // a row of panel_columns for each row
} IntegerPass;

typedef struct IntegerGemmKernels {
    int panel_columns;
    int word_depth;
    bool wants_unsigned; // of the left operand
    // Unsigned bytes are packed less 128. Gives the sum of each packed column too.
    void (*pack)(const IntegerSource *source, int8_t *panels, int32_t *column_sums);
    void (*stage)(const Staging *staging);
    void (*sum_rows)(uint8_t *staged, int64_t stride, int64_t rows, int64_t depth, int32_t *sums);
    void (*multiply)(const IntegerPass *pass);
} IntegerGemmKernels;
