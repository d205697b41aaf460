// Windows over channels-last images of bytes: depthwise convolution, pooling, and the transforms of
// Winograd's F(2 x 2, 3 x 3).
#pragma once

#include "backends/cpu/kernels/integer.h"
#include "backends/cpu/kernels/plane.h"

enum { INTEGER_BAND_TILE = 8 }; // pixels; each of a band's buffers has room for so many more

// The sums of a depthwise convolution, for some rows of one image and one vector of channels. The stride
// along x is 1 or 2. Neighbouring taps in a row are taken in pairs, a word for each.
typedef struct IntegerBand {
    const Plane *plane;
    const uint8_t *image; // from the first of the channels on
    const uint8_t *end;   // of the memory that may be read
    Coding coding;        // the padding holds its zero point, which is not subtracted
    Range rows;
    const int32_t *weights; // a vector of biases, and then one for each pair
    int32_t *staged;        // room for band_staged_width vectors for each row that is read
    int32_t *sums;          // pixels are two vectors apart
} IntegerBand;

static inline int64_t band_pairs(const Plane *plane) {
    return divide_up(plane->x.kernel, 2);
}

// With a stride of 2, pairs begin only at even places.
static inline int64_t band_staged_width(const Plane *plane) {
    return plane->x.output + (band_pairs(plane) - 1) * 2 * plane->x.dilation / plane->x.stride;
}

// The same sums for one pixel and all its channels, where too few windows overlap to repay staging.
typedef struct IntegerPixel {
    const uint8_t *const *taps; // two for each pair
    int64_t pairs;
    int64_t channels;
    Coding coding;
    const int32_t *weights; // as in a band, for each vector of channels
    int32_t *sums;          // with room for whole vectors
} IntegerPixel;

// The part of a pool's window that lies in the image, and the pixel that it gives.
typedef struct ByteWindow {
    const uint8_t *first;
    int64_t rows;
    int64_t row_stride;
    int64_t columns;
    int64_t column_stride;
    int64_t channels;
    Coding coding;
    uint8_t *output;
} ByteWindow;

enum { INTEGER_POINTS = 16 };

// Four by four pixels, whose channels fill pairs of vectors, on their way to 16-bit points.
typedef struct IntegerTile {
    const uint8_t *pixels[INTEGER_POINTS];
    int64_t channels;
    Coding coding;
    uint8_t *points;
    int64_t point_stride; // in bytes
} IntegerTile;

// The points' sums for tiles side by side, on their way to two rows of pixels. Both have a row of a panel's
// width for each tile or pixel.
typedef struct IntegerTileSums {
    const int32_t *points; // four times what they should be
    int64_t point_stride;
    int64_t tiles;
    int64_t columns;
    const int32_t *bias; // or NULL
    int32_t *pixels;
} IntegerTileSums;

typedef struct IntegerWindowKernels {
    void (*spread_tile)(const IntegerTile *tile);
    void (*gather_tiles)(const IntegerTileSums *sums);
    void (*depthwise)(const IntegerBand *band);
    void (*depthwise_pixel)(const IntegerPixel *pixel);
    void (*largest)(const ByteWindow *window);
    // Rounds the sum of the steps over the divisor.
    void (*average)(const ByteWindow *window, float divisor, const Rounder *rounder);
} IntegerWindowKernels;

// The outputs along an axis, among those given, for which a tap misses the padding.
static inline Range axis_outputs_inside(const WindowAxis *axis, int64_t tap, Range outputs) {
    int64_t before = axis->pad_before - tap * axis->dilation;
    int64_t begin = CLAMP(divide_up(MAX(before, 0), axis->stride), outputs.begin, outputs.end);
    return (Range){begin, CLAMP(divide_up(MAX(before + axis->input, 0), axis->stride), begin, outputs.end)};
}
