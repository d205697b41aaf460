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

INLINE void activate_lanes(ActivationKind kind, const Activation *activation, const Rows *rows, int64_t row,
                           int64_t column, int64_t lanes) {
    Vector alpha = kind == ACTIVATION_PRELU ? vector_load_up_to(activation->slopes + column, lanes)
                                            : vector_splat(activation->alpha);
    Vector x = vector_load_up_to(rows->from + row * rows->stride + column, lanes);
    x = vector_activate(kind, x, alpha, activation->beta);
    if (rows->addend)
        x += vector_load_up_to(rows->addend + row * rows->addend_stride + column, lanes);
    vector_store_up_to(rows->to + row * rows->stride + column, x, lanes);
}

// The arguments are copies, which the compiler can see that no store changes.
INLINE void activate_rows(ActivationKind kind, Activation activation, Rows rows) {
    for (int64_t row = 0; row < rows.count; row++) {
        int64_t column = 0;
        for (; column + LANES <= rows.columns; column += LANES)
            activate_lanes(kind, &activation, &rows, row, column, LANES);
        if (column < rows.columns)
            activate_lanes(kind, &activation, &rows, row, column, rows.columns - column);
    }
}

#define DEFINE_LOOP(kind)                                                     \
    static void loop_##kind(const Activation *activation, const Rows *rows) { \
        activate_rows(kind, *activation, *rows);                              \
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
    loops[epilogue->activation.kind](&epilogue->activation, &all);
}

const ActivationKernels ISA_NAME(activation_kernels) = {apply, finish};
