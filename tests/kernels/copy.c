#include <stdio.h>

#include "kernels/harness.h"

static int64_t random_size(Harness *harness) {
    static const int64_t limits[] = {4, 4, 20, 70, 70, 600};
    return harness_between(harness, 1, limits[harness_between(harness, 0, COUNT_OF(limits) - 1)]);
}

static void check_one_copy(Harness *harness, bool transposes, int64_t padding) {
    WordCopy copy = {.rows = random_size(harness), .columns = random_size(harness)};
    int64_t to_rows = transposes ? copy.columns : copy.rows;
    int64_t to_columns = transposes ? copy.rows : copy.columns;
    copy.from_stride = copy.columns + harness_between(harness, 0, padding);
    copy.to_stride = to_columns + harness_between(harness, 0, padding);
    int64_t to_count = (to_rows - 1) * copy.to_stride + to_columns;
    const float *from = harness_floats(harness, (copy.rows - 1) * copy.from_stride + copy.columns);
    float *to = harness_floats(harness, to_count);
    float *expected = arena_copy(harness->arena, to, to_count * sizeof(float));
    for (int64_t row = 0; row < copy.rows; row++) {
        for (int64_t column = 0; column < copy.columns; column++) {
            int64_t at = transposes ? column * copy.to_stride + row : row * copy.to_stride + column;
            expected[at] = from[row * copy.from_stride + column];
        }
    }
    copy.from = from;
    copy.to = to;
    (transposes ? harness->kernels->copy->transpose : harness->kernels->copy->rows)(&copy);
    assert_memory_equal(to, expected, to_count * sizeof(float));
}

static void check_one_fill(Harness *harness) {
    WordCopy copy = {.from_stride = harness_between(harness, 0, 2),
                     .rows = random_size(harness),
                     .columns = random_size(harness)};
    copy.to_stride = copy.columns + harness_between(harness, 0, 2);
    int64_t to_count = (copy.rows - 1) * copy.to_stride + copy.columns;
    const float *from = harness_floats(harness, (copy.rows - 1) * copy.from_stride + 1);
    float *to = harness_floats(harness, to_count);
    float *expected = arena_copy(harness->arena, to, to_count * sizeof(float));
    for (int64_t at = 0; at < to_count; at++) {
        if (at % copy.to_stride < copy.columns)
            expected[at] = from[at / copy.to_stride * copy.from_stride];
    }
    copy.from = from;
    copy.to = to;
    harness->kernels->copy->fill(&copy);
    assert_memory_equal(to, expected, to_count * sizeof(float));
}

void check_copy(Harness *harness) {
    for (int trial = 0; trial < 100; trial++, arena_reset(harness->arena))
        check_one_fill(harness);
    for (int trial = 0; trial < 400; trial++, arena_reset(harness->arena))
        check_one_copy(harness, trial % 3 != 0, trial & 2);
}

typedef struct Timed {
    const CopyKernels *kernels;
    WordCopy copy;
} Timed;

static void run_timed(void *context) {
    const Timed *timed = context;
    timed->kernels->transpose(&timed->copy);
}

void time_copy(Harness *harness) {
    static const int64_t sizes[][2] = {{3, 16000}, {16000, 3}, {6, 8000}, {200, 240}, {1024, 1024}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        int64_t rows = sizes[i][0];
        int64_t columns = sizes[i][1];
        Timed timed = {harness->kernels->copy,
                       {harness_floats(harness, rows * columns), columns,
                        harness_floats(harness, rows * columns), rows, rows, columns}};
        char label[64];
        snprintf(label, sizeof label, "transpose %lld x %lld", (long long)rows, (long long)columns);
        harness_time(harness, label, (double)(rows * columns), "element", run_timed, &timed);
    }
}
