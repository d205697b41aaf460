// Depthwise convolution, in which each channel has a window of weights to itself, and its near relations.
#pragma once

#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/kernels/plane.h"

enum { DEPTHWISE_TILE_PIXELS = 8 };

typedef struct Depthwise {
    Plane plane;
    // A group is so many channels and as many filters. That is 1, or another divisor of the lanes.
    int64_t group;
    const float *input;
    const float *zeros;   // one for each channel
    const float *weights; // from DepthwiseKernels.pack
    float *output;        // where the first of the pixels goes
    Epilogue epilogue;    // its rows are the pixels from there on
    const float **table;  // scratch, of depthwise_table_size
} Depthwise;

static inline int64_t depthwise_table_size(const Plane *plane) {
    return plane_window_rows(plane) * (1 + (plane->x.kernel + 1) * DEPTHWISE_TILE_PIXELS);
}

typedef struct DepthwiseKernels {
    // From [filter][channel][tap] at any alignment, to group x taps x filters floats, in whole vectors.
    void (*pack)(const void *weights, int64_t filters, int64_t group, int64_t taps, float *packed);
    void (*convolve)(const Depthwise *depthwise, Range pixels);
    // Multiplies each channel of some pixels by its factor.
    void (*scale)(const float *from, const float *factors, float *to, int64_t pixels, int64_t channels);
    // Writes each of `count` floats so many times.
    void (*repeat)(const float *from, float *to, int64_t count, int64_t times);
} DepthwiseKernels;
