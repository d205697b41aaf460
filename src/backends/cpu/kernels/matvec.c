#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/simd.h"

enum { DOTTED_ROWS = 4, MIXED_VECTORS = 8 };

INLINE void dot_some(int rows, const MatrixView *matrix, int64_t first, const float *vector, float scale,
                     float *out) {
    const float *data = matrix->data + first * matrix->stride;
    Vector sums[DOTTED_ROWS];
    UNROLL
    for (int r = 0; r < rows; r++)
        sums[r] = vector_zero();
    for (int64_t i = 0; i < matrix->columns; i += LANES) {
        int64_t lanes = matrix->columns - i;
        Vector x = vector_load_up_to(vector + i, lanes);
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r] = vector_fma(x, vector_load_up_to(data + r * matrix->stride + i, lanes), sums[r]);
    }
    UNROLL
    for (int r = 0; r < rows; r++)
        out[first + r] = vector_sum(sums[r]) * scale;
}

static void dot_rows(const MatrixView *matrix, const float *vector, float scale, float *out) {
    int64_t row = 0;
    for (; row + DOTTED_ROWS <= matrix->rows; row += DOTTED_ROWS)
        dot_some(DOTTED_ROWS, matrix, row, vector, scale, out);
    for (; row < matrix->rows; row++)
        dot_some(1, matrix, row, vector, scale, out);
}

INLINE void mix_some(int vectors, int64_t lanes, const MatrixView *matrix, int64_t column,
                     const float *weights, float scale, float *out) {
    Vector sums[MIXED_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = vector_zero();
    for (int64_t row = 0; row < matrix->rows; row++) {
        const float *data = matrix->data + row * matrix->stride + column;
        Vector weight = vector_splat(weights[row]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = vector_fma(weight, vector_load_up_to(data + v * LANES, lanes), sums[v]);
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        vector_store_up_to(out + column + v * LANES, sums[v] * scale, lanes);
}

static void mix_rows(const MatrixView *matrix, const float *weights, float scale, float *out) {
    int64_t column = 0;
    UNROLL
    for (int halvings = 0; halvings < 3; halvings++) {
        int vectors = MIXED_VECTORS >> halvings;
        for (; column + vectors * LANES <= matrix->columns; column += vectors * LANES)
            mix_some(vectors, LANES, matrix, column, weights, scale, out);
    }
    for (; column < matrix->columns; column += LANES)
        mix_some(1, matrix->columns - column, matrix, column, weights, scale, out);
}

const MatvecKernels ISA_NAME(matvec_kernels) = {dot_rows, mix_rows};
