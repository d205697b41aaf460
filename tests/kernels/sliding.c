// The kernels whose windows slide over a plane: depthwise convolution and the pools.
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "kernels/harness.h"

static WindowAxis complete_axis(WindowAxis axis) {
    int64_t span = (axis.kernel - 1) * axis.dilation + 1;
    axis.input = MAX(axis.input, span - axis.pad_before - axis.pad_after);
    axis.output = (axis.input + axis.pad_before + axis.pad_after - span) / axis.stride + 1;
    return axis;
}

static WindowAxis random_axis(Harness *harness, int64_t longest) {
    bool is_usual = harness_between(harness, 0, 2) > 0;
    WindowAxis axis = {.input = harness_between(harness, 1, longest)};
    axis.kernel =
        is_usual ? 2 * harness_between(harness, 1, 3) + 1 : harness_between(harness, 1, longest > 4 ? 10 : 4);
    axis.stride = harness_between(harness, 1, is_usual ? 2 : 3);
    axis.dilation = harness_between(harness, 1, is_usual ? 1 : 3);
    axis.pad_before = harness_between(harness, 0, 4);
    axis.pad_after = harness_between(harness, 0, 4);
    return complete_axis(axis);
}

static Plane random_plane(Harness *harness) {
    Plane plane = {.y = random_axis(harness, 4)};
    plane.x = random_axis(harness, 40);
    plane.images = harness_between(harness, 1, 2);
    plane.channels = harness_between(harness, 1, 5 * harness->kernels->lanes + 1);
    return plane;
}

static Plane square_plane(int side, int channels, int kernel, int stride) {
    WindowAxis axis = complete_axis((WindowAxis){side, 0, kernel, stride, 1, kernel / 2, kernel / 2});
    return (Plane){axis, axis, 1, channels};
}

static float *random_input(Harness *harness, const Plane *plane) {
    return harness_floats(harness, plane->images * plane->y.input * plane->x.input * plane->channels);
}

int64_t reference_tapped_index(const Plane *plane, int64_t element, int64_t tap) {
    const WindowAxis *y = &plane->y;
    const WindowAxis *x = &plane->x;
    int64_t pixel = element / plane->channels;
    int64_t image = pixel / x->output / y->output;
    int64_t row = pixel / x->output % y->output * y->stride + tap / x->kernel * y->dilation - y->pad_before;
    int64_t column = pixel % x->output * x->stride + tap % x->kernel * x->dilation - x->pad_before;
    if (row < 0 || row >= y->input || column < 0 || column >= x->input)
        return -1;
    return ((image * y->input + row) * x->input + column) * plane->channels + element % plane->channels;
}

// ---- Depthwise convolution ----

static Depthwise random_depthwise(Harness *harness, Plane plane, int64_t group, const float **out_weights) {
    int64_t taps = plane.y.kernel * plane.x.kernel;
    float *packed = harness_floats(harness, group * taps * round_up(plane.channels, harness->kernels->lanes));
    *out_weights = harness_floats(harness, group * taps * plane.channels);
    harness->kernels->depthwise->pack(*out_weights, plane.channels, group, taps, packed);
    Depthwise depthwise = {plane, group, random_input(harness, &plane), .weights = packed};
    depthwise.zeros = ARENA_ARRAY(harness->arena, float, plane.channels);
    depthwise.output = harness_floats(harness, plane_pixels(&plane) * plane.channels);
    depthwise.table = harness_bytes(harness, depthwise_table_size(&plane) * sizeof(float *));
    return depthwise;
}

static double reference_depthwise(const Depthwise *depthwise, const float *weights, int64_t element) {
    const Plane *plane = &depthwise->plane;
    int64_t taps = plane->y.kernel * plane->x.kernel;
    int64_t group = depthwise->group;
    int64_t filter = element % plane->channels;
    double sum = 0;
    for (int64_t i = 0; i < group * taps; i++) {
        int64_t index = reference_tapped_index(plane, element - filter % group + i / taps, i % taps);
        sum += index < 0 ? 0 : (double)depthwise->input[index] * weights[filter * group * taps + i];
    }
    return reference_epilogue(&depthwise->epilogue, sum, element / plane->channels, filter);
}

static void check_channel_kernels(Harness *harness) {
    int64_t channels = harness_between(harness, 1, 40);
    int64_t times = harness_between(harness, 2, 20);
    const float *from = harness_floats(harness, 3 * channels);
    const float *factors = harness_floats(harness, channels);
    float *scaled = harness_floats(harness, 3 * channels);
    float *repeated = harness_floats(harness, channels * times);
    harness->kernels->depthwise->scale(from, factors, scaled, 3, channels);
    harness->kernels->depthwise->repeat(from, repeated, channels, times);
    for (int64_t i = 0; i < 3 * channels; i++)
        harness_compare("scale", i, scaled[i], from[i] * factors[i % channels], 0, 0);
    for (int64_t i = 0; i < channels * times; i++)
        harness_compare("repeat", i, repeated[i], from[i / times], 0, 0);
}

void check_depthwise(Harness *harness) {
    for (int trial = 0; trial < 150; trial++) {
        const float *weights = NULL;
        int64_t group = trial % 4 > 0 ? 1 : MIN(2 << trial / 4 % 4, harness->kernels->lanes);
        Plane plane = random_plane(harness);
        plane.channels = round_up(plane.channels, group);
        Depthwise depthwise = random_depthwise(harness, plane, group, &weights);
        int64_t pixels = plane_pixels(&plane);
        int64_t cut = harness_between(harness, 0, pixels - 1);
        depthwise.epilogue = harness_epilogue(harness, pixels, plane.channels);
        Depthwise rest = depthwise;
        rest.output += cut * plane.channels;
        rest.epilogue = epilogue_at(&depthwise.epilogue, cut, 0);
        harness->kernels->depthwise->convolve(&rest, (Range){cut, pixels});
        harness->kernels->depthwise->convolve(&depthwise, (Range){0, cut});
        for (int64_t i = 0; i < pixels * plane.channels; i++)
            harness_compare("depthwise", i, depthwise.output[i], reference_depthwise(&depthwise, weights, i),
                            3e-6 * (double)group, 1e-6);
        check_channel_kernels(harness);
        arena_reset(harness->arena);
    }
}

typedef struct Timed {
    const Kernels *kernels;
    Depthwise depthwise;
    Pooling pooling;
    float *pooled;
} Timed;

static void run_depthwise(void *context) {
    const Timed *timed = context;
    timed->kernels->depthwise->convolve(&timed->depthwise, (Range){0, plane_pixels(&timed->depthwise.plane)});
}

static void time_plane(Harness *harness, const char *name, const Plane *plane, void (*run)(void *),
                       Timed *timed) {
    char label[80];
    snprintf(label, sizeof label, "%s %dx%d by %d, on %dx%dx%d", name, (int)plane->y.kernel,
             (int)plane->x.kernel, (int)plane->x.stride, (int)plane->y.input, (int)plane->x.input,
             (int)plane->channels);
    int64_t taps = plane_pixels(plane) * plane->channels * plane->y.kernel * plane->x.kernel;
    harness_time(harness, label, (double)taps, "tap", run, timed);
    arena_reset(harness->arena);
}

void time_depthwise(Harness *harness) {
    static const int sizes[][4] = {{112, 32, 3, 1}, {112, 96, 3, 2}, {56, 144, 3, 1},
                                   {14, 384, 3, 1}, {7, 960, 3, 1},  {28, 240, 5, 1},
                                   {56, 144, 5, 2}, {28, 192, 7, 1}, {28, 192, 9, 1}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const float *weights = NULL;
        Plane plane = square_plane(sizes[i][0], sizes[i][1], sizes[i][2], sizes[i][3]);
        Timed timed = {harness->kernels, random_depthwise(harness, plane, 1, &weights)};
        timed.depthwise.epilogue.activation = (Activation){ACTIVATION_CLAMP, 0, 6};
        time_plane(harness, "depthwise", &plane, run_depthwise, &timed);
    }
}

// ---- Pools ----

static double reference_pool(const Pooling *pooling, int64_t element) {
    int64_t taps = pooling->plane.y.kernel * pooling->plane.x.kernel;
    int64_t count = 0;
    double sum = 0;
    double largest = NAN;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t index = reference_tapped_index(&pooling->plane, element, tap);
        if (index < 0)
            continue;
        count++;
        sum += pooling->input[index];
        largest = fmax(largest, pooling->input[index]);
    }
    if (pooling->is_max)
        return count > 0 ? largest : -FLT_MAX;
    return sum / (double)(pooling->counts_padding ? taps : MAX(count, 1));
}

void check_pooling(Harness *harness) {
    for (int trial = 0; trial < 90; trial++) {
        Plane plane = random_plane(harness);
        int64_t pixels = plane_pixels(&plane);
        float *input = random_input(harness, &plane);
        input[0] = NAN;
        Pooling pooling = {plane, trial % 3 == 0, trial % 3 == 1, input};
        float *output = harness_floats(harness, pixels * plane.channels);
        int64_t cut = harness_between(harness, 0, plane.channels);
        harness->kernels->pooling->pool(&pooling, (Range){0, pixels}, (Range){cut, plane.channels}, output);
        harness->kernels->pooling->pool(&pooling, (Range){0, pixels}, (Range){0, cut}, output);
        for (int64_t i = 0; i < pixels * plane.channels; i++)
            harness_compare("pool", i, output[i], reference_pool(&pooling, i), pooling.is_max ? 0 : 3e-7, 0);
        arena_reset(harness->arena);
    }
}

static void run_pooling(void *context) {
    const Timed *timed = context;
    const Plane *plane = &timed->pooling.plane;
    timed->kernels->pooling->pool(&timed->pooling, (Range){0, plane_pixels(plane)},
                                  (Range){0, plane->channels}, timed->pooled);
}

void time_pooling(Harness *harness) {
    for (int is_max = 0; is_max <= 1; is_max++) {
        Plane plane = square_plane(112, 64, 3, 2);
        Timed timed = {harness->kernels, .pooling = {plane, is_max, false, random_input(harness, &plane)}};
        timed.pooled = harness_floats(harness, plane_pixels(&plane) * plane.channels);
        time_plane(harness, is_max ? "max pool" : "average pool", &plane, run_pooling, &timed);
    }
}
