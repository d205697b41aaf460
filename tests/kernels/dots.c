// The product with few columns.
#include <stdio.h>

#include "kernels/harness.h"

typedef struct Trial {
    const Kernels *kernels;
    Dots dots;
} Trial;

static Dots random_dots(Harness *harness, int64_t rows, int64_t segments, int64_t length, int64_t columns) {
    enum { STEPS = 20 };
    int64_t padded = round_up(length, harness->kernels->lanes);
    float *weights = harness_floats(harness, columns * segments * padded);
    for (int64_t i = 0; i < columns * segments; i++)
        memset(weights + i * padded + length, 0, (padded - length) * sizeof(float));
    const float *input = harness_floats(harness, length + STEPS);
    const float **starts = harness_bytes(harness, rows * segments * sizeof(float *));
    for (int64_t i = 0; i < rows * segments; i++)
        starts[i] = input + harness_between(harness, 0, STEPS);
    return (Dots){starts, rows, segments, length, weights, columns, harness_floats(harness, rows * columns)};
}

void check_dots(Harness *harness) {
    for (int trial = 0; trial < 100; trial++) {
        int64_t rows = harness_between(harness, 1, 20);
        int64_t length = harness_between(harness, 1, 40);
        int64_t padded = round_up(length, harness->kernels->lanes);
        Dots dots = random_dots(harness, rows, 1 + trial % 3, length, 1 + trial % 7);
        dots.epilogue = harness_epilogue(harness, rows, dots.columns);
        harness->kernels->dots->multiply(&dots);
        for (int64_t i = 0; i < rows * dots.columns; i++) {
            int64_t row = i / dots.columns;
            int64_t column = i % dots.columns;
            double sum = 0;
            for (int64_t k = 0; k < dots.segments * length; k++)
                sum += (double)dots.starts[k / length * rows + row][k % length] *
                       dots.weights[(column * dots.segments + k / length) * padded + k % length];
            harness_compare("dots", i, dots.output[i], reference_epilogue(&dots.epilogue, sum, row, column),
                            1e-5, 1e-6);
        }
        arena_reset(harness->arena);
    }
}

static void run(void *context) {
    const Trial *trial = context;
    trial->kernels->dots->multiply(&trial->dots);
}

void time_dots(Harness *harness) {
    enum { ROWS = 144, SEGMENTS = 9, LENGTH = 64 };
    for (int columns = 1; columns <= DOT_TILE_COLUMNS; columns++) {
        Trial trial = {harness->kernels, random_dots(harness, ROWS, SEGMENTS, LENGTH, columns)};
        char label[80];
        snprintf(label, sizeof label, "dots %d x %d x %d", ROWS, SEGMENTS * LENGTH, columns);
        harness_time(harness, label, 2.0 * ROWS * SEGMENTS * LENGTH * columns, "FLOP", run, &trial);
    }
}
