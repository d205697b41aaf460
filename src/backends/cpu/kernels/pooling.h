// Pools: the largest or the mean of each window.
#pragma once

#include "backends/cpu/kernels/plane.h"

typedef struct Pooling {
    Plane plane;
    bool is_max;         // NaN wins only where there is nothing else
    bool counts_padding; // in a mean
    const float *input;
} Pooling;

typedef struct PoolingKernels {
    // `output` is where the first of the pixels goes. The plane has no third axis.
    void (*pool)(const Pooling *pooling, Range pixels, Range channels, float *output);
} PoolingKernels;
