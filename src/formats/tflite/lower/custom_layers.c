// MediaPipe's custom layers, and the TensorFlow ops that Circle files hold as custom ones.
#include "formats/formulas/extents.h"
#include "formats/tflite/lower/families.h"
#include "formats/tflite/lower/layers.h"

// MediaPipe's options are the memory of a C struct of int32, which begins with these.
enum { PADDING, STRIDE_WIDTH, STRIDE_HEIGHT, FILTER_WIDTH, FILTER_HEIGHT, ACTIVATION, POOL_FIELDS };
enum { CONVOLUTION_FIELDS = STRIDE_HEIGHT + 1 };
enum { PADS_SAME = 1, PADS_VALID };

typedef struct WindowOptions {
    Sliding sliding;
    int64_t kernel[2];
    int64_t activation;
} WindowOptions;

static Error *read_options(Lowering *lowering, int field_count, WindowOptions *out_options) {
    const TfliteNodeRecord *record = lowering->node->record;
    int32_t fields[POOL_FIELDS] = {[FILTER_WIDTH] = 1, [FILTER_HEIGHT] = 1};
    size_t size = field_count * sizeof(int32_t);
    REQUIRE(record && record->custom_options.size >= size, "its options must have at least %zu bytes", size);
    memcpy(fields, record->custom_options.data, size);
    *out_options =
        (WindowOptions){{2, .channels_last = true, .is_same = fields[PADDING] == PADS_SAME,
                         .strides = {fields[STRIDE_HEIGHT], fields[STRIDE_WIDTH]}, .dilations = {1, 1}},
                        {fields[FILTER_HEIGHT], fields[FILTER_WIDTH]},
                        fields[ACTIVATION]};
    REQUIRE(fields[PADDING] == PADS_SAME || fields[PADDING] == PADS_VALID, "there is no padding %d",
            fields[PADDING]);
    for (int i = STRIDE_WIDTH; i <= FILTER_HEIGHT; i++)
        REQUIRE(fields[i] > 0, "a stride or a window's size cannot be %d", fields[i]);
    return require_rank(lowering_input(lowering, 0), 4, "the input");
}

// The height and width that the windows cover, if each pixel of the input becomes one.
static Value *build_reach(Builder *builder, Value *x, Value *kernel, Value *strides) {
    Value *last = build_with_number(builder, "Sub", build_dims(builder, x, 1, 3), 1);
    return build(builder, "Add", build(builder, "Mul", last, strides), kernel);
}

// Several sizes of the result suit SAME. The file's own holds, as in XNNPACK, unless the input was resized.
static Value *build_declared_sizes(Lowering *lowering, const Sliding *sliding) {
    const Node *node = lowering->node;
    if (!sliding->is_same || node->output_count == 0 || !node->outputs[0] ||
        value_rank(node->outputs[0]) != 4)
        return NULL;
    const Dim *sizes = value_shape(node->outputs[0])->dims + 1;
    for (int i = 0; i < 2; i++) {
        Dim given = shape_dim(value_shape(lowering_input(lowering, 0)), 1 + i);
        if (sizes[i] <= 0 || divide_up(sizes[i], sliding->strides[i]) != given)
            return NULL;
    }
    return build_ints(lowering->builder, (Ints){sizes, 2});
}

// Otherwise SAME takes off as much padding as a convolution would add to the input, as in MediaPipe's kernel.
static Error *lower_transposed_convolution(Lowering *lowering) {
    Builder *builder = lowering->builder;
    WindowOptions options;
    TRY(read_options(lowering, CONVOLUTION_FIELDS, &options));
    Value *x = lowering_input(lowering, 0);
    Value *weights = lowering_input(lowering, 1);
    Value *kernel = build_dims(builder, weights, 1, 3);
    Value *strides = build_ints(builder, (Ints){options.sliding.strides, 2});
    if (options.sliding.is_same) {
        Value *last = build_with_number(builder, "Sub", build_dims(builder, x, 1, 3), 1);
        Value *kept = build_with_number(builder, "Add", build(builder, "Mod", last, strides), 1);
        kernel = build(builder, "Min", kernel, kept);
    }
    Value *sizes = build_declared_sizes(lowering, &options.sliding);
    sizes = sizes ? sizes : build_reach(builder, x, kernel, strides);
    weights = build_permuted_weights(builder, weights, INTS(3, 0, 1, 2));
    return lower_to(lowering, build_transposed_convolution(builder, &options.sliding, 1, x, weights,
                                                           tflite_bias(lowering, 0), sizes));
}

// How far into its window each of a pool's `places` lies, along the height (0) or the width (1).
static Value *build_taps(Builder *builder, const WindowOptions *options, int i, Value *size, Value *places) {
    int64_t stride = options->sliding.strides[i];
    Value *starts = build_counting(builder, build_dim(builder, places, 1 + i));
    starts = build(builder, "Mul", starts, build_int(builder, stride));
    if (options->sliding.is_same)
        starts = build(builder, "Sub", starts, build_same_padding(builder, size, options->kernel[i], stride));
    return build(builder, "Sub", places, build_aligned(builder, starts, places, 1 + i));
}

// An index counts taps within the window. It is a float, with a tenth added so that truncation is safe.
static Error *lower_pool_with_indices(Lowering *lowering) {
    Builder *builder = lowering->builder;
    WindowOptions options;
    TRY(read_options(lowering, POOL_FIELDS, &options));
    Value *x = lowering_input(lowering, 0);
    // Only with the channels first can a pool that has indices be written as ONNX.
    options.sliding.channels_last = false;
    Value *pooled[2];
    build_pool(builder, "MaxPool", &options.sliding, options.kernel,
               build_permuted(builder, x, INTS(0, 3, 1, 2)), 2, pooled);
    Value *largest = build_permuted(builder, pooled[0], INTS(0, 2, 3, 1));
    Value *places = build_permuted(builder, pooled[1], INTS(0, 2, 3, 1));
    Value *height = build_dim(builder, x, 1);
    Value *width = build_dim(builder, x, 2);
    Value *rows = build(builder, "Mod", build(builder, "Div", places, width), height);
    Value *down = build_taps(builder, &options, 0, height, rows);
    Value *across = build_taps(builder, &options, 1, width, build(builder, "Mod", places, width));
    Value *taps =
        build(builder, "Add", across, build(builder, "Mul", down, build_int(builder, options.kernel[1])));
    Value *indices = build_with_number(builder, "Add", build_cast(builder, taps, RABBET_FLOAT32), 0.1);
    lowering_set_outputs(lowering, VALUES(tflite_activate(builder, largest, options.activation), indices));
    return NULL;
}

// Each element goes to the tap of its window that the index names. The result has the axes [batch, height,
// tap down, width, tap across, channels].
static Value *build_unpooled_by_taps(Builder *builder, Value *x, Value *indices, const int64_t *kernel) {
    Value *tap_axes = build_ints(builder, INTS(2, 4));
    Value *taps = build_counting(builder, build_size(builder, kernel[0] * kernel[1]));
    taps = build(builder, "Reshape", taps, build_ints(builder, INTS(kernel[0], 1, kernel[1], 1)));
    Value *chosen = build(builder, "Unsqueeze", build(builder, "Floor", indices), tap_axes);
    Value *is_chosen = build(builder, "Equal", chosen, build_cast(builder, taps, RABBET_FLOAT32));
    return build(builder, "Where", is_chosen, build(builder, "Unsqueeze", x, tap_axes),
                 build_scalar(builder, x->tensor.dtype, 0));
}

// Each element goes to the place in its image that the index names.
static Value *build_unpooled_by_places(Builder *builder, Value *x, Value *indices, Value *shape) {
    Value *zeros = build_zeros(builder, x->tensor.dtype, shape);
    return build_with(builder, "ScatterElements", ATTRIBUTES(int_attribute("axis", 1)),
                      build(builder, "Flatten", zeros), build(builder, "Flatten", indices),
                      build(builder, "Flatten", x));
}

// For windows that overlap or leave gaps. The result has the same size all the same, and is the middle of
// what they cover, or that and zeros after it. Of two elements for one place, the later stays.
static Value *build_unpooled_by_strided_taps(Builder *builder, const WindowOptions *options, Value *x,
                                             Value *indices) {
    Value *kernel = build_ints(builder, (Ints){options->kernel, 2});
    Value *sizes = build(builder, "Mul", build_dims(builder, x, 1, 3), kernel);
    Value *reach = build_reach(builder, x, kernel, build_ints(builder, (Ints){options->sliding.strides, 2}));
    reach = build(builder, "Max", reach, sizes);
    Value *shape =
        build_joined(builder, 0, VALUES(build_dim(builder, x, 0), reach, build_dim(builder, x, 3)));
    Value *taps = build_cast(builder, indices, RABBET_INT64);
    Value *width = build_int(builder, options->kernel[1]);
    Value *offsets[] = {build(builder, "Div", taps, width), build(builder, "Mod", taps, width),
                        build_int(builder, 0)};
    Value *places = build_int(builder, 0);
    for (int i = 0; i < 3; i++) {
        Value *starts = build(builder, "Mul", build_counting(builder, build_dim(builder, x, 1 + i)),
                              build_int(builder, i < 2 ? options->sliding.strides[i] : 1));
        places = build(builder, "Add", build(builder, "Mul", places, build_member(builder, shape, 1 + i)),
                       build(builder, "Add", offsets[i], build_aligned(builder, starts, x, 1 + i)));
    }
    Value *y = build_reshaped(builder, build_unpooled_by_places(builder, x, places, shape), VALUES(shape));
    Value *first = build_with_number(builder, "Div", build(builder, "Sub", reach, sizes), 2);
    return build(builder, "Slice", y, first, build(builder, "Add", first, sizes),
                 build_ints(builder, INTS(1, 2)));
}

// MediaPipe's indices are floats, as above. TensorFlow Addons' op of the same name has integer ones.
static Error *lower_unpool(Lowering *lowering) {
    Builder *builder = lowering->builder;
    WindowOptions options;
    TRY(read_options(lowering, POOL_FIELDS, &options));
    Value *x = lowering_input(lowering, 0);
    Value *indices = lowering_input(lowering, 1);
    bool counts_taps = dtype_is_float(indices->tensor.dtype);
    if (counts_taps && memcmp(options.kernel, options.sliding.strides, sizeof options.kernel) != 0)
        return lower_to(lowering, build_unpooled_by_strided_taps(builder, &options, x, indices));
    Value *strides = build_ints(builder, (Ints){options.sliding.strides, 2});
    Value *kernel = options.sliding.is_same ? strides : build_ints(builder, (Ints){options.kernel, 2});
    Value *sizes = build_reach(builder, x, kernel, strides);
    Value *shape =
        build_joined(builder, 0, VALUES(build_dim(builder, x, 0), sizes, build_dim(builder, x, 3)));
    Value *y = counts_taps ? build_unpooled_by_taps(builder, x, indices, options.kernel)
                           : build_unpooled_by_places(builder, x, indices, shape);
    return lower_to(lowering, build_reshaped(builder, y, VALUES(shape)));
}

static Error *lower_product(Lowering *lowering) {
    bool is_batched = node_is(lowering->node, "BatchMatMulV2");
    bool swaps_x = lowering_take_int(lowering, is_batched ? "adj_x" : "transpose_a", 0);
    bool swaps_y = lowering_take_int(lowering, is_batched ? "adj_y" : "transpose_b", 0);
    return lower_to(lowering, build_batch_product(lowering->builder, lowering_input(lowering, 0), swaps_x,
                                                  lowering_input(lowering, 1), swaps_y));
}

static const TfliteRule rules[] = {
    {"AddV2", .core_op = "Add"},
    {"BatchMatMulV2", lower_product},
    {"Convolution2DTransposeBias", lower_transposed_convolution},
    {"MatMul", lower_product},
    {"MaxPoolingWithArgmax2D", lower_pool_with_indices},
    {"MaxUnpooling2D", lower_unpool},
};

const TfliteFamily tflite_custom_layer_lowerings = {CUSTOM_DOMAIN, rules, COUNT_OF(rules)};
