// The inner loops of the normalizations. A variance is taken about the mean, in a pass of its own.
#pragma once

#include "backends/cpu/split.h"

// Over the rows of a dense matrix. The output may be the input or the addend.
typedef struct LayerNorm {
    const float *input;
    const float *addend; // a matrix to add first, or NULL
    const float *scale;
    const float *bias; // or NULL
    float *output;
    int64_t length;
    float epsilon;
    bool centers; // otherwise the mean is taken to be 0
} LayerNorm;

// For each channel, (x - mean) * gain + bias.
typedef struct ChannelAffine {
    const float *means;
    const float *gains;
    const float *biases;
} ChannelAffine;

typedef struct NormalizationKernels {
    void (*layer)(const LayerNorm *norm, Range rows);
    // To a dense matrix whose columns are channels, which may stay in place.
    void (*by_column)(ChannelAffine affine, const float *from, float *to, int64_t rows, int64_t columns);
    // To a row of the affine's first channel, likewise.
    void (*by_row)(ChannelAffine affine, const float *from, float *to, int64_t count);
} NormalizationKernels;
