#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/simd.h"

enum { MOST_ROWS = 8, MOST_COLUMNS = DOT_TILE_COLUMNS };

extern const ActivationKernels ISA_NAME(activation_kernels);

INLINE void add_products(Vector sums[][MOST_COLUMNS], Block tile, const float *const *left, int64_t k,
                         int64_t lanes, const float *right, int64_t column_stride) {
    Vector weights[MOST_COLUMNS];
    UNROLL
    for (int c = 0; c < tile.columns; c++)
        weights[c] = vector_load(right + c * column_stride);
    UNROLL
    for (int r = 0; r < tile.rows; r++) {
        Vector input = vector_load_up_to(left[r] + k, lanes);
        UNROLL
        for (int c = 0; c < tile.columns; c++)
            sums[r][c] = vector_accumulate(sums[r][c], input, weights[c]);
    }
}

INLINE void store_sums(Vector sums[][MOST_COLUMNS], Block tile, const Dots *dots) {
    const Epilogue *epilogue = &dots->epilogue;
    UNROLL
    for (int r = 0; r < tile.rows; r++) {
        UNROLL
        for (int c = 0; c < tile.columns; c++) {
            int64_t row = tile.row + r;
            int64_t column = tile.column + c;
            float sum = vector_sum(sums[r][c]) + (epilogue->bias ? epilogue->bias[column] : 0);
            if (epilogue->residual && !epilogue->residual_is_last)
                sum += epilogue->residual[row * epilogue->residual_stride + column];
            dots->output[row * dots->columns + column] = sum;
        }
    }
}

// The tile's size is a constant.
INLINE void multiply_tile(const Dots *restrict dots, Block tile) {
    Vector sums[MOST_ROWS][MOST_COLUMNS];
    UNROLL
    for (int i = 0; i < tile.rows * tile.columns; i++)
        sums[i / tile.columns][i % tile.columns] = vector_zero();
    int64_t column_stride = dots->segments * round_up(dots->length, LANES);
    const float *right = dots->weights + tile.column * column_stride;
    for (int64_t segment = 0; segment < dots->segments; segment++) {
        const float *const *left = dots->starts + segment * dots->rows + tile.row;
        int64_t k = 0;
        for (; k + LANES <= dots->length; k += LANES, right += LANES)
            add_products(sums, tile, left, k, LANES, right, column_stride);
        if (k < dots->length) {
            add_products(sums, tile, left, k, (dots->length - k) % LANES, right, column_stride);
            right += LANES;
        }
    }
    store_sums(sums, tile, dots);
}

INLINE void multiply_columns(const Dots *restrict dots, int64_t column, int columns) {
    int rows = columns == 1 || REGISTERS >= 32 ? MOST_ROWS : MOST_ROWS / 2;
    int64_t row = 0;
    for (; row + rows <= dots->rows; row += rows)
        multiply_tile(dots, (Block){row, rows, column, columns});
    for (; row < dots->rows; row++)
        multiply_tile(dots, (Block){row, 1, column, columns});
}

static void multiply(const Dots *restrict dots) {
    for (int64_t column = 0; column < dots->columns; column += MOST_COLUMNS) {
        if (dots->columns - column == 1)
            multiply_columns(dots, column, 1);
        else if (dots->columns - column == 2)
            multiply_columns(dots, column, 2);
        else
            multiply_columns(dots, column, MOST_COLUMNS);
    }
    if (dots->epilogue.activation.kind != ACTIVATION_NONE || dots->epilogue.residual_is_last)
        ISA_NAME(activation_kernels)
            .finish(&dots->epilogue, dots->output, dots->columns, dots->rows, dots->columns);
}

const DotKernels ISA_NAME(dots_kernels) = {multiply};
