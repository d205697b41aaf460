// Depthwise convolution: each channel has a window of weights to itself.
#pragma once

#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/kernels/plane.h"

enum { DEPTHWISE_TILE_PIXELS = 8 };

typedef struct Depthwise {
    Plane plane;
    const float *input;
    const float *weights; // from DepthwiseKernels.pack
    float *output;
    Epilogue epilogue; // its rows are the output's pixels
} Depthwise;

typedef struct DepthwiseKernels {
    // From [channel][tap] at any alignment, to taps x channels floats, with channels in whole vectors.
    void (*pack)(const void *weights, int64_t channels, int64_t taps, float *packed);
    void (*convolve)(const Depthwise *depthwise, Range pixels);
} DepthwiseKernels;
