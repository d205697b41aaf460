#include "backends/cpu/narrow.h"

#include <math.h>
#include <stdio.h>

#include "backends/cpu/isa.h"
#include "graph/convert.h"
#include "kernels/harness.h"

// A packed matrix, beside the floats that it stands for, by rows.
typedef struct Weights {
    PackedMatrix matrix;
    double *exact;
} Weights;

static float rounded(float x, DType dtype) {
    return (float)minifloat_decode(dtype, minifloat_encode(dtype, x, false));
}

static uint8_t *random_bytes(Harness *harness, size_t count) {
    uint8_t *bytes = harness_bytes(harness, count);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)harness_between(harness, 0, UINT8_MAX);
    return bytes;
}

static int64_t place_of(const GemmSource *source, int64_t row, int64_t column) {
    return source->is_transposed ? column * source->stride + row : row * source->stride + column;
}

static Weights integer_weights(Harness *harness, DType dtype, GemmSource source) {
    int64_t columns = source.columns;
    int64_t group_depth = harness_between(harness, 0, 1) ? source.depth : harness_between(harness, 1, 40);
    int64_t parameters = divide_up(source.depth, group_depth) * columns;
    Tensor integers = {dtype, .data = random_bytes(harness, dtype_bytes(dtype, source.depth * columns))};
    Tensor zero_points = {dtype, .data = random_bytes(harness, dtype_bytes(dtype, parameters))};
    const float *scales = harness_floats(harness, parameters);
    source.data = integers.data;
    source.scale = 1.0F / (float)(1 << dtype_bits(dtype));
    Weights weights = {{NULL, source.depth, columns, MAX(dtype_bits(dtype), 4), group_depth},
                       ARENA_ARRAY(harness->arena, double, source.depth *columns)};
    void *memory = harness_bytes(harness, gemm_narrow_bytes(harness->kernels, &weights.matrix));
    narrow_pack_integers(
        harness->kernels,
        &(QuantizedSource){source, dtype, {group_depth, columns, 1}, scales, zero_points.data}, memory);
    weights.matrix.data = memory;
    for (int64_t i = 0; i < source.depth * columns; i++) {
        int64_t index = i / columns / group_depth * columns + i % columns;
        double steps = tensor_float(&integers, place_of(&source, i / columns, i % columns)) -
                       tensor_float(&zero_points, index);
        weights.exact[i] = steps * scales[index] * source.scale;
    }
    return weights;
}

static Weights float_weights(Harness *harness, DType dtype, GemmSource source) {
    const Kernels *kernels = harness->kernels;
    int64_t columns = source.columns;
    const float *floats = source.data = harness_floats(harness, source.depth * columns);
    Weights weights = {{NULL, source.depth, columns, .group_depth = source.depth},
                       ARENA_ARRAY(harness->arena, double, source.depth *columns)};
    if (dtype == RABBET_BFLOAT16)
        weights.matrix.bf16 = isa_bf16(kernels);
    else
        weights.matrix.bits = 16;
    void *memory = harness_bytes(harness, gemm_narrow_bytes(kernels, &weights.matrix));
    if (dtype == RABBET_BFLOAT16)
        narrow_pack_bf16(kernels, &source, memory, harness->arena);
    else
        narrow_pack_halves(kernels, &source, memory, harness->arena);
    weights.matrix.data = memory;
    for (int64_t i = 0; i < source.depth * columns; i++)
        weights.exact[i] = rounded(floats[place_of(&source, i / columns, i % columns)], dtype);
    return weights;
}

static Gemm random_gemm(Harness *harness, DType dtype, int64_t rows, int64_t depth, int64_t columns,
                        const double **out_exact) {
    bool is_transposed = harness_between(harness, 0, 1);
    GemmSource source = {NULL, depth, columns, is_transposed ? depth : columns, is_transposed, .scale = 1};
    Weights weights = (dtype_is_float(dtype) ? float_weights : integer_weights)(harness, dtype, source);
    *out_exact = weights.exact;
    return (Gemm){harness->kernels,
                  harness_floats(harness, rows * depth),
                  depth,
                  rows,
                  weights.matrix,
                  harness_bytes(harness, rows * columns * sizeof(float)),
                  columns,
                  .scratch = harness_bytes(harness, gemm_scratch_bytes(harness->kernels, &weights.matrix)),
                  .widens_in_registers = weights.matrix.bits > 0 && rows <= NARROW_FEW_ROWS};
}

static void multiply_in_segments(const Gemm *gemm, int64_t segments, Arena *arena) {
    const float **starts = ARENA_ARRAY(arena, const float *, segments * gemm->rows);
    for (int64_t i = 0; i < segments * gemm->rows; i++)
        starts[i] =
            gemm->left + i % gemm->rows * gemm->left_stride + i / gemm->rows * (gemm->right.depth / segments);
    gemm_multiply_gathered(gemm, (Block){0, gemm->rows, 0, gemm->right.columns},
                           (GatheredRows){starts, segments, 0});
}

static void check_product(Harness *harness, DType dtype, int64_t rows, int64_t length, int64_t columns) {
    int64_t segments = rows > NARROW_FEW_ROWS ? harness_between(harness, 1, 3) : 1;
    int64_t depth = segments * length;
    const double *exact = NULL;
    Gemm gemm = random_gemm(harness, dtype, rows, depth, columns, &exact);
    gemm.epilogue = harness_epilogue(harness, rows, columns);
    multiply_in_segments(&gemm, segments, harness->arena);
    char what[80];
    snprintf(what, sizeof what, "%s %dx%dx%d", dtype_name(dtype), (int)rows, (int)depth, (int)columns);
    double *left = ARENA_ARRAY(harness->arena, double, rows *depth);
    for (int64_t i = 0; i < rows * depth; i++)
        left[i] = dtype == RABBET_BFLOAT16 ? rounded(gemm.left[i], dtype) : gemm.left[i];
    for (int64_t i = 0; i < rows * columns; i++) {
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += left[i / columns * depth + k] * exact[k * columns + i % columns];
        harness_compare(what, i, gemm.output[i],
                        reference_epilogue(&gemm.epilogue, sum, i / columns, i % columns),
                        1e-6 + 3e-8 * (double)depth, 1e-6);
    }
    arena_reset(harness->arena);
}

void check_narrow(Harness *harness) {
    static const DType dtypes[] = {RABBET_INT8, RABBET_UINT8,   RABBET_INT4,    RABBET_UINT4,
                                   RABBET_INT2, RABBET_FLOAT16, RABBET_BFLOAT16};
    int most_columns = 10 * harness->kernels->lanes;
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        if (dtypes[i] == RABBET_BFLOAT16 && !isa_bf16(harness->kernels))
            continue;
        for (int turn = 0; turn < 6 * GEMM_TILE_ROWS; turn++)
            check_product(harness, dtypes[i], turn % (GEMM_TILE_ROWS + 3) + 1,
                          harness_between(harness, 1, 70), harness_between(harness, 1, most_columns));
        for (int rows = 1; rows <= 7; rows += 2)
            check_product(harness, dtypes[i], rows, harness_between(harness, 400, 1200),
                          harness_between(harness, 1, most_columns / 2));
    }
}

static void run_gemm(void *gemm) {
    gemm_multiply(gemm);
}

void time_narrow(Harness *harness) {
    enum { SIDE = 768 };
    static const DType dtypes[] = {RABBET_UINT4, RABBET_UINT8, RABBET_FLOAT16, RABBET_BFLOAT16};
    static const int heights[] = {1, 4, 128};
    for (int i = 0; i < COUNT_OF(dtypes) * COUNT_OF(heights); i++) {
        DType dtype = dtypes[i / COUNT_OF(heights)];
        int rows = heights[i % COUNT_OF(heights)];
        if (dtype == RABBET_BFLOAT16 && !isa_bf16(harness->kernels))
            continue;
        const double *exact = NULL;
        Gemm gemm = random_gemm(harness, dtype, rows, SIDE, SIDE, &exact);
        const char *label = arena_format(harness->arena, "%s weights, %d rows, groups of %d",
                                         dtype_name(dtype), rows, (int)gemm.right.group_depth);
        harness_time(harness, label, 2.0 * rows * SIDE * SIDE, "FLOP", run_gemm, &gemm);
        arena_reset(harness->arena);
    }
}
