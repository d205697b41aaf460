// Softmax, alone and as the middle of attention.
#pragma once

#include "base/common.h"

// Each output may be its input.
typedef struct SoftmaxKernels {
    // Along each row of a dense matrix.
    void (*rows)(const float *from, float *to, int64_t rows, int64_t length, bool is_log);
    // Down each column of a matrix.
    void (*columns)(const float *from, float *to, int64_t stride, int64_t length, int64_t columns,
                    bool is_log);
    // Adds a mask, unless it is NULL, and turns the scores into weights that have yet to be divided by their
    // sum, which is returned. That is 0, and the weights mean nothing, if no score is above minus infinity.
    float (*weigh)(float *scores, const float *mask, int64_t count);
} SoftmaxKernels;
