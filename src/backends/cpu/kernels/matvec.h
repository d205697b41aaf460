// Products of a vector and a matrix that is read where it lies, for when packing it would cost more.
#pragma once

#include "base/common.h"

typedef struct MatrixView {
    const float *data;
    int64_t stride;
    int64_t rows;
    int64_t columns;
} MatrixView;

typedef struct MatvecKernels {
    // out[row] = scale * (vector . matrix[row])
    void (*dot_rows)(const MatrixView *matrix, const float *vector, float scale, float *out);
    // out = scale * the sum of weights[row] * matrix[row]
    void (*mix_rows)(const MatrixView *matrix, const float *weights, float scale, float *out);
} MatvecKernels;
