// Pools: the largest or the mean of each window.
#pragma once

#include "backends/cpu/kernels/plane.h"

typedef struct Pooling {
    Plane plane;
    bool is_max;         // NaN wins only where there is nothing else
    bool counts_padding; // in a mean
    const float *input;
    float *output;
} Pooling;

typedef struct PoolingKernels {
    void (*pool)(const Pooling *pooling, Range pixels, Range channels);
} PoolingKernels;
