#include "backends/cpu/gemm.h"

#include <math.h>
#include <stdio.h>

#include "backends/cpu/strassen.h"
#include "kernels/harness.h"

static GemmSource random_source(Harness *harness, int64_t depth, int64_t columns) {
    GemmSource source = {.depth = depth, .columns = columns, .scale = 0.5F};
    source.is_transposed = harness_between(harness, 0, 1);
    int64_t length = source.is_transposed ? depth : columns;
    int64_t lines = source.is_transposed ? columns : depth;
    source.stride = length + harness_between(harness, 0, 2);
    source.data = harness_floats(harness, lines == 0 ? 0 : (lines - 1) * source.stride + length);
    return source;
}

static Gemm random_gemm(Harness *harness, int64_t rows, const GemmSource *source, int64_t gap) {
    Gemm gemm = {harness->kernels, .left_stride = source->depth + gap, .rows = rows,
                 .output_stride = source->columns + gap};
    int64_t packed_floats = gemm_packed_floats(harness->kernels, source->depth, source->columns);
    gemm.right = gemm_pack(harness->kernels, source, harness_floats(harness, packed_floats));
    gemm.left = harness_floats(harness, rows * gemm.left_stride - gap);
    gemm.output = harness_bytes(harness, (rows * gemm.output_stride - gap) * sizeof(float));
    return gemm;
}

static double reference_sum(const Gemm *gemm, const GemmSource *source, int64_t row, int64_t column) {
    const float *right = source->data;
    double sum = 0;
    for (int64_t k = 0; k < source->depth; k++) {
        double weight =
            right[source->is_transposed ? column * source->stride + k : k * source->stride + column];
        sum += weight * gemm->left[row * gemm->left_stride + k];
    }
    return sum * source->scale;
}

static void compare_product(const Gemm *gemm, const GemmSource *source, double tolerance) {
    char what[80];
    snprintf(what, sizeof what, "gemm %dx%dx%d", (int)gemm->rows, (int)source->depth, (int)source->columns);
    for (int64_t i = 0; i < (gemm->rows - 1) * gemm->output_stride + source->columns; i++) {
        int64_t row = i / gemm->output_stride;
        int64_t column = i % gemm->output_stride;
        double expected = NAN; // the gaps between rows stay as they were
        if (column < source->columns)
            expected =
                reference_epilogue(&gemm->epilogue, reference_sum(gemm, source, row, column), row, column);
        harness_compare(what, i, gemm->output[i], expected, tolerance, 1e-6);
    }
}

static void check_product(Harness *harness, int64_t rows, int64_t depth, int64_t columns) {
    GemmSource source = random_source(harness, depth, columns);
    Gemm gemm = random_gemm(harness, rows, &source, harness_between(harness, 0, 2));
    gemm.epilogue = harness_epilogue(harness, rows, columns);
    GemmSplit split = gemm_split(harness->kernels, rows, &(PackedMatrix){NULL, depth, columns},
                                 (int)harness_between(harness, 1, 5));
    for (int64_t task = 0; task < split.tasks; task++)
        gemm_multiply_block(&gemm, gemm_split_block(&split, task));
    compare_product(&gemm, &source, 1e-6 + 3e-8 * (double)depth);
    arena_reset(harness->arena);
}

void check_gemm(Harness *harness) {
    int lanes = harness->kernels->lanes;
    for (int rows = 1; rows <= 2 * GEMM_TILE_ROWS + 1; rows++) {
        for (int vectors = 1; vectors <= 10; vectors++) {
            check_product(harness, rows, harness_between(harness, 0, 40), vectors * lanes);
            check_product(harness, rows, harness_between(harness, 1, 9),
                          vectors * lanes - harness_between(harness, 0, lanes - 1));
        }
    }
    for (int i = 0; i < 12; i++) {
        check_product(harness, harness_between(harness, 1, 8), harness_between(harness, 500, 1600),
                      harness_between(harness, 1, 200));
        check_product(harness, harness_between(harness, 20, 400), harness_between(harness, 1, 40),
                      harness_between(harness, 1, 200));
    }
}

static void run_product(void *gemm) {
    gemm_multiply(gemm);
}

enum { PEAK_ROUNDS = 10000 };

static void run_peak(void *kernels) {
    ((const Kernels *)kernels)->gemm->spin(PEAK_ROUNDS);
}

void time_gemm(Harness *harness) {
    double peak_flops = 2.0 * PEAK_ROUNDS * GEMM_TILE_ROWS * harness->kernels->gemm->panel_columns;
    harness_time(harness, "peak: independent FMAs", peak_flops, "FLOP", run_peak, (void *)harness->kernels);
    static const int sizes[][3] = {{128, 384, 384}, {128, 768, 3072}, {128, 3072, 768}, {3136, 64, 256},
                                   {3136, 256, 64}, {49, 2048, 512},  {12544, 16, 96},  {3136, 144, 24},
                                   {1, 256, 1024},  {1, 2048, 1000},  {4, 768, 3072}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const int *size = sizes[i];
        GemmSource source = random_source(harness, size[1], size[2]);
        Gemm gemm = random_gemm(harness, size[0], &source, 0);
        char label[80];
        snprintf(label, sizeof label, "gemm %d x %d x %d", size[0], size[1], size[2]);
        harness_time(harness, label, 2.0 * size[0] * size[1] * size[2], "FLOP", run_product, &gemm);
        arena_reset(harness->arena);
    }
}

// ---- Strassen's method, whose errors are about three times as large ----

typedef struct Strassen {
    GemmSource source;
    Gemm gemm;
    float *scratch;
} Strassen;

static Strassen random_strassen(Harness *harness, int64_t rows, int64_t depth, int64_t columns, int64_t gap) {
    Strassen product = {random_source(harness, depth, columns)};
    product.gemm = random_gemm(harness, rows, &product.source, gap);
    product.scratch = harness_bytes(harness, strassen_scratch_floats(harness->kernels) * sizeof(float));
    return product;
}

static void run_strassen(void *context) {
    const Strassen *product = context;
    GemmPart whole = {&product->gemm, {0, product->gemm.rows, 0, product->source.columns}};
    strassen_multiply(&whole, 1, product->scratch);
}

void check_strassen(Harness *harness) {
    int64_t pair = 2 * (int64_t)harness->kernels->gemm->panel_columns;
    for (int i = 0; i <= 13; i++) {
        int64_t rows = i < 13 ? STRASSEN_LEAST_ROWS + i : GEMM_BLOCK_ROWS;
        int64_t depth = STRASSEN_DEPTH_UNIT * (i < 13 ? harness_between(harness, 1, 16) : 24);
        int64_t columns = harness_between(harness, pair, 3 * pair - 1);
        Strassen product = random_strassen(harness, rows, depth, columns, i % 3);
        product.gemm.epilogue = harness_epilogue(harness, rows, columns);
        assert_true(strassen_suits(harness->kernels, &product.gemm.right, harness->arena));
        run_strassen(&product);
        compare_product(&product.gemm, &product.source, 3e-6 + 9e-8 * (double)depth);
        arena_reset(harness->arena);
    }
}

void time_strassen(Harness *harness) {
    static const int sizes[][3] = {{128, 384, 384}, {128, 768, 3072}, {128, 3072, 768}, {48, 192, 192}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const int *size = sizes[i];
        Strassen product = random_strassen(harness, size[0], size[1], size[2], 0);
        char label[80];
        snprintf(label, sizeof label, "strassen %d x %d x %d", size[0], size[1], size[2]);
        harness_time(harness, label, 2.0 * size[0] * size[1] * size[2], "FLOP", run_strassen, &product);
        arena_reset(harness->arena);
    }
}
