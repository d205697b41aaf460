// The inner loops of a product by Strassen's method. ../strassen.h drives them.
//
// Each operand is cut in quarters. The left one's rows are an upper and a lower half, the depth is a near and
// a far half, and the right one's columns are two adjacent panels of an ordinary packed matrix.
#pragma once

#include "backends/cpu/kernels/matvec.h"

enum {
    STRASSEN_PRODUCTS = 7,
    STRASSEN_DEPTH_UNIT = 32,
    STRASSEN_LEAST_ROWS = 40, // with fewer, a half cannot always be made of tall tiles
    STRASSEN_SPARE_PANELS = 2,
};

typedef struct StrassenPass {
    int64_t rows;
    int64_t depth;
    const float *left;     // from combine_left
    const float *panel;    // the first of the two, from where this depth begins
    int64_t panel_stride;  // to the second
    const float *upcoming; // the next pass's `panel`

    const float *bias;   // or NULL
    const float *addend; // a matrix like the output, or NULL
    int64_t addend_stride;
    float *output;
    int64_t output_stride;

    float *spare; // STRASSEN_SPARE_PANELS panels, each as long as half of the depth and half of the rows
} StrassenPass;

typedef struct StrassenKernels {
    // Adds the squares of the elements to their row's total, and to their column's unless those are NULL.
    // The columns are whole vectors.
    void (*add_squares)(const MatrixView *matrix, float *row_totals, float *column_totals);
    // Makes the left factor of each product. One is the size of a quarter, with its rows rounded up.
    void (*combine_left)(const MatrixView *left, float *combined);
    void (*multiply)(const StrassenPass *pass);
} StrassenKernels;
