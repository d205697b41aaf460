// The result is cut into blocks, one to a task. Within a block, a strip of the right matrix is copied to
// where it stays in the first cache, and meets a few rows of the left at a time, with the sums in registers.
#include "ops/matrix.h"

enum {
    // A tile is two vectors wide, at the width that every 64-bit processor has.
    VECTOR_BYTES = 16,
    TILE_ROWS = 4,
    // A block of the left matrix fits the second cache.
    BLOCK_ROWS = 128,
    BLOCK_COLUMNS = 64,
    BLOCK_DEPTH = 256,
    // Fewer multiplications than this take less time than waking a thread.
    THREADED_WORK = 1 << 18,
};

// The part of a product that one strip serves.
typedef struct Strip {
    int64_t column;
    int64_t width;
    int64_t start; // along the depth
    int64_t depth;
} Strip;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define STRIP_PRODUCT(name, Type)                                                                           \
    typedef Type name##_vector __attribute__((vector_size(VECTOR_BYTES)));                                  \
    typedef union {                                                                                         \
        name##_vector halves[2];                                                                            \
        Type items[2 * VECTOR_BYTES / sizeof(Type)];                                                        \
    } name##_line;                                                                                          \
                                                                                                            \
    static void name##_pack(name##_line *lines, Matrix right, Strip strip) {                                \
        for (int64_t k = 0; k < strip.depth; k++) {                                                         \
            const Type *from =                                                                              \
                (Type *)right.data + (strip.start + k) * right.row_step + strip.column * right.column_step; \
            if (right.column_step == 1 && strip.width == COUNT_OF(lines->items)) {                          \
                memcpy(&lines[k], from, sizeof lines[k]);                                                   \
                continue;                                                                                   \
            }                                                                                               \
            lines[k] = (name##_line){0};                                                                    \
            for (int64_t j = 0; j < strip.width; j++)                                                       \
                lines[k].items[j] = from[j * right.column_step];                                            \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    __attribute__((always_inline)) static inline void name##_tile(                                          \
        const MatrixProduct *product, const name##_line *lines, Strip strip, int64_t row, int height) {     \
        Matrix left = product->left;                                                                        \
        Matrix result = product->result;                                                                    \
        const Type *factors = (Type *)left.data + row * left.row_step + strip.start * left.column_step;     \
        name##_vector low[TILE_ROWS] = {0};                                                                 \
        name##_vector high[TILE_ROWS] = {0};                                                                \
        for (int64_t k = 0; k < strip.depth; k++) {                                                         \
            _Pragma("GCC unroll 4") for (int i = 0; i < height; i++) {                                      \
                Type factor = factors[i * left.row_step + k * left.column_step];                            \
                low[i] += factor * lines[k].halves[0];                                                      \
                high[i] += factor * lines[k].halves[1];                                                     \
            }                                                                                               \
        }                                                                                                   \
        bool adds = product->accumulates || strip.start > 0;                                                \
        _Pragma("GCC unroll 4") for (int i = 0; i < height; i++) {                                          \
            name##_line sums = {{low[i], high[i]}};                                                         \
            Type *to =                                                                                      \
                (Type *)result.data + (row + i) * result.row_step + strip.column * result.column_step;      \
            for (int64_t j = 0; j < strip.width; j++)                                                       \
                to[j * result.column_step] = sums.items[j] + (adds ? to[j * result.column_step] : 0);       \
        }                                                                                                   \
    }                                                                                                       \
                                                                                                            \
    static void name(const MatrixProduct *product, Strip strip, int64_t row, int64_t row_end) {             \
        name##_line lines[BLOCK_DEPTH];                                                                     \
        name##_pack(lines, product->right, strip);                                                          \
        for (; row + TILE_ROWS <= row_end; row += TILE_ROWS)                                                \
            name##_tile(product, lines, strip, row, TILE_ROWS);                                             \
        for (; row < row_end; row++)                                                                        \
            name##_tile(product, lines, strip, row, 1);                                                     \
    }
// NOLINTEND(bugprone-macro-parentheses)

STRIP_PRODUCT(multiply_float32, float)
STRIP_PRODUCT(multiply_float64, double)
STRIP_PRODUCT(multiply_int64, uint64_t)

static void multiply_block(void *context, int64_t block, int worker) {
    static void (*const multiply[])(const MatrixProduct *, Strip, int64_t, int64_t) = {
        [RABBET_FLOAT32] = multiply_float32,
        [RABBET_FLOAT64] = multiply_float64,
        [RABBET_INT64] = multiply_int64,
    };
    (void)worker;
    const MatrixProduct *product = context;
    int64_t blocks_across = divide_up(product->columns, BLOCK_COLUMNS);
    int64_t row = block / blocks_across * BLOCK_ROWS;
    int64_t first_column = block % blocks_across * BLOCK_COLUMNS;
    int64_t column_end = MIN(first_column + BLOCK_COLUMNS, product->columns);
    int64_t width = 2 * VECTOR_BYTES / (int64_t)dtype_size(product->dtype);
    // With no depth, one pass still writes the zeros.
    for (int64_t start = 0; start < MAX(product->depth, 1); start += BLOCK_DEPTH) {
        for (int64_t column = first_column; column < column_end; column += width) {
            Strip strip = {column, MIN(width, column_end - column), start,
                           MIN(BLOCK_DEPTH, product->depth - start)};
            multiply[product->dtype](product, strip, row, MIN(row + BLOCK_ROWS, product->rows));
        }
    }
}

void matrix_multiply(const MatrixProduct *product, Pool *pool) {
    int64_t blocks = divide_up(product->rows, BLOCK_ROWS) * divide_up(product->columns, BLOCK_COLUMNS);
    double work = (double)product->rows * (double)product->columns * (double)product->depth;
    pool_run(work >= THREADED_WORK ? pool : NULL, blocks, multiply_block, (void *)product);
}
