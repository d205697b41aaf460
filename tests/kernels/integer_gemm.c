// The product of 8-bit matrices, and the rescaling of its sums.
#include "backends/cpu/integer_gemm.h"

#include <math.h>
#include <stdio.h>

#include "kernels/harness.h"

static int32_t *random_words(Harness *harness, int64_t count, int64_t low, int64_t high) {
    int32_t *words = harness_bytes(harness, count * sizeof(int32_t));
    for (int64_t i = 0; i < count; i++)
        words[i] = (int32_t)harness_between(harness, low, high);
    return words;
}

// Scales are powers of two and shifts are quarters, so that floats are exact and every answer is certain.
Rescale harness_rescale(Harness *harness, int64_t columns, int64_t depth) {
    int exponent = 7 + (int)log2((double)depth) / 2;
    float *scales = harness_floats(harness, columns);
    float *shifts = harness_floats(harness, columns);
    for (int64_t i = 0; i < columns; i++) {
        scales[i] = ldexpf(1, -exponent - (int)harness_between(harness, 0, 2));
        shifts[i] = (float)harness_between(harness, -8, 8) / 4;
    }
    int32_t zero_point = (int32_t)harness_between(harness, -128, 255);
    float low = (float)((zero_point < 0 ? -128 : 0) - zero_point);
    Rescale rescale = {scales, harness_between(harness, 0, 1) ? shifts : NULL,
                       .rounder = {low, low + (float)harness_between(harness, 200, 255), zero_point}};
    int64_t method = harness_between(harness, 0, 2);
    rescale.gives_floats = method == 0;
    if (method == 1) {
        rescale.multipliers = random_words(harness, columns, 1 << 30, INT32_MAX);
        rescale.exponents = random_words(harness, columns, exponent - 2, exponent + 1);
    }
    return rescale;
}

void harness_compare_rescaled(const Rescale *rescale, int64_t sum, int64_t column, const void *output,
                              int64_t index) {
    const Rounder *rounder = &rescale->rounder;
    double real = (double)sum * rescale->scales[column] + (rescale->shifts ? rescale->shifts[column] : 0);
    if (rescale->multipliers)
        real = round(ldexp((double)((sum * rescale->multipliers[column] + (1 << 30)) >> 31),
                           -rescale->exponents[column]));
    real = CLAMP(real, rounder->low, rounder->high);
    if (rescale->gives_floats)
        harness_compare("rescaled", index, ((const float *)output)[index], real, 0, 0);
    else
        harness_compare("requantized", index, ((const uint8_t *)output)[index],
                        (uint8_t)((int)nearbyint(real) + rounder->zero_point), 0, 0);
}

typedef struct Trial {
    IntegerSource source;
    const int32_t *zero_points;
    IntegerGemm gemm;
    void *scratch;
} Trial;

static Trial random_trial(Harness *harness, int64_t rows, int64_t depth, int64_t columns, bool is_symmetric) {
    const Kernels *kernels = harness->kernels;
    bool is_signed = harness_between(harness, 0, 1);
    bool is_transposed = harness_between(harness, 0, 1);
    int middle = is_signed ? 0 : 128;
    Trial trial = {{harness_random_bytes(harness, depth * columns), is_signed, depth, columns,
                    is_transposed ? 1 : columns, is_transposed ? depth : 1, depth % 3 == 0 ? 3 : 0},
                   is_symmetric ? random_words(harness, columns, middle, middle)
                                : random_words(harness, columns, middle - 128, middle + 127),
                   .scratch = harness_bytes(harness, integer_gemm_scratch_bytes(kernels, depth))};
    // The largest weights show any sum that saturates.
    if (depth % 2 == 0)
        memset((void *)trial.source.data, is_signed ? INT8_MAX : UINT8_MAX, depth * (columns / 2));
    void *packed = harness_bytes(harness, integer_gemm_packed_bytes(kernels, depth, columns));
    Rescale rescale = harness_rescale(harness, columns, depth);
    trial.gemm = (IntegerGemm){
        kernels,
        harness_random_bytes(harness, rows * depth),
        depth,
        rows,
        {harness_between(harness, 0, 1) ? 0x80 : 0, (int32_t)harness_between(harness, 0, 255)},
        integer_gemm_pack(kernels, &trial.source, trial.zero_points, 1, packed),
        harness_between(harness, 0, 1) ? random_words(harness, columns, -9999, 9999) : NULL,
        rescale,
        .output = harness_bytes(harness, rows * columns * (rescale.gives_floats ? sizeof(float) : 1)),
        .output_stride = columns};
    return trial;
}

// Like activations: within so many steps of the zero point, but for one byte in `rarity`.
static void gather_about_zero(Harness *harness, IntegerGemm *gemm, int reach, int rarity) {
    uint8_t *left = (uint8_t *)gemm->left;
    Coding coding = gemm->left_coding;
    for (int64_t i = 0; i < gemm->rows * gemm->left_stride; i++) {
        int64_t near = coding.zero_point + harness_between(harness, -reach, reach);
        if (harness_between(harness, 1, rarity) > 1)
            left[i] = (uint8_t)CLAMP(near, 0, 255) ^ coding.flip;
    }
}

static int64_t reference_sum(const Trial *trial, int64_t row, int64_t column) {
    const IntegerSource *source = &trial->source;
    const IntegerGemm *gemm = &trial->gemm;
    int64_t taps = MAX(source->taps, 1);
    int64_t sum = gemm->bias ? gemm->bias[column] : 0;
    for (int64_t k = 0; k < source->depth; k++) {
        uint8_t right =
            ((const uint8_t *)source->data)[k * source->depth_stride + column * source->column_stride];
        uint8_t left = gemm->left[row * source->depth + k % taps * (source->depth / taps) + k / taps];
        sum += (int64_t)((left ^ gemm->left_coding.flip) - gemm->left_coding.zero_point) *
               ((source->is_signed ? (int8_t)right : right) - trial->zero_points[column]);
    }
    return sum;
}

static void check_trial(Harness *harness, const Trial *trial, int threads) {
    int64_t rows = trial->gemm.rows;
    int64_t columns = trial->source.columns;
    GemmSplit split = integer_gemm_split(harness->kernels, rows, 100000, columns, threads);
    for (int64_t task = 0; task < split.tasks; task++)
        integer_gemm_multiply(&trial->gemm, gemm_split_block(&split, task), trial->scratch);
    for (int64_t j = 0; j < rows * columns; j++)
        harness_compare_rescaled(&trial->gemm.rescale, reference_sum(trial, j / columns, j % columns),
                                 j % columns, trial->gemm.output, j);
    arena_reset(harness->arena);
}

// Each row has two or four bytes whose products share 16 bits on AVX2, and just fit them or just do not.
static void check_saturation(Harness *harness, int64_t columns, int count) {
    enum { ROWS = 16, DEPTH = 512 };
    Trial trial = random_trial(harness, ROWS, DEPTH, columns, true);
    uint8_t *left = memset((void *)trial.gemm.left, 128, (size_t)ROWS * DEPTH);
    for (int64_t row = 0; row < ROWS; row++) {
        uint8_t *group = left + row * DEPTH + 8 * harness_between(harness, 0, DEPTH / 8 - 1) + row % 2 * 2;
        for (int i = 0; i < count; i++)
            group[i / 2 * 4 + i % 2] += (row & 2 ? -1 : 1) * (128 / count + (i == 0 && row & 4));
    }
    trial.gemm.left_coding = coding_of(false, 128);
    trial.gemm.rescale = (Rescale){trial.gemm.rescale.scales, NULL, true, {-INFINITY, INFINITY}};
    trial.gemm.output = harness_floats(harness, ROWS * columns);
    check_trial(harness, &trial, 1);
}

void check_integer_gemm(Harness *harness) {
    check_saturation(harness, 15, 2);
    check_saturation(harness, 128, 4);
    for (int i = 0; i < 200; i++) {
        int64_t rows = harness_between(harness, 1, i % 20 ? 14 : 220);
        int64_t columns = harness_between(harness, 1, 140);
        Trial trial =
            random_trial(harness, rows, harness_between(harness, 1, i % 4 ? 20 : 400), columns, i % 3);
        if (i % 7 < 5)
            gather_about_zero(harness, &trial.gemm, (int)harness_between(harness, 25, 75), 200);
        check_trial(harness, &trial, 1 + i % 5);
    }
}

static void run(void *context) {
    const Trial *trial = context;
    integer_gemm_multiply(&trial->gemm, (Block){0, trial->gemm.rows, 0, trial->gemm.right.columns},
                          trial->scratch);
}

void time_integer_gemm(Harness *harness) {
    static const int sizes[][3] = {
        {3136, 16, 96}, {3136, 64, 256}, {196, 1024, 256}, {49, 4608, 512}, {1, 2048, 1000}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        Trial trial = random_trial(harness, sizes[i][0], sizes[i][1], sizes[i][2], true);
        trial.gemm.rescale.gives_floats = false;
        trial.gemm.rescale.multipliers = NULL;
        char label[80];
        snprintf(label, sizeof label, "integer gemm %d x %d x %d", sizes[i][0], sizes[i][1], sizes[i][2]);
        double operations = 2.0 * sizes[i][0] * sizes[i][1] * sizes[i][2];
        harness_time(harness, label, operations, "OP", run, &trial);
        for (int reach = 60; reach >= 30; reach -= 30) {
            gather_about_zero(harness, &trial.gemm, reach, 1000);
            snprintf(label, sizeof label, "  within %d steps of zero", reach);
            harness_time(harness, label, operations, "OP", run, &trial);
        }
    }
}
