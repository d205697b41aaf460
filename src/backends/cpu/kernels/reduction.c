#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/fold.h"

enum { STRIP_VECTORS = 4 };

INLINE float neutral_of(ReductionKind kind) {
    return kind == REDUCE_MAX ? -INFINITY : kind == REDUCE_MIN ? INFINITY : 0;
}

INLINE Vector term_of(ReductionKind kind, Vector x, Vector center) {
    if (kind == REDUCE_SQUARES)
        return (x - center) * (x - center);
    return kind == REDUCE_MAGNITUDES ? vector_abs(x) : x;
}

INLINE Vector merge(ReductionKind kind, Vector a, Vector b) {
    return kind == REDUCE_MAX   ? vector_strict_max(a, b)
           : kind == REDUCE_MIN ? vector_strict_min(a, b)
                                : a + b;
}

// ---- Along rows ----

typedef struct Row {
    ReductionKind kind;
    const float *from;
    float center;
} Row;

INLINE Vector take_lanes(const void *context, Vector total, int64_t index, int64_t lanes) {
    const Row *row = context;
    Vector term = term_of(row->kind, vector_load_up_to(row->from + index, lanes), vector_splat(row->center));
    return merge(row->kind, total, vector_first_lanes(term, lanes, neutral_of(row->kind)));
}

// NaN if any lane is.
INLINE float strictly_largest(Vector x) {
    float poison = vector_sum(vector_select(vector_equal(x, x), vector_zero(), x));
    return isnan(poison) ? poison : vector_largest(x);
}

INLINE void reduce_rows(ReductionKind kind, Reduction reduction) {
    int64_t length = reduction.matrix.columns;
    for (int64_t i = 0; i < reduction.matrix.rows; i++) {
        Row row = {kind, reduction.matrix.data + i * reduction.matrix.stride,
                   reduction.centers ? reduction.centers[i] : 0};
        double total = 0;
        if (kind == REDUCE_MAX)
            total = strictly_largest(fold(take_lanes, vector_strict_max, -INFINITY, &row, 0, length));
        else if (kind == REDUCE_MIN)
            total = -strictly_largest(-fold(take_lanes, vector_strict_min, INFINITY, &row, 0, length));
        else
            total = fold_sum(take_lanes, &row, length);
        reduction.results[i] = (float)(total * reduction.scale);
    }
}

// ---- Down columns ----

INLINE void reduce_strip(ReductionKind kind, int vectors, int64_t lanes, const Reduction *reduction,
                         Range rows, int64_t column) {
    Vector totals[STRIP_VECTORS];
    Vector centers[STRIP_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        totals[v] = vector_splat(neutral_of(kind));
        centers[v] = reduction->centers ? vector_load_up_to(reduction->centers + column + v * LANES, lanes)
                                        : vector_zero();
    }
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *from = reduction->matrix.data + row * reduction->matrix.stride + column;
        UNROLL
        for (int v = 0; v < vectors; v++)
            totals[v] =
                merge(kind, totals[v], term_of(kind, vector_load_up_to(from + v * LANES, lanes), centers[v]));
    }
    float scale = rows.end == reduction->matrix.rows ? reduction->scale : 1;
    UNROLL
    for (int v = 0; v < vectors; v++) {
        float *to = reduction->results + column + v * LANES;
        if (rows.begin > 0)
            totals[v] = merge(kind, totals[v], vector_load_up_to(to, lanes));
        vector_store_up_to(to, totals[v] * scale, lanes);
    }
}

// In bands of rows, which stay in the cache, and which round least if there are as many as each has rows.
INLINE void reduce_columns(ReductionKind kind, Reduction reduction) {
    enum { LEAST_BAND = 32 };
    MatrixView matrix = reduction.matrix;
    int64_t band = MAX((int64_t)sqrtf((float)matrix.rows), LEAST_BAND);
    for (int64_t first = 0; first < MAX(matrix.rows, 1); first += band) {
        Range rows = {first, MIN(first + band, matrix.rows)};
        int64_t column = 0;
        for (; column + STRIP_VECTORS * LANES <= matrix.columns; column += STRIP_VECTORS * LANES)
            reduce_strip(kind, STRIP_VECTORS, LANES, &reduction, rows, column);
        for (; column < matrix.columns; column += LANES)
            reduce_strip(kind, 1, matrix.columns - column, &reduction, rows, column);
    }
}

#define DEFINE_LOOPS(kind)                                   \
    static void rows_##kind(const Reduction *reduction) {    \
        reduce_rows(kind, *reduction);                       \
    }                                                        \
    static void columns_##kind(const Reduction *reduction) { \
        reduce_columns(kind, *reduction);                    \
    }
#define LIST_ROWS(kind) rows_##kind,
#define LIST_COLUMNS(kind) columns_##kind,

REDUCTION_KINDS(DEFINE_LOOPS)

// ---- Blending ----

INLINE void blend_row(int64_t taps, const Blend *blend, int64_t first, const float *from,
                      float *restrict to) {
    const int64_t *sources = blend->sources + first;
    const float *weights = blend->weights + first;
    int64_t columns = blend->columns;
    for (int64_t i = 0; i < columns; i += LANES) {
        Vector sum = vector_load_up_to(from + sources[0] * columns + i, columns - i) * weights[0];
        for (int64_t tap = 1; tap < taps; tap++) {
            Vector x = vector_load_up_to(from + sources[tap] * columns + i, columns - i);
            sum = vector_fma(x, vector_splat(weights[tap]), sum);
        }
        vector_store_up_to(to + i, sum, columns - i);
    }
}

static void blend_elements(Blend blend, const float *restrict from, float *restrict to, Range rows) {
    int64_t tap = blend.starts[rows.begin];
    if (blend.starts[rows.end] - tap == rows.end - rows.begin) {
#pragma GCC unroll 4
        for (int64_t row = rows.begin; row < rows.end; row++, tap++)
            to[row] = from[blend.sources[tap]] * blend.weights[tap];
        return;
    }
    for (int64_t row = rows.begin; row < rows.end; row++) {
        float sum = from[blend.sources[tap]] * blend.weights[tap];
        while (++tap < blend.starts[row + 1])
            sum += from[blend.sources[tap]] * blend.weights[tap];
        to[row] = sum;
    }
}

static void blend_rows(const Blend *shared, const float *from, float *to, Range rows) {
    Blend blend = *shared;
    if (blend.columns == 1) {
        blend_elements(blend, from, to, rows);
        return;
    }
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t first = blend.starts[row];
        int64_t taps = blend.starts[row + 1] - first;
        if (taps == 1)
            blend_row(1, &blend, first, from, to + row * blend.columns);
        else if (taps == 2)
            blend_row(2, &blend, first, from, to + row * blend.columns);
        else
            blend_row(taps, &blend, first, from, to + row * blend.columns);
    }
}

const ReductionKernels ISA_NAME(reduction_kernels) = {
    {REDUCTION_KINDS(LIST_ROWS)}, {REDUCTION_KINDS(LIST_COLUMNS)}, blend_rows};
