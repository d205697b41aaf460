#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/activate.h"

typedef struct Rows {
    const float *from;
    float *to;
    int64_t stride;
    const float *addend; // or NULL
    int64_t addend_stride;
    int64_t count;
    int64_t columns;
} Rows;

// A formula is a long chain of operations, so several vectors go through it side by side.
enum { ABREAST = 4 };

// So many rows of so many vectors.
INLINE void activate_block(ActivationKind kind, const Activation *activation, const Rows *rows, Block block,
                           int64_t lanes) {
    Vector results[ABREAST];
    UNROLL
    for (int i = 0; i < block.rows * block.columns; i++) {
        int64_t row = block.row + i / block.columns;
        int64_t column = block.column + i % block.columns * LANES;
        Vector alpha = kind == ACTIVATION_PRELU ? vector_load_up_to(activation->slopes + column, lanes)
                                                : vector_splat(activation->alpha);
        Vector x = vector_load_up_to(rows->from + row * rows->stride + column, lanes);
        results[i] = vector_activate(kind, x, alpha, activation->beta);
    }
    UNROLL
    for (int i = 0; i < block.rows * block.columns; i++) {
        int64_t row = block.row + i / block.columns;
        int64_t column = block.column + i % block.columns * LANES;
        if (__builtin_expect(rows->addend != NULL, 0))
            results[i] += vector_load_up_to(rows->addend + row * rows->addend_stride + column, lanes);
        vector_store_up_to(rows->to + row * rows->stride + column, results[i], lanes);
    }
}

// The arguments are copies, which the compiler can see that no store changes.
INLINE void activate_rows(ActivationKind kind, Activation activation, Rows rows) {
    int64_t wide = rows.columns - rows.columns % (ABREAST * LANES);
    int64_t tall = rows.count - rows.count % ABREAST;
    for (int64_t row = 0; wide > 0 && row < rows.count; row++) {
        for (int64_t column = 0; column < wide; column += ABREAST * LANES)
            activate_block(kind, &activation, &rows, (Block){row, 1, column, ABREAST}, LANES);
    }
    for (int64_t column = wide; column < rows.columns; column += LANES) {
        int64_t row = 0;
        for (; row < tall && column + LANES <= rows.columns; row += ABREAST)
            activate_block(kind, &activation, &rows, (Block){row, ABREAST, column, 1}, LANES);
        for (; row < rows.count; row++)
            activate_block(kind, &activation, &rows, (Block){row, 1, column, 1}, rows.columns - column);
    }
}

// Swish nearly always has an alpha of 1, whose product the compiler then drops.
INLINE void activate_any_rows(ActivationKind kind, const Activation *activation, const Rows *rows) {
    if (kind == ACTIVATION_SWISH && activation->alpha == 1)
        activate_rows(kind, (Activation){kind, 1}, *rows);
    else
        activate_rows(kind, *activation, *rows);
}

#define DEFINE_LOOP(kind)                                                     \
    static void loop_##kind(const Activation *activation, const Rows *rows) { \
        activate_any_rows(kind, activation, rows);                            \
    }
#define LIST_LOOP(kind) loop_##kind,

ACTIVATION_KINDS(DEFINE_LOOP)

static void (*const loops[])(const Activation *, const Rows *) = {ACTIVATION_KINDS(LIST_LOOP)};

static void apply(const Activation *activation, const float *from, float *to, int64_t count) {
    loops[activation->kind](activation, &(Rows){from, to, .count = 1, .columns = count});
}

static void finish(const Epilogue *epilogue, float *output, int64_t stride, int64_t rows, int64_t columns) {
    const float *addend = epilogue->residual_is_last ? epilogue->residual : NULL;
    Rows all = {output, output, stride, addend, epilogue->residual_stride, rows, columns};
    if (stride == columns && (!addend || all.addend_stride == columns) &&
        epilogue->activation.kind != ACTIVATION_PRELU) {
        all.count = 1;
        all.columns = rows * columns;
    }
    loops[epilogue->activation.kind](&epilogue->activation, &all);
}

const ActivationKernels ISA_NAME(activation_kernels) = {apply, finish};
