// Reductions over any axes. The input is read once, in order, into totals of double or of 64-bit integers,
// so that a long sum of floats stays accurate and one of integers exact.
#include <math.h>

#include "graph/convert.h"
#include "ops/families.h"
#include "ops/walk.h"

typedef void (*ReduceRow)(void *totals, const void *in, const Walk *walk);

typedef enum Start { FROM_ZERO, FROM_ONE, FROM_LOWEST, FROM_HIGHEST } Start;

typedef struct Accumulation {
    Start start;
    ReduceRow rows[RABBET_UINT64 + 1]; // by the type that the input is read in
} Accumulation;

typedef struct Reduction {
    const Accumulation *accumulation;
    double (*finish)(double total); // if there is one, integers are reduced as floats
    bool averages;
} Reduction;

enum {
    LANES = 8 // independent totals for one row, so that each addition need not wait for the last
};

// `term` is a formula in the element x, and `merge` one in the totals a and b.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define REDUCE_ROW(name, In, Total, term, merge)                                       \
    static inline Total name##_term(Total x) {                                         \
        return term;                                                                   \
    }                                                                                  \
    static inline Total name##_merge(Total a, Total b) {                               \
        return merge;                                                                  \
    }                                                                                  \
    static void name(void *totals, const void *in, const Walk *walk) {                 \
        Total *y = (Total *)totals + walk->offsets[0];                                 \
        const In *x = (const In *)in + walk->offsets[1];                               \
        int64_t length = walk->length;                                                 \
        int64_t i = 0;                                                                 \
        if (walk->steps[0] == 1) {                                                     \
            for (; i < length; i++)                                                    \
                y[i] = name##_merge(y[i], name##_term(x[i]));                          \
            return;                                                                    \
        }                                                                              \
        Total total = *y;                                                              \
        if (length >= 2 * LANES) {                                                     \
            Total lanes[LANES];                                                        \
            for (; i < LANES; i++)                                                     \
                lanes[i] = name##_term(x[i]);                                          \
            for (; i + LANES <= length; i += LANES) {                                  \
                for (int lane = 0; lane < LANES; lane++)                               \
                    lanes[lane] = name##_merge(lanes[lane], name##_term(x[i + lane])); \
            }                                                                          \
            for (int lane = 0; lane < LANES; lane++)                                   \
                total = name##_merge(total, lanes[lane]);                              \
        }                                                                              \
        for (; i < length; i++)                                                        \
            total = name##_merge(total, name##_term(x[i]));                            \
        *y = total;                                                                    \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define ACCUMULATION(name, start, term, on_floats, on_signed, on_unsigned)         \
    REDUCE_ROW(name##_float32, float, double, term(FLOAT), on_floats)              \
    REDUCE_ROW(name##_float64, double, double, term(FLOAT), on_floats)             \
    REDUCE_ROW(name##_int64, int64_t, int64_t, term(SIGNED), (int64_t)(on_signed)) \
    REDUCE_ROW(name##_uint64, uint64_t, uint64_t, term(UNSIGNED), on_unsigned)     \
    static const Accumulation name = {start,                                       \
                                      {[RABBET_FLOAT32] = name##_float32,          \
                                       [RABBET_FLOAT64] = name##_float64,          \
                                       [RABBET_INT64] = name##_int64,              \
                                       [RABBET_UINT64] = name##_uint64}}

// The terms, for each kind of number. Signed integers wrap.
// clang-format off
#define ITSELF(kind) x
#define MAGNITUDE(kind) MAGNITUDE_##kind
#define MAGNITUDE_FLOAT fabs(x)
#define MAGNITUDE_SIGNED (x < 0 ? (int64_t)-(uint64_t)x : x)
#define MAGNITUDE_UNSIGNED x
#define SQUARE(kind) SQUARE_##kind
#define SQUARE_FLOAT (x * x)
#define SQUARE_SIGNED (int64_t)((uint64_t)x * (uint64_t)x)
#define SQUARE_UNSIGNED (x * x)

ACCUMULATION(sum, FROM_ZERO, ITSELF, a + b, (uint64_t)a + (uint64_t)b, a + b);
ACCUMULATION(magnitudes, FROM_ZERO, MAGNITUDE, a + b, (uint64_t)a + (uint64_t)b, a + b);
ACCUMULATION(squares, FROM_ZERO, SQUARE, a + b, (uint64_t)a + (uint64_t)b, a + b);
ACCUMULATION(product, FROM_ONE, ITSELF, a * b, (uint64_t)a * (uint64_t)b, a * b);
ACCUMULATION(maximum, FROM_LOWEST, ITSELF, isnan(b) ? b : MAX(b, a), MAX(a, b), MAX(a, b));
ACCUMULATION(minimum, FROM_HIGHEST, ITSELF, isnan(b) ? b : MIN(b, a), MIN(a, b), MIN(a, b));
// clang-format on

// The reduced axes as bits, for a known rank and known axes.
static Error *reduced_axes(const OpCall *call, const Shape *axes, unsigned *out_mask) {
    TRY(op_axis_mask(axes, call->inputs[0]->shape.rank, out_mask));
    if (axes->rank == 0 && !node_int(call->node, "noop_with_empty_axes"))
        *out_mask = ~0U;
    return NULL;
}

static Shape reduced_shape(const Shape *input, unsigned mask, bool keeps_dims) {
    Shape shape = SHAPE_SCALAR;
    for (int axis = 0; axis < input->rank; axis++) {
        if (!(mask >> axis & 1))
            shape.dims[shape.rank++] = input->dims[axis];
        else if (keeps_dims)
            shape.dims[shape.rank++] = 1;
    }
    return shape;
}

static Error *infer_reduce(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Shape *output = &call->outputs[0]->shape;
    bool keeps_dims = node_int(call->node, "keepdims") != 0;
    Shape axes;
    TRY(op_int_list(call, 1, &axes));
    if (input->rank == RANK_UNKNOWN) {
        if (axes.rank == 0 && !keeps_dims && !node_int(call->node, "noop_with_empty_axes"))
            *output = SHAPE_SCALAR;
    } else if (shape_is_static(&axes)) {
        unsigned mask = 0;
        TRY(reduced_axes(call, &axes, &mask));
        *output = reduced_shape(input, mask, keeps_dims);
    } else if (keeps_dims) {
        Shape ones = reduced_shape(input, ~0U, true);
        *output = shape_either(input, &ones);
    } else if (axes.rank != RANK_UNKNOWN) {
        REQUIRE(axes.rank <= input->rank, "%d axes are too many for rank %d", axes.rank, input->rank);
        *output = shape_of_rank(input->rank - axes.rank);
    }
    return NULL;
}

// One run of a reduction.
typedef struct Totals {
    DType dtype;
    Walk walk; // over the totals and the input
    const void *input;
    void *data;
    int64_t count;
} Totals;

// An empty set of integers gives the limit of their own type.
static void start_totals(const Totals *totals, Start start, DType dtype) {
    bool is_signed = dtype_in(dtype, DTYPES_SIGNED);
    uint64_t highest = UINT64_MAX >> (64 - dtype_bits(dtype) + is_signed);
    const uint64_t integers[] = {0, 1, is_signed ? ~highest : 0, highest};
    const double floats[] = {0, 1, -INFINITY, INFINITY};
    const void *element = totals->dtype == RABBET_FLOAT64 ? (const void *)&floats[start] : &integers[start];
    fill_elements(totals->data, element, sizeof(uint64_t), totals->count);
}

static Error *accumulate(const OpCall *call, const Accumulation *accumulation, DType read_dtype,
                         Totals *out_totals) {
    const Tensor *input = call->inputs[0];
    Shape axes;
    unsigned mask = 0;
    TRY(op_int_list(call, 1, &axes));
    TRY(reduced_axes(call, &axes, &mask));
    Shape kept = reduced_shape(&input->shape, mask, true);
    *out_totals = (Totals){
        .dtype = dtype_is_float(read_dtype) ? RABBET_FLOAT64 : read_dtype,
        .walk = walk_broadcast(&input->shape, 2, (const Shape *[]){&kept, &input->shape}),
        .input = op_read_as(call, 0, read_dtype),
        .data = arena_buffer(call->scratch, shape_count(&kept) * sizeof(uint64_t)),
        .count = shape_count(&kept),
    };
    start_totals(out_totals, accumulation->start, input->dtype);
    for (Walk walk = out_totals->walk; walk.rows_left > 0; walk_next(&walk))
        accumulation->rows[read_dtype](out_totals->data, out_totals->input, &walk);
    return NULL;
}

static void divide_totals(const Totals *totals, int64_t divisor) {
    if (totals->dtype == RABBET_FLOAT64) {
        for (int64_t i = 0; i < totals->count; i++)
            ((double *)totals->data)[i] /= (double)divisor;
    } else if (totals->dtype == RABBET_INT64) {
        for (int64_t i = 0; i < totals->count; i++)
            ((int64_t *)totals->data)[i] /= MAX(divisor, 1);
    } else {
        for (int64_t i = 0; i < totals->count; i++)
            ((uint64_t *)totals->data)[i] /= MAX(divisor, 1);
    }
}

static DType dtype_to_read(DType dtype, bool needs_floats) {
    if (dtype_is_float(dtype))
        return dtype == RABBET_FLOAT64 ? RABBET_FLOAT64 : RABBET_FLOAT32;
    if (needs_floats)
        return RABBET_FLOAT64;
    return dtype == RABBET_UINT64 ? RABBET_UINT64 : RABBET_INT64;
}

static Error *run_reduce(const OpCall *call) {
    const Reduction *reduction = call->node->op->detail;
    const Tensor *output = call->outputs[0];
    Totals totals;
    TRY(accumulate(call, reduction->accumulation, dtype_to_read(output->dtype, reduction->finish != NULL),
                   &totals));
    if (reduction->averages)
        divide_totals(&totals, tensor_count(call->inputs[0]) / totals.count);
    for (int64_t i = 0; i < totals.count && reduction->finish; i++)
        ((double *)totals.data)[i] = reduction->finish(((double *)totals.data)[i]);
    convert_elements(output->data, output->dtype, totals.data, totals.dtype, totals.count);
    return NULL;
}

// The exponentials are taken relative to the maximum, so that they cannot overflow.
static Error *run_log_sum_exp(const OpCall *call) {
    Totals totals;
    TRY(accumulate(call, &maximum, RABBET_FLOAT64, &totals));
    double *peaks = totals.data;
    double *sums = ARENA_ARRAY(call->scratch, double, totals.count);
    for (Walk walk = totals.walk; walk.rows_left > 0; walk_next(&walk)) {
        const double *x = (const double *)totals.input + walk.offsets[1];
        for (int64_t i = 0; i < walk.length; i++) {
            int64_t total = walk.offsets[0] + i * walk.steps[0];
            sums[total] += exp(x[i] - peaks[total]);
        }
    }
    for (int64_t i = 0; i < totals.count; i++)
        peaks[i] += isfinite(peaks[i]) ? log(sums[i]) : 0;
    convert_elements(call->outputs[0]->data, call->outputs[0]->dtype, peaks, RABBET_FLOAT64, totals.count);
    return NULL;
}

static double count_input(const OpCall *call) {
    return shape_is_static(&call->inputs[0]->shape) ? (double)tensor_count(call->inputs[0]) : 0;
}

#define REDUCES(accepted, kernel)                                                                      \
    1, 2, .attributes = RULES(INT_RULE("keepdims", 1), INT_RULE("noop_with_empty_axes", 0)),           \
          .shape_inputs = INPUT_BIT(1), .accepts = (accepted), .infer = infer_reduce, .run = (kernel), \
          .flops = count_input
#define REDUCES_BY(accepted, ...)                                 \
    REDUCES(accepted, run_reduce), .detail = &(const Reduction) { \
        __VA_ARGS__                                               \
    }

static const Op ops[] = {
    {"ReduceSum", REDUCES_BY(DTYPES_NUMBER, &sum)},
    {"ReduceMean", REDUCES_BY(DTYPES_NUMBER, &sum, .averages = true)},
    {"ReduceLogSum", REDUCES_BY(DTYPES_NUMBER, &sum, log)},
    {"ReduceL1", REDUCES_BY(DTYPES_NUMBER, &magnitudes)},
    {"ReduceSumSquare", REDUCES_BY(DTYPES_NUMBER, &squares)},
    {"ReduceL2", REDUCES_BY(DTYPES_NUMBER, &squares, sqrt)},
    {"ReduceProd", REDUCES_BY(DTYPES_NUMBER, &product)},
    {"ReduceMax", REDUCES_BY(DTYPES_NUMBER | DTYPE(BOOL), &maximum)},
    {"ReduceMin", REDUCES_BY(DTYPES_NUMBER | DTYPE(BOOL), &minimum)},
    {"ReduceLogSumExp", REDUCES(DTYPES_NUMBER, run_log_sum_exp)},
};

const OpFamily reduce_ops = {ops, COUNT_OF(ops)};
