// The transforms of Winograd's convolution, which ../winograd.h drives.
//
// Along each axis a tile of inputs, and the filter, are taken as polynomials and evaluated at a few points.
// One product for each point then stands for all the taps, and the outputs are interpolated from those.
#pragma once

#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/kernels/plane.h"

// Six points are 0, +-NEAR, +-FAR and infinity; four are 0, +-1 and infinity. These two are exact in binary
// and nearly reciprocal, which loses far less to rounding than the textbook's 1 and 2.
#define WINOGRAD_NEAR 0.625F
#define WINOGRAD_FAR 1.5F

enum { WINOGRAD_MOST_POINTS = 6 };

// The points and the taps down, and then across.
// clang-format off
#define WINOGRAD_FORMS(FORM)                           \
    FORM(6, 3, 6, 3) FORM(6, 3, 4, 3) FORM(4, 3, 4, 3) \
    FORM(6, 5, 6, 5) FORM(1, 1, 6, 3) FORM(6, 3, 1, 1) FORM(1, 1, 6, 5)
// clang-format on

typedef struct WinogradAxis {
    int points;
    int taps;
} WinogradAxis;

// The outputs of one tile.
static inline int winograd_outputs(WinogradAxis form) {
    return form.points - form.taps + 1;
}

// A dilated convolution is so many plain ones, interleaved. Each has tiles of its own.
static inline int64_t winograd_tiles(WinogradAxis form, const WindowAxis *axis) {
    int64_t phases = MIN(axis->dilation, axis->output);
    return phases * divide_up(divide_up(axis->output, axis->dilation), winograd_outputs(form));
}

// Tiles are numbered through all the images, row by row. The strides are 1.
typedef struct WinogradImages {
    Plane plane;
    const float *input;
    const float *zeros; // one for each channel
    float *output;
    int64_t filters;
    Epilogue epilogue; // its rows are the output's pixels
} WinogradImages;

// For each point, a matrix with a row for each tile of a range. Rows have room for whole vectors.
typedef struct Spectrum {
    float *data;
    int64_t point_stride;
    int64_t tile_stride;
} Spectrum;

typedef struct WinogradForm {
    WinogradAxis y;
    WinogradAxis x;
    void (*evaluate)(const WinogradImages *images, Range tiles, Spectrum to);
    // The spectrum's columns are the filters of the range.
    void (*interpolate)(const WinogradImages *images, Range tiles, Range filters, Spectrum from);
} WinogradForm;

typedef struct WinogradKernels {
    const WinogradForm *forms;
    int form_count;
} WinogradKernels;
