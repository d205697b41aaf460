// Resize, an axis at a time. Each pass sees its tensor as [outer, length, inner] and combines whole inner
// rows, so no layout is special.
#include "ops/resize.h"

#include <math.h>

#include "graph/convert.h"
#include "ops/families.h"
#include "ops/reals.h"

typedef struct AxisPass {
    const ResizeTaps *taps;
    const Tensor *from;
    const Tensor *to;
    int64_t from_length;
    int64_t to_length;
    int64_t inner;
} AxisPass;

static Shape resized_shape(const Resize *resize) {
    Shape shape = {resize->rank};
    for (int axis = 0; axis < resize->rank; axis++)
        shape.dims[axis] = resize->axes[axis].output;
    return shape;
}

static Error *infer_resize(const OpCall *call) {
    Resize resize;
    TRY(resize_resolve(call, &resize));
    call->outputs[0]->shape = resized_shape(&resize);
    return NULL;
}

// Inlined with a constant size, each memcpy is one move.
static inline void pick_rows_of(const AxisPass *pass, int64_t outer, int64_t size) {
    const uint8_t *from = (const uint8_t *)pass->from->data + outer * pass->from_length * size;
    uint8_t *to = (uint8_t *)pass->to->data + outer * pass->to_length * size;
    ResizeTaps taps = *pass->taps;
    for (int64_t i = 0, length = pass->to_length; i < length; i++) {
        if (taps.starts[i] < taps.starts[i + 1])
            memcpy(to + i * size, from + taps.sources[taps.starts[i]] * size, size);
    }
}

static void pick_rows(void *context, int64_t outer, int worker) {
    (void)worker;
    const AxisPass *pass = context;
    int64_t size = pass->inner * (int64_t)dtype_size(pass->to->dtype);
    if (size == sizeof(float))
        pick_rows_of(pass, outer, sizeof(float));
    else
        pick_rows_of(pass, outer, size);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define BLEND_ROWS(name, Type)                                                           \
    static void name(void *context, int64_t outer, int worker) {                         \
        (void)worker;                                                                    \
        const AxisPass *pass = context;                                                  \
        ResizeTaps taps = *pass->taps;                                                   \
        int64_t inner = pass->inner;                                                     \
        const Type *from = (Type *)pass->from->data + outer * pass->from_length * inner; \
        Type *to = (Type *)pass->to->data + outer * pass->to_length * inner;             \
        memset(to, 0, pass->to_length *inner * sizeof(Type));                            \
        for (int64_t i = 0; i < pass->to_length; i++, to += inner) {                     \
            for (int64_t tap = taps.starts[i]; tap < taps.starts[i + 1]; tap++) {        \
                const Type *row = from + taps.sources[tap] * inner;                      \
                Type weight = (Type)taps.weights[tap];                                   \
                for (int64_t j = 0; j < inner; j++)                                      \
                    to[j] += weight * row[j];                                            \
            }                                                                            \
        }                                                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

BLEND_ROWS(blend_float32, float)
BLEND_ROWS(blend_float64, double)

// Fills in the target's shape, and its memory unless it has some.
static void resample(const OpCall *call, const Resize *resize, const ResizeTaps *taps, int axis,
                     const Tensor *from, Tensor *to) {
    to->shape = from->shape;
    to->shape.dims[axis] = resize->axes[axis].output;
    if (!to->data)
        to->data = arena_buffer(call->scratch, tensor_bytes(to));
    AxisPass pass = {taps,
                     from,
                     to,
                     from->shape.dims[axis],
                     to->shape.dims[axis],
                     shape_product(&to->shape, axis + 1, to->shape.rank)};
    PoolTask blend = to->dtype == RABBET_FLOAT32 ? blend_float32 : blend_float64;
    pool_run(pool_for_work(call, (double)tensor_count(to)), shape_product(&to->shape, 0, axis),
             resize->mode == RESIZE_NEAREST ? pick_rows : blend, &pass);
}

// Axes that shrink go first, so that no intermediate is larger than both ends. Inner axes, which have
// short rows, go while the tensor is smallest.
int resize_order_passes(const Resize *resize, const ResizeTaps *taps, int *out_axes) {
    int count = 0;
    for (int axis = 0; axis < resize->rank; axis++) {
        if (resize->axes[axis].output < resize->axes[axis].input)
            out_axes[count++] = axis;
    }
    for (int axis = resize->rank - 1; axis >= 0; axis--) {
        if (resize->axes[axis].output >= resize->axes[axis].input && !taps[axis].is_identity)
            out_axes[count++] = axis;
    }
    return count;
}

// As in ONNX Runtime, plain linear interpolation drops the fraction and the other filters round.
static void make_integers(const Resize *resize, double *values, int64_t count, DType dtype) {
    bool is_signed = dtype_in(dtype, DTYPES_SIGNED);
    double limit = dtype == RABBET_BOOL ? 2 : ldexp(1, dtype_bits(dtype) - is_signed);
    double lowest = is_signed ? -limit : 0;
    double highest = nextafter(limit, 0);
    // Enough that a blend of equal elements cannot fall short of them.
    const double slack = 1 + 0x1p-48;
    bool truncates = resize->mode == RESIZE_LINEAR && !resize->antialiases;
    for (int64_t i = 0; i < count; i++) {
        double whole = truncates ? trunc(values[i] * slack) : round(values[i]);
        values[i] = trunc(CLAMP(whole, lowest, highest));
    }
}

static void extrapolate(const OpCall *call, const ResizeTaps *taps, int axis) {
    const Tensor *output = call->outputs[0];
    const Shape *shape = &output->shape;
    int64_t size = (int64_t)dtype_size(output->dtype);
    int64_t inner = shape_product(shape, axis + 1, shape->rank);
    int64_t outer = shape_product(shape, 0, axis);
    uint64_t filler = 0;
    convert_elements(&filler, output->dtype, &(float){node_float(call->node, "extrapolation_value")},
                     RABBET_FLOAT32, 1);
    for (int64_t i = 0; i < shape->dims[axis]; i++) {
        for (int64_t block = 0; block < outer && taps->starts[i] == taps->starts[i + 1]; block++) {
            uint8_t *row = (uint8_t *)output->data + (block * shape->dims[axis] + i) * inner * size;
            for (int64_t j = 0; j < inner; j++)
                memcpy(row + j * size, &filler, size);
        }
    }
}

static DType working_dtype(const Resize *resize, DType dtype) {
    if (resize->mode == RESIZE_NEAREST)
        return dtype;
    return dtype_is_float(dtype) && dtype != RABBET_FLOAT64 ? RABBET_FLOAT32 : RABBET_FLOAT64;
}

static Error *run_resize(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    Resize resize;
    TRY(resize_resolve(call, &resize));
    ResizeTaps taps[MAX_RANK];
    for (int axis = 0; axis < resize.rank; axis++)
        taps[axis] = resize_taps(call->scratch, &resize, axis);
    int axes[MAX_RANK];
    int passes = resize_order_passes(&resize, taps, axes);

    DType dtype = passes > 0 ? working_dtype(&resize, output->dtype) : output->dtype;
    Tensor current = {dtype, .shape = call->inputs[0]->shape, .data = (void *)op_read_as(call, 0, dtype)};
    for (int i = 0; i < passes; i++) {
        Tensor next = {dtype, .data = i == passes - 1 && dtype == output->dtype ? output->data : NULL};
        resample(call, &resize, &taps[axes[i]], axes[i], &current, &next);
        current = next;
    }
    if (dtype != output->dtype && !dtype_is_float(output->dtype))
        make_integers(&resize, current.data, tensor_count(output), output->dtype);
    if (current.data != output->data)
        convert_elements(output->data, output->dtype, current.data, dtype, tensor_count(output));
    for (int i = 0; i < passes; i++)
        extrapolate(call, &taps[axes[i]], axes[i]);
    return NULL;
}

static const Op ops[] = {
    {"Resize", 1, 4,
     .attributes =
         RULES(STRING_RULE("mode", "nearest"), STRING_RULE("nearest_mode", "round_prefer_floor"),
               STRING_RULE("coordinate_transformation_mode", "half_pixel"),
               STRING_RULE("keep_aspect_ratio_policy", "stretch"), FLOAT_RULE("cubic_coeff_a", -0.75F),
               FLOAT_RULE("extrapolation_value", 0), INT_RULE("exclude_outside", 0), INT_RULE("antialias", 0),
               OPTIONAL_RULE("axes", INTS)),
     .shape_inputs = INPUT_BIT(2) | INPUT_BIT(3), .accepts = DTYPES_NUMBER | DTYPE(BOOL),
     .infer = infer_resize, .run = run_resize},
};

const OpFamily resize_ops = {ops, COUNT_OF(ops)};
