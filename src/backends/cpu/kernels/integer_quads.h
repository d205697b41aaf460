// Depthwise convolution by the dot product of bytes, for instruction sets that have one.
//
// A word holds one channel of four rows of the input, a quad. With the channels last, a whole stretch of
// pixels is staged by interleaving the rows, whatever the channels, the stride and the dilation.
#pragma once

#include "backends/cpu/kernels/integer.h"
#include "backends/cpu/kernels/plane.h"

enum {
    QUAD_ROWS = 4,
    QUAD_SLACK = 64, // words after the staged pixels that may be read and overwritten
};

// The sums for some pixels side by side, and all their channels.
typedef struct QuadStrip {
    const Plane *plane;
    const uint8_t *input;
    // As in a Staging. The padding holds the flipped zero point, which is not subtracted.
    uint8_t flip;
    uint8_t padding;
    Strip strip;
    // For each vector of channels: the biases, and then signed bytes as [quad][tap along x].
    const int32_t *weights;
    int32_t *staged; // room for quad_staged_words for each quad
    int32_t *sums;   // each pixel's fill whole vectors
} QuadStrip;

static inline int64_t quad_count(const Plane *plane) {
    return divide_up(plane->y.kernel, QUAD_ROWS);
}

static inline int64_t quad_staged_words(const Plane *plane, int64_t pixels) {
    return round_up(axis_span(&plane->x, pixels) * plane->channels, QUAD_SLACK) + QUAD_SLACK;
}

typedef void (*QuadKernel)(const QuadStrip *strip);
