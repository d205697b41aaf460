// Windows that slide over channels-last images. One spatial axis is an image one pixel high.
#pragma once

#include "backends/cpu/split.h"
#include "ops/window.h"

typedef struct Plane {
    WindowAxis y;
    WindowAxis x;
    int64_t images;
    int64_t channels; // of the input
    // Zeroed unless there is a third axis. Each slice of the output then counts as an image.
    WindowAxis z;
    // If this is not 0, the input is a ring that holds only so many of its latest rows.
    int64_t ring_rows;
} Plane;

// An axis along which each output reads the input at its own place.
static inline WindowAxis axis_pointwise(int64_t length) {
    return (WindowAxis){.input = length, .output = length, .kernel = 1, .stride = 1, .dilation = 1};
}

// The inputs from the first that so many outputs read to the last, padding included.
static inline int64_t axis_span(const WindowAxis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

static inline bool axis_is_pointwise(const WindowAxis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->input == axis->output && axis->pad_before == 0;
}

static inline bool plane_is_pointwise(const Plane *plane) {
    return axis_is_pointwise(&plane->y) && axis_is_pointwise(&plane->x) && plane->z.kernel == 0;
}

// Output pixels are numbered through all the images, row by row.
static inline int64_t plane_pixels(const Plane *plane) {
    return plane->images * plane->y.output * plane->x.output;
}

// Output pixels side by side in one row.
typedef struct Strip {
    int64_t image;
    int64_t y;
    int64_t x;
    int64_t pixel; // the first one's number
    int64_t count; // 0 when there are no more
} Strip;

// for (Strip strip = strip_first(plane, pixels); strip.count > 0; strip_advance(&strip, plane, pixels))
static inline Strip strip_first(const Plane *plane, Range pixels) {
    int64_t row = pixels.begin / plane->x.output;
    int64_t x = pixels.begin % plane->x.output;
    int64_t count = MIN(plane->x.output - x, pixels.end - pixels.begin);
    return (Strip){row / plane->y.output, row % plane->y.output, x, pixels.begin, count};
}

static inline void strip_advance(Strip *strip, const Plane *plane, Range pixels) {
    strip->pixel += strip->count;
    strip->count = MIN(plane->x.output, pixels.end - strip->pixel);
    strip->x = 0;
    strip->y = strip->y + 1 < plane->y.output ? strip->y + 1 : 0;
    strip->image += strip->y == 0;
}

// The taps that miss the padding.
static inline Range axis_taps(const WindowAxis *axis, int64_t output) {
    return (Range){axis_taps_before(axis, output, 0), axis_taps_before(axis, output, axis->input)};
}

// A window's rows are numbered through its slices.
static inline int64_t plane_window_rows(const Plane *plane) {
    return MAX(plane->z.kernel, 1) * plane->y.kernel;
}

// The row of the input under one row of a strip's windows, or NULL in the padding.
static inline const float *plane_row(const Plane *plane, const float *input, const Strip *strip,
                                     int64_t tap) {
    int64_t image = strip->image;
    if (plane->z.kernel > 0) {
        int64_t slice = axis_position(&plane->z, image % plane->z.output, tap / plane->y.kernel);
        if (!axis_holds(&plane->z, slice))
            return NULL;
        image = image / plane->z.output * plane->z.input + slice;
        tap %= plane->y.kernel;
    }
    int64_t y = axis_position(&plane->y, strip->y, tap);
    if (!axis_holds(&plane->y, y) || plane->x.input == 0)
        return NULL;
    int64_t row = image * plane->y.input + y;
    return input + (plane->ring_rows > 0 ? row % plane->ring_rows : row) * plane->x.input * plane->channels;
}
