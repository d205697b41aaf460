// Winograd's convolution in each of its forms, against the direct sums.
#include "backends/cpu/winograd.h"

#include <stdio.h>

#include "kernels/harness.h"

typedef struct Trial {
    const float *filters; // as a model holds them
    WinogradWeights weights;
    WinogradImages images;
    WinogradSplit split;
    float *scratch;
} Trial;

static WindowAxis axis_of(int64_t output, int64_t taps, int64_t dilation, int64_t pad_before,
                          int64_t pad_after) {
    int64_t reach = (taps - 1) * dilation - pad_before - pad_after;
    output = MAX(output, 1 - reach);
    return (WindowAxis){output + reach, output, taps, 1, dilation, pad_before, pad_after};
}

static WindowAxis random_axis(Harness *harness, int64_t taps) {
    int64_t output = harness_between(harness, 1, 11);
    int64_t dilation = harness_between(harness, 0, 1) ? 1 : harness_between(harness, 2, 3);
    int64_t pad_before = harness_between(harness, 0, 3);
    return axis_of(output, taps, dilation, pad_before, harness_between(harness, 0, 3));
}

static Trial prepare(Harness *harness, const WinogradForm *form, Plane plane, int64_t filters, int threads) {
    Trial trial = {harness_floats(harness, filters * plane.channels * form->y.taps * form->x.taps)};
    trial.weights = winograd_describe(harness->kernels, NULL, form, plane.channels, filters);
    float *packed = arena_buffer(harness->arena, winograd_packed_bytes(&trial.weights));
    winograd_pack(&trial.weights, trial.filters, packed, harness->arena);
    trial.weights.first.data = packed;
    trial.images = (WinogradImages){plane, .filters = filters};
    trial.images.input =
        harness_floats(harness, plane.images * plane.y.input * plane.x.input * plane.channels);
    trial.images.zeros = ARENA_ARRAY(harness->arena, float, plane.channels);
    trial.images.output = harness_floats(harness, plane_pixels(&plane) * filters);
    trial.split = winograd_split(&trial.weights, &plane, threads);
    trial.scratch = harness_bytes(harness, trial.split.scratch_floats * sizeof(float));
    return trial;
}

static void run(void *context) {
    const Trial *trial = context;
    for (int64_t task = 0; task < trial->split.tasks; task++)
        winograd_convolve(&trial->weights, &trial->images, &trial->split, task, trial->scratch);
}

static double direct_sum(const Trial *trial, int64_t pixel, int64_t filter) {
    const Plane *plane = &trial->images.plane;
    int64_t taps = plane->y.kernel * plane->x.kernel;
    double sum = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t first = reference_tapped_index(plane, pixel * plane->channels, tap);
        for (int64_t channel = 0; first >= 0 && channel < plane->channels; channel++)
            sum += (double)trial->images.input[first + channel] *
                   trial->filters[(filter * plane->channels + channel) * taps + tap];
    }
    return sum;
}

void check_winograd(Harness *harness) {
    const WinogradKernels *kernels = harness->kernels->winograd;
    for (int round = 0; round < 8 * kernels->form_count; round++) {
        const WinogradForm *form = &kernels->forms[round % kernels->form_count];
        Plane plane = {.y = random_axis(harness, form->y.taps)};
        plane.x = random_axis(harness, form->x.taps);
        plane.images = harness_between(harness, 1, 2);
        plane.channels = harness_between(harness, 1, 35);
        int64_t filters = harness_between(harness, 1, 2 * harness->kernels->gemm->panel_columns + 3);
        Trial trial = prepare(harness, form, plane, filters, 1 + round % 4);
        trial.images.epilogue = harness_epilogue(harness, plane_pixels(&plane), filters);
        run(&trial);
        for (int64_t i = 0; i < plane_pixels(&plane) * filters; i++) {
            double sum = direct_sum(&trial, i / filters, i % filters);
            double expected = reference_epilogue(&trial.images.epilogue, sum, i / filters, i % filters);
            harness_compare("winograd", i, trial.images.output[i], expected, 1e-4, 1e-6);
        }
        arena_reset(harness->arena);
    }
}

// The rate is that of the direct sums that it stands for.
void time_winograd(Harness *harness) {
    static const int sizes[][2] = {{112, 32}, {56, 64}, {28, 128}, {14, 256}, {7, 512}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        WindowAxis axis = axis_of(sizes[i][0], 3, 1, 1, 1);
        Plane plane = {axis, axis, 1, sizes[i][1]};
        const WinogradForm *form = winograd_choose(harness->kernels, NULL, &plane, plane.channels);
        if (!form)
            continue;
        Trial trial = prepare(harness, form, plane, plane.channels, 1);
        char label[80];
        snprintf(label, sizeof label, "winograd, %dx%d points, on %dx%dx%d", form->y.points, form->x.points,
                 sizes[i][0], sizes[i][0], sizes[i][1]);
        double flops = 18.0 * (double)(plane_pixels(&plane) * plane.channels * plane.channels);
        harness_time(harness, label, flops, "FLOP", run, &trial);
        arena_reset(harness->arena);
    }
}
