// The inner loops of the matrix product, and the packing of its right operand. ../gemm.h drives them.
//
// A packed matrix is a series of panels, each some columns wide and stored row after row. The last panel
// is only as wide as it must be, in whole vectors, and is padded with zeros.
#pragma once

#include "base/common.h"

enum { GEMM_TILE_ROWS = 6 };

// A right operand as it lies in memory, perhaps unaligned.
typedef struct GemmSource {
    const void *data;
    int64_t depth;
    int64_t columns;
    int64_t stride;     // in floats, from row to row, or from column to column if it is transposed
    bool is_transposed; // each column is contiguous
    // For a convolution's weights, which are transposed: a column is stored as [channel][tap], and is
    // packed as [tap][channel]. Otherwise 0.
    int64_t taps;
    float scale; // multiplies every element
} GemmSource;

// Some rows times one panel, over part of the depth.
typedef struct GemmPass {
    // The depth comes in segments of one length: row r's part of segment s begins at
    // starts[s * rows + r] + offset.
    const float *const *starts;
    int64_t rows;
    int64_t segments;
    int64_t offset;
    int64_t length;

    const float *panel;
    int64_t panel_stride; // to the next panel
    int64_t columns;

    const float *bias;   // or NULL
    const float *addend; // a matrix like the output, or NULL
    int64_t addend_stride;
    bool clamps;
    float low;
    float high;
    float *output;
    int64_t output_stride;

    const float *upcoming; // as much of the packed matrix as this pass reads is fetched from here
    int upcoming_halvings; // or a half of that, a quarter or an eighth
} GemmPass;

typedef struct GemmKernels {
    int panel_columns;
    // One row, or two, make too few sums to keep the processor busy, so their passes may take this many
    // columns instead of one panel's.
    int wide_columns[2];
    void (*pack)(const GemmSource *source, float *packed);
    void (*multiply)(const GemmPass *pass);
    // A tile's multiplications and additions, so many times over, with no loads: the processor's peak.
    float (*spin)(int64_t rounds);
} GemmKernels;
