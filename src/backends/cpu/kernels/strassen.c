// Winograd's form of the method, with the quarters of A B = C numbered by row and column:
//
//     S1 = A21 + A22   T1 = B12 - B11   U1 = A11 B11      C11 = U1 + A12 B21
//     S2 = S1 - A11    T2 = B22 - T1    U2 = U1 + S2 T2   C12 = U2 + S4 B22 + S1 T1
//     S3 = A11 - A21   T3 = B22 - B12   U3 = U2 + S3 T3   C22 = U3 + S1 T1
//     S4 = A12 - S2    T4 = B21 - T2                      C21 = U3 + A22 T4
//
// Each T is made by the first tile that needs it, so the weights take no more memory than for a plain
// product.
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/fold.h"
#include "backends/cpu/simd/panel.h"

// A left factor is stored tile by tile, and a tile in chunks of depth, each with a piece of every row.
enum { CHUNK = LANES > 8 ? LANES : 8, FETCHES = (CHUNK * PANEL_LINES + 7) / 8 };

typedef enum Right { NO_RIGHT, B11, B12, B21, B22, T1_T2_T4, T3, RIGHT_COUNT } Right;
typedef enum Partial { NO_PARTIAL, U, S1_T1, PARTIAL_COUNT } Partial;
typedef enum Quarter { C11, C12, C21, C22, NO_QUARTER } Quarter;

typedef struct Product {
    Right right;
    Right minuend; // if the right factor has yet to be made
    Right subtrahend;
    Partial added;
    Partial kept;
    Partial added_last;
    Quarter quarter;
} Product;

// In the order of combine_lanes.
static const Product products[STRASSEN_PRODUCTS] = {
    {B11, .kept = U, .quarter = NO_QUARTER},
    {B21, .added = U, .quarter = C11},
    {T1_T2_T4, B12, B11, .kept = S1_T1, .quarter = NO_QUARTER},
    {T1_T2_T4, B22, T1_T2_T4, .added = U, .kept = U, .quarter = NO_QUARTER},
    {B22, .added = U, .added_last = S1_T1, .quarter = C12},
    {T3, B22, B12, .added = U, .kept = U, .added_last = S1_T1, .quarter = C22},
    {T1_T2_T4, B21, T1_T2_T4, .added = U, .quarter = C21},
};

// The shorter tiles come first, and lack one row each.
static int tile_height(int64_t half_rows, int64_t row) {
    int64_t short_tiles = round_up(half_rows, GEMM_TILE_ROWS) - half_rows;
    return GEMM_TILE_ROWS - (row < short_tiles * (GEMM_TILE_ROWS - 1));
}

// ---- Measuring ----

static inline Vector add_square(const void *row, Vector total, int64_t index, int64_t lanes) {
    Vector x = vector_load_up_to((const float *)row + index, lanes);
    return vector_fma(x, x, total);
}

static void add_squares(const MatrixView *shared, float *row_totals, float *column_totals) {
    MatrixView matrix = *shared;
    for (int64_t i = 0; i < matrix.rows; i++) {
        const float *row = matrix.data + i * matrix.stride;
        row_totals[i] += vector_sum(fold(add_square, fold_add, 0, row, 0, matrix.columns));
        for (int64_t at = 0; column_totals && at < matrix.columns; at += LANES)
            vector_store(column_totals + at, add_square(row, vector_load(column_totals + at), at, LANES));
    }
}

// ---- The left factors ----

INLINE void combine_lanes(const float *upper, const float *lower, int64_t far, float *to, int64_t stride) {
    Vector a11 = vector_load(upper);
    Vector a12 = vector_load(upper + far);
    Vector a21 = vector_load(lower);
    Vector a22 = vector_load(lower + far);
    Vector s1 = a21 + a22;
    Vector s2 = s1 - a11;
    Vector factors[STRASSEN_PRODUCTS] = {a11, a12, s1, s2, a12 - s2, a11 - a21, a22};
    UNROLL
    for (int i = 0; i < STRASSEN_PRODUCTS; i++)
        vector_store(to + i * stride, factors[i]);
}

// If the rows are odd in number, the middle one is paired with itself.
static void combine_left(const MatrixView *shared, float *combined) {
    MatrixView left = *shared;
    int64_t half_rows = divide_up(left.rows, 2);
    int64_t half_depth = left.columns / 2;
    for (int64_t first = 0, end = 0; first < half_rows; first = end) {
        end = first + tile_height(half_rows, first);
        for (int64_t k = 0; k < half_depth; k += CHUNK) {
            for (int64_t row = first; row < end; row++, combined += CHUNK) {
                const float *upper = left.data + row * left.stride + k;
                const float *lower = upper + (row + half_rows < left.rows ? half_rows * left.stride : 0);
                UNROLL
                for (int i = 0; i < CHUNK; i += LANES)
                    combine_lanes(upper + i, lower + i, half_depth, combined + i, half_rows * half_depth);
            }
        }
    }
}

// ---- The products ----

// One product under way. What it does not use is NULL.
typedef struct Work {
    const float *left;
    int64_t depth;
    float *right;
    const float *minuend;
    const float *subtrahend;
    const float *added;
    float *kept;
    const float *added_last;

    const float *bias;
    const float *addend;
    int64_t addend_stride;
    float *output;
    int64_t output_stride;
    int64_t output_rows;

    const char *fetched; // in the first of the next two panels
    int64_t fetch_step;
    int64_t panel_bytes;
} Work;

INLINE void add_chunk(Vector sums[][PANEL_VECTORS], int rows, bool subtracts, const Work *work,
                      const float *left, int64_t at) {
    UNROLL
    for (int k = 0; k < CHUNK; k++) {
        Vector weights[PANEL_VECTORS];
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++) {
            int64_t i = at + k * PANEL_COLUMNS + v * LANES;
            weights[v] = subtracts ? vector_load(work->minuend + i) - vector_load(work->subtrahend + i)
                                   : vector_load(work->right + i);
            if (subtracts)
                vector_store(work->right + i, weights[v]);
        }
        UNROLL
        for (int r = 0; r < rows; r++) {
            Vector factor = vector_splat(left[r * CHUNK + k]);
            UNROLL
            for (int v = 0; v < PANEL_VECTORS; v++)
                sums[r][v] = vector_accumulate(sums[r][v], factor, weights[v]);
        }
    }
}

// These two leave out the last row unless it is `whole`.
INLINE void add_rows(Vector sums[][PANEL_VECTORS], int rows, bool is_whole, const float *from, int64_t row,
                     int64_t stride) {
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++) {
            if (r < rows - 1 || is_whole)
                sums[r][v] += vector_load(from + (row + r) * stride + v * LANES);
        }
    }
}

INLINE void store_rows(Vector sums[][PANEL_VECTORS], int rows, bool is_whole, float *to, int64_t row,
                       int64_t stride) {
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++) {
            if (r < rows - 1 || is_whole)
                vector_store(to + (row + r) * stride + v * LANES, sums[r][v]);
        }
    }
}

INLINE void end_tile(Vector sums[][PANEL_VECTORS], int rows, const Work *work, int64_t row) {
    if (work->added)
        add_rows(sums, rows, true, work->added, row, PANEL_COLUMNS);
    if (work->kept)
        store_rows(sums, rows, true, work->kept, row, PANEL_COLUMNS);
    if (!work->output)
        return;
    bool is_whole = row + rows <= work->output_rows;
    if (work->added_last)
        add_rows(sums, rows, true, work->added_last, row, PANEL_COLUMNS);
    if (work->bias)
        add_rows(sums, rows, true, work->bias, 0, 0);
    if (work->addend)
        add_rows(sums, rows, is_whole, work->addend, row, work->addend_stride);
    store_rows(sums, rows, is_whole, work->output, row, work->output_stride);
}

INLINE void multiply_tile(int rows, bool subtracts, Work *shared, int64_t row) {
    Work work = *shared;
    Vector sums[GEMM_TILE_ROWS][PANEL_VECTORS];
    UNROLL
    for (int i = 0; i < rows * PANEL_VECTORS; i++)
        sums[i / PANEL_VECTORS][i % PANEL_VECTORS] = vector_zero();
    if (work.output)
        tile_prefetch(rows, PANEL_VECTORS, work.output, row, work.output_stride);
    if (work.addend && work.addend != work.output)
        tile_prefetch(rows, PANEL_VECTORS, work.addend, row, work.addend_stride);
    for (int64_t at = 0; at < work.depth * PANEL_COLUMNS; at += CHUNK * PANEL_COLUMNS) {
        UNROLL
        for (int i = 0; i < FETCHES; i++, work.fetched += work.fetch_step) {
            __builtin_prefetch(work.fetched, 0, 2);
            __builtin_prefetch(work.fetched + work.panel_bytes, 0, 2);
        }
        add_chunk(sums, rows, subtracts, &work, work.left, at);
        work.left += rows * CHUNK;
    }
    shared->left = work.left;
    shared->fetched = work.fetched;
    end_tile(sums, rows, shared, row);
}

static __attribute__((noinline)) void multiply_rows(Work *work, int64_t half_rows) {
    for (int64_t row = 0, height = 0; row < half_rows; row += height) {
        height = tile_height(half_rows, row);
        bool subtracts = row == 0 && work->minuend;
        if (height == GEMM_TILE_ROWS && subtracts)
            multiply_tile(GEMM_TILE_ROWS, true, work, row);
        else if (height == GEMM_TILE_ROWS)
            multiply_tile(GEMM_TILE_ROWS, false, work, row);
        else if (subtracts)
            multiply_tile(GEMM_TILE_ROWS - 1, true, work, row);
        else
            multiply_tile(GEMM_TILE_ROWS - 1, false, work, row);
    }
}

static void aim_at_quarter(Work *work, const StrassenPass *pass, Quarter quarter) {
    int64_t half_rows = divide_up(pass->rows, 2);
    int64_t row = quarter >= C21 ? half_rows : 0;
    int64_t column = quarter % 2 * PANEL_COLUMNS;
    bool is_written = quarter != NO_QUARTER;
    work->bias = pass->bias ? pass->bias + column : NULL;
    work->addend = is_written && pass->addend ? pass->addend + row * pass->addend_stride + column : NULL;
    work->output = is_written ? pass->output + row * pass->output_stride + column : NULL;
    work->output_rows = pass->rows - row;
}

static void multiply(const StrassenPass *pass) {
    int64_t half_rows = divide_up(pass->rows, 2);
    int64_t far = pass->depth / 2 * PANEL_COLUMNS;
    float *first = (float *)pass->panel;
    float *second = first + pass->panel_stride;
    float *rights[RIGHT_COUNT] = {NULL,         first,       second,           first + far,
                                  second + far, pass->spare, pass->spare + far};
    float *partials[PARTIAL_COUNT] = {NULL, rights[T3] + far, rights[T3] + far + half_rows * PANEL_COLUMNS};
    int64_t fetches_for_chunk = STRASSEN_PRODUCTS * divide_up(half_rows, GEMM_TILE_ROWS) * FETCHES;
    Work work = {
        .left = pass->left,
        .depth = pass->depth / 2,
        .addend_stride = pass->addend_stride,
        .output_stride = pass->output_stride,
        .fetched = (const char *)pass->upcoming,
        .fetch_step = divide_up(2 * CHUNK * PANEL_COLUMNS * (int)sizeof(float), fetches_for_chunk),
        .panel_bytes = pass->panel_stride * (int)sizeof(float),
    };
    for (const Product *product = products; product < products + STRASSEN_PRODUCTS; product++) {
        work.right = rights[product->right];
        work.minuend = rights[product->minuend];
        work.subtrahend = rights[product->subtrahend];
        work.added = partials[product->added];
        work.kept = partials[product->kept];
        work.added_last = partials[product->added_last];
        aim_at_quarter(&work, pass, product->quarter);
        multiply_rows(&work, half_rows);
    }
}

const StrassenKernels ISA_NAME(strassen_kernels) = {add_squares, combine_left, multiply};
