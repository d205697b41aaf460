// Pools, and the other ops that look through a sliding window.
#include <inttypes.h>
#include <math.h>

#include "formats/formulas/elementwise.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/layers.h"

typedef struct SlidingWindow {
    Sliding sliding;
    int64_t kernel[MAX_SPATIAL_RANK];
    Value *x;
} SlidingWindow;

static Error *read_window(Lowering *lowering, Ints kernel, Ints strides, Ints dilations,
                          SlidingWindow *out_window) {
    TRY(tensorflow_sliding(lowering, kernel.count - 2, strides, dilations, &out_window->sliding));
    out_window->x = tensorflow_ranked_input(lowering, 0, kernel.count);
    return tensorflow_spatial_entries(&out_window->sliding, "ksize", kernel, out_window->kernel);
}

// The core's pools take few integers.
static Value *build_poolable(Builder *builder, Value *x) {
    DTypeSet taken = DTYPES_FLOAT | DTYPE(INT8) | DTYPE(UINT8);
    return dtype_in(x->tensor.dtype, taken) ? x : build_cast(builder, x, RABBET_FLOAT64);
}

// Whether it takes runs of channels that do not overlap, at each position alone.
static bool pools_channels(Lowering *lowering, Ints kernel, Ints strides) {
    if (kernel.count != 4 || strides.count != 4 || kernel.items[3] <= 1 ||
        !tensorflow_channels_last(lowering))
        return false;
    bool holds = text_equal(tensorflow_core_op(lowering), "MaxPool");
    for (int axis = 0; axis < 4; axis++)
        holds &= kernel.items[axis] == strides.items[axis] && (axis == 3 || kernel.items[axis] == 1);
    return holds;
}

static Value *build_channel_maxima(Builder *builder, Value *x, int64_t run) {
    Value *length = build_size(builder, run);
    Value *count = build(builder, "Div", build_dim(builder, x, 3), length);
    Value *runs = build_reshaped(builder, x, VALUES(build_dims(builder, x, 0, 3), count, length));
    return build_with(builder, "ReduceMax", ATTRIBUTES(int_attribute("keepdims", 0)), runs,
                      build_size(builder, -1));
}

static Error *lower_pool_with(Lowering *lowering, Ints kernel, Ints strides) {
    Builder *builder = lowering->builder;
    if (pools_channels(lowering, kernel, strides))
        return lower_to(lowering, build_channel_maxima(builder, tensorflow_ranked_input(lowering, 0, 4),
                                                       kernel.items[3]));
    SlidingWindow window;
    TRY(read_window(lowering, kernel, strides, (Ints){0}, &window));
    Value *y = NULL;
    build_pool(builder, tensorflow_core_op(lowering), &window.sliding, window.kernel,
               build_poolable(builder, window.x), 1, &y);
    return lower_to(lowering, build_cast(builder, y, window.x->tensor.dtype));
}

static Error *lower_pool(Lowering *lowering) {
    return lower_pool_with(lowering, node_ints(lowering->node, "ksize"),
                           node_ints(lowering->node, "strides"));
}

static Error *lower_pool_by_inputs(Lowering *lowering) {
    int64_t lists[2][4];
    for (int i = 0; i < 2; i++) {
        const Value *list = lowering_input(lowering, 1 + i);
        if (!value_is_constant(list))
            return error_unsupported("ksize and strides must be constants");
        REQUIRE(shape_same(value_shape(list), &SHAPE(4)) && dtype_in(list->tensor.dtype, DTYPES_INDEX),
                "ksize and strides must be lists of 4 integers");
        for (int axis = 0; axis < 4; axis++)
            lists[i][axis] = tensor_int(&list->tensor, axis);
    }
    return lower_pool_with(lowering, (Ints){lists[0], 4}, (Ints){lists[1], 4});
}

// From indices into [batch, channels, area] to those into [batch, area, channels], or into one image.
static Value *build_indices_by_position(Builder *builder, Value *indices, Value *x, bool counts_batch) {
    Value *area = build(builder, "Mul", build_dim(builder, x, 1), build_dim(builder, x, 2));
    Value *channels = build_dim(builder, x, 3);
    Value *planes = build(builder, "Div", indices, area);
    Value *positions = build(builder, "Mod", indices, area);
    if (counts_batch) {
        Value *earlier = build(builder, "Mul", build(builder, "Div", planes, channels), area);
        positions = build(builder, "Add", positions, earlier);
    }
    Value *starts = build(builder, "Mul", positions, channels);
    return build(builder, "Add", starts, build(builder, "Mod", planes, channels));
}

// Only with the channels first can a pool that has indices be written as ONNX.
static Error *lower_pool_with_indices(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const Node *node = lowering->node;
    SlidingWindow window;
    TRY(read_window(lowering, node_ints(node, "ksize"), node_ints(node, "strides"), (Ints){0}, &window));
    window.sliding.channels_last = false;
    Value *planes = build_permuted(builder, build_poolable(builder, window.x), INTS(0, 3, 1, 2));
    Value *pooled[2];
    build_pool(builder, "MaxPool", &window.sliding, window.kernel, planes, 2, pooled);
    Value *largest = build_permuted(builder, pooled[0], INTS(0, 2, 3, 1));
    Value *indices =
        build_indices_by_position(builder, build_permuted(builder, pooled[1], INTS(0, 2, 3, 1)), window.x,
                                  lowering_take_int(lowering, "include_batch_in_index", 0));
    DType index_dtype = tensorflow_type_attribute(lowering, "Targmax", RABBET_INT64);
    lowering_set_outputs(lowering, VALUES(build_cast(builder, largest, window.x->tensor.dtype),
                                          build_cast(builder, indices, index_dtype)));
    return NULL;
}

// ---- Patches ----

// [batch, rows, columns, taps down, taps across, channels], with `fill` beyond the image.
static Value *build_patches(Builder *builder, const SlidingWindow *window, Value *x, double fill) {
    Value *beyond = build_scalar(builder, x->tensor.dtype, fill);
    for (int i = 1; i >= 0; i--)
        x = build_windows_along(builder, &window->sliding, i, window->kernel[i], x, beyond);
    return build_permuted(builder, x, INTS(0, 1, 3, 2, 4, 5));
}

static Error *read_patch_window(Lowering *lowering, Ints kernel, SlidingWindow *out_window) {
    REQUIRE(kernel.count == 4, "ksizes must have 4 entries, but has %d", kernel.count);
    return read_window(lowering, kernel, node_ints(lowering->node, "strides"),
                       node_ints(lowering->node, "rates"), out_window);
}

static Error *lower_patches(Lowering *lowering) {
    Builder *builder = lowering->builder;
    SlidingWindow window;
    TRY(read_patch_window(lowering, node_ints(lowering->node, "ksizes"), &window));
    Value *patches = build_patches(builder, &window, window.x, 0);
    Value *depth = build(builder, "ReduceProd", build_dims(builder, patches, 3, MAX_RANK));
    return lower_to(lowering,
                    build_reshaped(builder, patches, VALUES(build_dims(builder, patches, 0, 3), depth)));
}

// Greyscale dilation: the largest sum of a tap and the pixel under it.
static Error *lower_dilation(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *filter = tensorflow_ranked_input(lowering, 1, 3);
    Dim height = shape_dim(value_shape(filter), 0);
    Dim width = shape_dim(value_shape(filter), 1);
    if (!dim_is_known(height) || !dim_is_known(width))
        return error_unsupported("the filter's height and width must be known");
    SlidingWindow window;
    TRY(read_patch_window(lowering, INTS(1, height, width, 1), &window));
    DType dtype = window.x->tensor.dtype;
    DType real = dtype_is_float(dtype) ? dtype : RABBET_FLOAT64;
    Value *patches = build_patches(builder, &window, build_cast(builder, window.x, real), -INFINITY);
    Value *sums = build(builder, "Add", patches, build_cast(builder, filter, real));
    Value *largest = build_with(builder, "ReduceMax", ATTRIBUTES(int_attribute("keepdims", 0)), sums,
                                build_ints(builder, INTS(3, 4)));
    largest = build(builder, "Max", largest, build_cast(builder, build_limit(builder, dtype, false), real));
    return lower_to(lowering, build_cast(builder, largest, dtype));
}

static const TensorflowRule rules[] = {
    {"AvgPool", lower_pool, "AveragePool"},
    {"AvgPool3D", lower_pool, "AveragePool"},
    {"Dilation2D", lower_dilation},
    {"ExtractImagePatches", lower_patches},
    {"MaxPool", lower_pool, "MaxPool"},
    {"MaxPool3D", lower_pool, "MaxPool"},
    {"MaxPoolV2", lower_pool_by_inputs, "MaxPool"},
    {"MaxPoolWithArgmax", lower_pool_with_indices},
};

const TensorflowFamily tensorflow_pooling_lowerings = {rules, COUNT_OF(rules)};
