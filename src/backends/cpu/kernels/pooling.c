#include <float.h>
#include <math.h>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/simd.h"

// Enough vectors of channels at once to hide the wait for each result.
enum { WIDE = 4 };

// The part of a window that lies on the input, which is not empty.
typedef struct Patch {
    const float *first;
    int64_t rows;
    int64_t row_step;
    int64_t rows_to_wrap; // before the end of a ring
    int64_t ring_floats;
    int64_t columns;
    int64_t column_step;
    float scale; // of a sum
} Patch;

INLINE Vector combine(bool is_max, Vector so_far, Vector x) {
    return is_max ? vector_select(vector_less(so_far, x), x, so_far) : so_far + x;
}

// Each row is summed apart, which keeps a large window's rounding error small.
INLINE void pool_vectors(bool is_max, int vectors, Patch patch, int64_t channel, int64_t lanes,
                         float *output) {
    const Vector nothing = vector_splat(is_max ? -INFINITY : 0);
    Vector totals[WIDE] = {nothing, nothing, nothing, nothing};
    for (int64_t row = 0; row < patch.rows; row++) {
        Vector parts[WIDE] = {nothing, nothing, nothing, nothing};
        Vector *results = is_max ? totals : parts;
        int64_t offset = row * patch.row_step - (row < patch.rows_to_wrap ? 0 : patch.ring_floats) + channel;
        for (int64_t column = 0; column < patch.columns; column++) {
            const float *from = patch.first + offset + column * patch.column_step;
            UNROLL
            for (int v = 0; v < vectors; v++)
                results[v] = combine(is_max, results[v], vector_load_up_to(from + v * LANES, lanes));
        }
        UNROLL
        for (int v = 0; v < vectors; v++)
            totals[v] = is_max ? totals[v] : totals[v] + parts[v];
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        Vector first = vector_load_up_to(patch.first + channel + v * LANES, lanes);
        Vector result = is_max ? vector_select(vector_equal(totals[v], nothing), first, totals[v])
                               : totals[v] * patch.scale;
        vector_store_up_to(output + channel + v * LANES, result, lanes);
    }
}

INLINE void pool_patch(bool is_max, Patch patch, Range channels, float *output) {
    int64_t channel = channels.begin;
    for (; channel + WIDE * LANES <= channels.end; channel += WIDE * LANES)
        pool_vectors(is_max, WIDE, patch, channel, LANES, output);
    for (; channel < channels.end; channel += LANES)
        pool_vectors(is_max, 1, patch, channel, channels.end - channel, output);
}

// A mean counts the padding if asked, but never what a last window reaches past it.
static float counted_taps(const Pooling *pooling, const WindowAxis *axis, int64_t output, int64_t on_input) {
    return (float)(pooling->counts_padding ? axis_taps_before(axis, output, axis->input + axis->pad_after)
                                           : on_input);
}

static void pool_strip(const Pooling *pooling, const Strip *strip, Range channels, float *output) {
    const Plane *plane = &pooling->plane;
    Range rows = axis_taps(&plane->y, strip->y);
    const float *first_row = plane_row(plane, pooling->input, strip, rows.begin);
    Patch patch = {
        .rows = first_row ? rows.end - rows.begin : 0,
        .row_step = MIN(plane->y.dilation, plane->y.input) * plane->x.input * plane->channels,
        .ring_floats = plane->ring_rows * plane->x.input * plane->channels,
        .column_step = MIN(plane->x.dilation, plane->x.input) * plane->channels,
    };
    if (first_row && plane->ring_rows > 0)
        patch.rows_to_wrap = divide_up(patch.ring_floats - (first_row - pooling->input), patch.row_step);
    float counted_rows = counted_taps(pooling, &plane->y, strip->y, patch.rows);
    for (int64_t i = 0; i < strip->count; i++, output += plane->channels) {
        int64_t x = strip->x + i;
        Range columns = axis_taps(&plane->x, x);
        patch.columns = columns.end - columns.begin;
        if (patch.rows == 0 || patch.columns == 0) {
            for (int64_t channel = channels.begin; channel < channels.end; channel++)
                output[channel] = pooling->is_max ? -FLT_MAX : 0;
            continue;
        }
        patch.first = first_row + axis_position(&plane->x, x, columns.begin) * plane->channels;
        if (pooling->is_max) {
            pool_patch(true, patch, channels, output);
        } else {
            patch.scale = 1 / (counted_rows * counted_taps(pooling, &plane->x, x, patch.columns));
            pool_patch(false, patch, channels, output);
        }
    }
}

static void pool(const Pooling *pooling, Range pixels, Range channels, float *output) {
    const Plane *plane = &pooling->plane;
    for (Strip strip = strip_first(plane, pixels); strip.count > 0; strip_advance(&strip, plane, pixels))
        pool_strip(pooling, &strip, channels, output + (strip.pixel - pixels.begin) * plane->channels);
}

const PoolingKernels ISA_NAME(pooling_kernels) = {pool};
