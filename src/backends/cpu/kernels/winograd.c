#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/simd.h"

enum { MOST = WINOGRAD_MOST_POINTS };

#define NEAR WINOGRAD_NEAR
#define FAR WINOGRAD_FAR

extern const ActivationKernels ISA_NAME(activation_kernels);

// ---- One axis, in place ----

INLINE Vector add_multiple(Vector sum, float factor, Vector x) {
    return vector_fma(x, vector_splat(factor), sum);
}

// Each point's row holds the coefficients of the polynomial whose roots are the other points.
INLINE void evaluate_line(int points, Vector line[MOST]) {
    if (points == 4) {
        Vector second = line[1];
        line[0] -= line[2];
        line[3] -= second;
        line[1] = line[2] + second;
        line[2] -= second;
    } else if (points == 6) {
        Vector near_even = add_multiple(line[4], -FAR * FAR, line[2]);
        Vector near_odd = add_multiple(line[3], -FAR * FAR, line[1]);
        Vector far_even = add_multiple(line[4], -NEAR * NEAR, line[2]);
        Vector far_odd = add_multiple(line[3], -NEAR * NEAR, line[1]);
        line[0] = add_multiple(near_even, -NEAR * NEAR, add_multiple(line[2], -FAR * FAR, line[0]));
        line[5] = add_multiple(add_multiple(line[5], -FAR * FAR, line[3]), -NEAR * NEAR, near_odd);
        line[1] = add_multiple(near_even, NEAR, near_odd);
        line[2] = add_multiple(near_even, -NEAR, near_odd);
        line[3] = add_multiple(far_even, FAR, far_odd);
        line[4] = add_multiple(far_even, -FAR, far_odd);
    }
}

// Output k weighs each point by its kth power. Infinity counts only in the last.
INLINE void interpolate_line(WinogradAxis form, Vector line[MOST]) {
    if (form.points == 4) {
        line[0] += line[1] + line[2];
        line[1] = line[1] - line[2] + line[3];
    } else if (form.points == 6) {
        Vector near_even = line[1] + line[2];
        Vector near_odd = line[1] - line[2];
        Vector far_even = line[3] + line[4];
        Vector far_odd = line[3] - line[4];
        line[0] += near_even + far_even;
        line[1] = add_multiple(near_odd * NEAR, FAR, far_odd);
        line[2] = add_multiple(near_even * (NEAR * NEAR), FAR * FAR, far_even);
        line[3] = add_multiple(near_odd * (NEAR * NEAR * NEAR), FAR * FAR * FAR, far_odd);
        line[winograd_outputs(form) - 1] += line[5];
    }
}

// ---- Walking the tiles ----

// A tile's first output along one axis.
typedef struct Cursor {
    int64_t tile;
    int64_t tiles;
    int64_t phase;
    int64_t position;
} Cursor;

typedef struct Walk {
    int64_t image;
    Cursor y;
    Cursor x;
} Walk;

// Takes this axis's share of a tile's number, and leaves the rest.
static Cursor cursor_at(WinogradAxis form, const WindowAxis *axis, int64_t *number) {
    int64_t phases = MIN(axis->dilation, axis->output);
    int64_t tiles = winograd_tiles(form, axis);
    int64_t tile = *number % tiles;
    *number /= tiles;
    int64_t phase = tile % phases;
    return (Cursor){tile, tiles, phase, tile / phases * winograd_outputs(form) * axis->dilation + phase};
}

// Whether it has wrapped around.
static bool cursor_advance(Cursor *cursor, WinogradAxis form, const WindowAxis *axis) {
    if (++cursor->tile == cursor->tiles) {
        *cursor = (Cursor){.tiles = cursor->tiles};
        return true;
    }
    cursor->position++;
    if (++cursor->phase == axis->dilation) {
        cursor->phase = 0;
        cursor->position += (winograd_outputs(form) - 1) * axis->dilation;
    }
    return false;
}

static Walk walk_from(WinogradAxis y, WinogradAxis x, const Plane *plane, int64_t tile) {
    Walk walk = {.x = cursor_at(x, &plane->x, &tile)};
    walk.y = cursor_at(y, &plane->y, &tile);
    walk.image = tile;
    return walk;
}

static void walk_advance(Walk *walk, WinogradAxis y, WinogradAxis x, const Plane *plane) {
    if (cursor_advance(&walk->x, x, &plane->x) && cursor_advance(&walk->y, y, &plane->y))
        walk->image++;
}

// ---- Evaluating the input ----

INLINE void list_pixels(WinogradAxis y, WinogradAxis x, const WinogradImages *images, const Walk *walk,
                        const float *pixels[MOST][MOST]) {
    const Plane *plane = &images->plane;
    for (int i = 0; i < y.points; i++) {
        int64_t row = axis_position(&plane->y, walk->y.position, i);
        for (int j = 0; j < x.points; j++) {
            int64_t column = axis_position(&plane->x, walk->x.position, j);
            pixels[i][j] = images->zeros;
            if (axis_holds(&plane->y, row) && axis_holds(&plane->x, column))
                pixels[i][j] =
                    images->input +
                    ((walk->image * plane->y.input + row) * plane->x.input + column) * plane->channels;
        }
    }
}

INLINE void evaluate_vector(WinogradAxis y, WinogradAxis x, const float *pixels[MOST][MOST], int64_t channel,
                            int64_t lanes, float *to, int64_t point_stride) {
    Vector columns[MOST][MOST];
    UNROLL
    for (int j = 0; j < x.points; j++) {
        UNROLL
        for (int i = 0; i < y.points; i++)
            columns[j][i] = vector_load_up_to(pixels[i][j] + channel, lanes);
        evaluate_line(y.points, columns[j]);
    }
    UNROLL
    for (int i = 0; i < y.points; i++) {
        Vector row[MOST];
        UNROLL
        for (int j = 0; j < x.points; j++)
            row[j] = columns[j][i];
        evaluate_line(x.points, row);
        UNROLL
        for (int j = 0; j < x.points; j++, to += point_stride)
            vector_store(to, row[j]);
    }
}

INLINE void evaluate(WinogradAxis y, WinogradAxis x, const WinogradImages *images, Range tiles, Spectrum to) {
    int64_t channels = images->plane.channels;
    Walk walk = walk_from(y, x, &images->plane, tiles.begin);
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++, to.data += to.tile_stride) {
        const float *pixels[MOST][MOST];
        list_pixels(y, x, images, &walk, pixels);
        int64_t channel = 0;
        for (; channel + LANES <= channels; channel += LANES)
            evaluate_vector(y, x, pixels, channel, LANES, to.data + channel, to.point_stride);
        if (channel < channels)
            evaluate_vector(y, x, pixels, channel, (channels - channel) % LANES, to.data + channel,
                            to.point_stride);
        walk_advance(&walk, y, x, &images->plane);
    }
}

// ---- Interpolating the output ----

// The part of a tile that lies on the output. Steps count pixels.
typedef struct Target {
    float *output;
    int64_t stride;
    Epilogue epilogue;
    int rows;
    int columns;
    int64_t row_step;
    int64_t column_step;
} Target;

INLINE int outputs_left(WinogradAxis form, const WindowAxis *axis, const Cursor *cursor) {
    int count = winograd_outputs(form);
    while (count > 0 && cursor->position + (count - 1) * axis->dilation >= axis->output)
        count--;
    return count;
}

INLINE void store_row(WinogradAxis x, const Target *target, const Vector *row, int64_t pixel, int64_t filter,
                      int64_t lanes) {
    const Epilogue *epilogue = &target->epilogue;
    Vector bias = epilogue->bias ? vector_load_up_to(epilogue->bias + filter, lanes) : vector_zero();
    UNROLL
    for (int j = 0; j < winograd_outputs(x); j++, pixel += target->column_step) {
        if (j == target->columns)
            break;
        Vector sum = row[j] + bias;
        if (epilogue->residual && !epilogue->residual_is_last)
            sum += vector_load_up_to(epilogue->residual + pixel * epilogue->residual_stride + filter, lanes);
        if (epilogue_clamps(epilogue))
            sum = vector_clamp(sum, epilogue->activation.alpha, epilogue->activation.beta);
        vector_store_up_to(target->output + pixel * target->stride + filter, sum, lanes);
    }
}

INLINE void interpolate_vector(WinogradAxis y, WinogradAxis x, const Target *target, int64_t filter,
                               int64_t lanes, Spectrum from) {
    Vector columns[MOST][MOST];
    UNROLL
    for (int j = 0; j < x.points; j++) {
        UNROLL
        for (int i = 0; i < y.points; i++)
            columns[j][i] = vector_load(from.data + (i * x.points + j) * from.point_stride + filter);
        interpolate_line(y, columns[j]);
    }
    UNROLL
    for (int i = 0; i < winograd_outputs(y); i++) {
        if (i == target->rows)
            break;
        Vector row[MOST];
        UNROLL
        for (int j = 0; j < x.points; j++)
            row[j] = columns[j][i];
        interpolate_line(x, row);
        store_row(x, target, row, i * target->row_step, filter, lanes);
    }
}

static void finish_tile(Target target, int64_t filters) {
    for (int i = 0; i < target.rows; i++) {
        Epilogue epilogue = epilogue_at(&target.epilogue, i * target.row_step, 0);
        epilogue.residual_stride *= target.column_step;
        ISA_NAME(activation_kernels)
            .finish(&epilogue, target.output + i * target.row_step * target.stride,
                    target.column_step * target.stride, target.columns, filters);
    }
}

INLINE void interpolate(WinogradAxis y, WinogradAxis x, const WinogradImages *images, Range tiles,
                        Range filters, Spectrum from) {
    const Plane *plane = &images->plane;
    int64_t count = filters.end - filters.begin;
    Walk walk = walk_from(y, x, plane, tiles.begin);
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++, from.data += from.tile_stride) {
        int64_t pixel = (walk.image * plane->y.output + walk.y.position) * plane->x.output + walk.x.position;
        Target target = {
            .stride = images->filters,
            .rows = outputs_left(y, &plane->y, &walk.y),
            .columns = outputs_left(x, &plane->x, &walk.x),
            .row_step = MIN(plane->y.dilation, plane->y.output) * plane->x.output,
            .column_step = MIN(plane->x.dilation, plane->x.output),
        };
        walk_advance(&walk, y, x, plane);
        if (target.rows == 0 || target.columns == 0)
            continue;
        target.output = images->output + pixel * images->filters + filters.begin;
        target.epilogue = epilogue_at(&images->epilogue, pixel, filters.begin);
        int64_t filter = 0;
        for (; filter + LANES <= count; filter += LANES)
            interpolate_vector(y, x, &target, filter, LANES, from);
        if (filter < count)
            interpolate_vector(y, x, &target, filter, (count - filter) % LANES, from);
        if (epilogue_needs_finish(&target.epilogue))
            finish_tile(target, count);
    }
}

#define DEFINE_FORM(a, b, c, d)                                                                    \
    static void evaluate_##a##b##c##d(const WinogradImages *images, Range tiles, Spectrum to) {    \
        evaluate((WinogradAxis){a, b}, (WinogradAxis){c, d}, images, tiles, to);                   \
    }                                                                                              \
    static void interpolate_##a##b##c##d(const WinogradImages *images, Range tiles, Range filters, \
                                         Spectrum from) {                                          \
        interpolate((WinogradAxis){a, b}, (WinogradAxis){c, d}, images, tiles, filters, from);     \
    }
#define LIST_FORM(a, b, c, d) {{a, b}, {c, d}, evaluate_##a##b##c##d, interpolate_##a##b##c##d},

WINOGRAD_FORMS(DEFINE_FORM)

static const WinogradForm forms[] = {WINOGRAD_FORMS(LIST_FORM)};

const WinogradKernels ISA_NAME(winograd_kernels) = {forms, COUNT_OF(forms)};
