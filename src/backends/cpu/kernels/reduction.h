// Reducing a matrix along its rows or down its columns, and blending some of its rows.
#pragma once

#include "backends/cpu/kernels/matvec.h"
#include "backends/cpu/split.h"

// clang-format off
#define REDUCTION_KINDS(KIND) \
    KIND(REDUCE_SUM)          \
    KIND(REDUCE_MAGNITUDES)   \
    KIND(REDUCE_SQUARES)      \
    KIND(REDUCE_MAX)          \
    KIND(REDUCE_MIN)
// clang-format on

#define REDUCTION_ENUMERATOR(kind) kind,
typedef enum ReductionKind { REDUCTION_KINDS(REDUCTION_ENUMERATOR) REDUCTION_KIND_COUNT } ReductionKind;

typedef struct Reduction {
    MatrixView matrix;
    float *results;
    float scale;          // multiplies each result
    const float *centers; // or NULL: for each result, what its squares are taken about
} Reduction;

// Row i of a result is the weighted sum of the taps from starts[i] up to starts[i + 1], at least one.
typedef struct Blend {
    const int64_t *starts;
    const int64_t *sources;
    const float *weights;
    int64_t columns;
} Blend;

typedef struct ReductionKernels {
    void (*along_rows[REDUCTION_KIND_COUNT])(const Reduction *reduction);
    void (*down_columns[REDUCTION_KIND_COUNT])(const Reduction *reduction);
    // Writes some rows of a dense matrix, from those of another.
    void (*blend)(const Blend *blend, const float *from, float *to, Range rows);
} ReductionKernels;
