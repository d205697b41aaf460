// Convolutions, and the gradients that serve as transposed ones. A filter is [taps..., channels, filters].
#include <inttypes.h>

#include "formats/formulas/arranging.h"
#include "formats/formulas/images.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/layers.h"

typedef struct Convolution {
    Sliding sliding;
    bool is_depthwise; // the filter then ends with [channels, filters of each]
    Value *filter;
} Convolution;

static Error *read_convolution(Lowering *lowering, int filter_slot, Convolution *out_layer) {
    Ints strides = node_ints(lowering->node, "strides");
    TRY(tensorflow_sliding(lowering, strides.count - 2, strides, node_ints(lowering->node, "dilations"),
                           &out_layer->sliding));
    out_layer->is_depthwise = strstr(lowering->node->op_name, "Depthwise") != NULL;
    out_layer->filter = tensorflow_ranked_input(lowering, filter_slot, strides.count);
    return NULL;
}

// In the core's order, which is the same for a convolution and for its gradient.
static Value *build_weights(Builder *builder, const Convolution *layer) {
    int rank = layer->sliding.rank;
    int64_t order[MAX_RANK] = {rank + !layer->is_depthwise, rank + layer->is_depthwise};
    for (int i = 0; i < rank; i++)
        order[2 + i] = i;
    Value *weights = build_permuted_weights(builder, layer->filter, (Ints){order, rank + 2});
    if (layer->is_depthwise && shape_dim(value_shape(weights), 1) != 1) {
        Value *filters =
            build(builder, "Mul", build_dim(builder, weights, 0), build_dim(builder, weights, 1));
        Value *taps = build_dims(builder, weights, 2, MAX_RANK);
        weights = build_reshaped(builder, weights, VALUES(filters, build_size(builder, 1), taps));
    }
    return weights;
}

// The core's convolutions take no integers.
static Value *build_real(Builder *builder, Value *value) {
    return dtype_in(value->tensor.dtype, DTYPES_INTEGER) ? build_cast(builder, value, RABBET_FLOAT64) : value;
}

// Only the shapes tell of groups. Where they are open there is taken to be one, which each plan checks.
static int64_t count_groups(Builder *builder, const Convolution *layer, Dim channels) {
    Dim members = shape_dim(value_shape(layer->filter), -2);
    if (!layer->is_depthwise)
        return channels > 0 && members > 0 ? MAX(channels / members, 1) : 1;
    if (!dim_is_known(dim_merge(channels, members)))
        builder_fail(builder, error_unsupported("the number of channels must be known"));
    return dim_merge(channels, members);
}

static Value *build_on_images(Builder *builder, const Convolution *layer, Value *x) {
    Dim channels = shape_dim(value_shape(x), layer->sliding.channels_last ? -1 : 1);
    int64_t groups = count_groups(builder, layer, channels);
    Value *weights = build_real(builder, build_weights(builder, layer));
    Value *y = build_convolution(builder, &layer->sliding, groups, build_real(builder, x), weights, NULL);
    return build_cast(builder, y, x->tensor.dtype);
}

static Value *build_on_batches(Builder *builder, const Convolution *layer, Value *x, int batch_rank) {
    Value *batch = build_dims(builder, x, 0, batch_rank);
    Value *count = build(builder, "ReduceProd", batch);
    Value *images = build_reshaped(builder, x, VALUES(count, build_dims(builder, x, batch_rank, MAX_RANK)));
    Value *y = build_on_images(builder, layer, images);
    return build_reshaped(builder, y, VALUES(batch, build_dims(builder, y, 1, MAX_RANK)));
}

static Error *lower_convolution(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Convolution layer;
    TRY(read_convolution(lowering, 1, &layer));
    int rank = layer.sliding.rank + 2;
    Value *x = lowering_input(lowering, 0);
    Value *y = value_rank(x) > rank || value_rank(x) == rank - 1
                   ? build_on_batches(builder, &layer, x, value_rank(x) - rank + 1)
                   : build_on_images(builder, &layer, tensorflow_ranked_input(lowering, 0, rank));
    return lower_to(lowering, tensorflow_apply_fused(lowering, y, 2, layer.sliding.channels_last));
}

// The paddings and the filter are the inputs from `slot` on.
static Error *lower_mirrored(Lowering *lowering, Value *x, int slot) {
    Builder *builder = lowering->builder;
    const char *mode = lowering_take_string(lowering, "mode", "");
    bool repeats_edge = text_equal(mode, "SYMMETRIC");
    REQUIRE(repeats_edge || text_equal(mode, "REFLECT"), "the mode must be REFLECT or SYMMETRIC, but is '%s'",
            mode);
    Convolution layer;
    TRY(read_convolution(lowering, slot + 1, &layer));
    x = build_mirror_border(builder, x, lowering_input(lowering, slot), repeats_edge);
    return lower_to(lowering, build_on_images(builder, &layer, x));
}

static Error *lower_padded(Lowering *lowering) {
    return lower_mirrored(lowering, tensorflow_ranked_input(lowering, 0, 4), 1);
}

static Error *lower_resized(Lowering *lowering) {
    PixelGrid grid = {.aligns_corners = lowering_take_int(lowering, "resize_align_corners", 0)};
    Value *x = tensorflow_ranked_input(lowering, 0, 4);
    return lower_mirrored(lowering,
                          build_bilinear_resize(lowering->builder, x, lowering_input(lowering, 1), grid), 2);
}

// The inputs are the result's shape, or its spatial part alone, the filter and the images.
static Error *lower_transposed(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Convolution layer;
    TRY(read_convolution(lowering, 1, &layer));
    int rank = layer.sliding.rank;
    Value *sizes = build_cast(builder, tensorflow_ranked_input(lowering, 0, 1), RABBET_INT64);
    Dim length = tensor_count(&sizes->tensor);
    REQUIRE(!dim_differs(length, rank) || length == rank + 2,
            "input_sizes must have %d or %d entries, but has %" PRId64, rank, rank + 2, length);
    Dim channels = DIM_UNKNOWN;
    if (length == rank + 2)
        channels = tensor_element(&sizes->tensor, layer.sliding.channels_last ? rank + 1 : 1);
    // Of the whole shape it keeps the middle or the end, and of the spatial sizes all.
    Value *first = build_with_number(builder, "Sub", build(builder, "Shape", sizes), rank);
    first = build_with_number(builder, "Div", first, layer.sliding.channels_last ? 2 : 1);
    sizes = build_stretch(builder, sizes, 0, first, build_with_number(builder, "Add", first, rank));
    Value *x = tensorflow_ranked_input(lowering, 2, rank + 2);
    int64_t groups = count_groups(builder, &layer, channels);
    Value *weights = build_real(builder, build_weights(builder, &layer));
    Value *y = build_transposed_convolution(builder, &layer.sliding, groups, build_real(builder, x), weights,
                                            NULL, sizes);
    return lower_to(lowering, build_cast(builder, y, x->tensor.dtype));
}

// The first version takes a tensor of the result's shape.
static Error *lower_transposed_like(Lowering *lowering) {
    lowering_set_input(lowering, 0, build(lowering->builder, "Shape", lowering_input(lowering, 0)));
    return lower_transposed(lowering);
}

static const TensorflowRule rules[] = {
    {"Conv", lower_convolution},
    {"Conv2D", lower_convolution},
    {"Conv2DBackpropInput", lower_transposed},
    {"Conv2DBackpropInputV2", lower_transposed_like},
    {"Conv3D", lower_convolution},
    {"Conv3DBackpropInput", lower_transposed_like},
    {"Conv3DBackpropInputV2", lower_transposed},
    {"DepthwiseConv2dNative", lower_convolution},
    {"DepthwiseConv2dNativeBackpropInput", lower_transposed},
    {"FusedPadConv2D", lower_padded},
    {"FusedResizeAndPadConv2D", lower_resized},
    {"_FusedConv2D", lower_convolution},
    {"_FusedConv3D", lower_convolution},
    {"_FusedDepthwiseConv2dNative", lower_convolution},
};

const TensorflowFamily tensorflow_convolution_lowerings = {rules, COUNT_OF(rules)};
