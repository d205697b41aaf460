// Convolutions and pools.
#include <inttypes.h>

#include "formats/tflite/lower/families.h"
#include "formats/tflite/lower/layers.h"

static Error *take_sliding(Lowering *lowering, int rank, Sliding *out_sliding) {
    static const char *const strides[] = {"stride_d", "stride_h", "stride_w"};
    static const char *const dilations[] = {"dilation_d_factor", "dilation_h_factor", "dilation_w_factor"};
    int64_t padding = lowering_take_int(lowering, "padding", TFLITE_SAME);
    *out_sliding = (Sliding){rank, .channels_last = true, .is_same = padding == TFLITE_SAME};
    for (int i = 0; i < rank; i++) {
        out_sliding->strides[i] = lowering_take_int(lowering, strides[COUNT_OF(strides) - rank + i], 0);
        out_sliding->dilations[i] = lowering_take_int(lowering, dilations[COUNT_OF(dilations) - rank + i], 1);
    }
    REQUIRE(padding == TFLITE_SAME || padding == TFLITE_VALID, "there is no padding %" PRId64, padding);
    return NULL;
}

typedef struct Convolution {
    Sliding sliding;
    Value *x;
    Value *weights; // in the core's order
    Value *bias;
} Convolution;

static Error *take_convolution(Lowering *lowering, int input_slot, Ints order, Convolution *out_layer) {
    Value *weights = tflite_weights(lowering, input_slot);
    out_layer->x = lowering_input(lowering, input_slot);
    out_layer->weights = build_permuted_weights(lowering->builder, weights, order);
    out_layer->bias = tflite_bias(lowering, input_slot);
    TRY(take_sliding(lowering, order.count - 2, &out_layer->sliding));
    return require_rank(out_layer->x, order.count, "the input");
}

// The number of groups is implied by the shapes, and is otherwise taken to be the fallback.
static Error *lower_grouped(Lowering *lowering, const Convolution *layer, int64_t fallback) {
    Dim channels = shape_dim(value_shape(layer->x), -1);
    Dim members = shape_dim(value_shape(layer->weights), 1);
    int64_t groups = channels > 0 && members > 0 ? MAX(channels / members, 1) : fallback;
    return lower_to(lowering, build_convolution(lowering->builder, &layer->sliding, groups, layer->x,
                                                layer->weights, layer->bias));
}

// The weights are [filters, height, width, channels].
static Error *lower_conv_2d(Lowering *lowering) {
    Convolution layer;
    TRY(take_convolution(lowering, 0, INTS(0, 3, 1, 2), &layer));
    return lower_grouped(lowering, &layer, 1);
}

// [depth, height, width, channels, filters]
static Error *lower_conv_3d(Lowering *lowering) {
    Convolution layer;
    TRY(take_convolution(lowering, 0, INTS(4, 3, 0, 1, 2), &layer));
    return lower_grouped(lowering, &layer, 1);
}

// [1, height, width, filters]
static Error *lower_depthwise(Lowering *lowering) {
    Convolution layer;
    TRY(take_convolution(lowering, 0, INTS(3, 0, 1, 2), &layer));
    int64_t multiplier = lowering_take_int(lowering, "depth_multiplier", 1);
    return lower_grouped(lowering, &layer, shape_dim(value_shape(layer.weights), 0) / MAX(multiplier, 1));
}

// The inputs are the output's shape, the weights, the input and the bias.
static Error *lower_transposed(Lowering *lowering, Ints order) {
    Builder *builder = lowering->builder;
    Convolution layer;
    TRY(take_convolution(lowering, 2, order, &layer));
    Value *shape = build_cast(builder, lowering_input(lowering, 0), RABBET_INT64);
    REQUIRE(!shape_differs(value_shape(shape), &SHAPE(order.count)),
            "the output's shape must be a list of %d sizes, but has the shape %s", order.count,
            shape_text(value_shape(shape)).text);
    Value *sizes = build_stretch(builder, shape, 0, build_size(builder, 1), build_size(builder, -1));
    return lower_to(lowering, build_transposed_convolution(builder, &layer.sliding, 1, layer.x, layer.weights,
                                                           layer.bias, sizes));
}

// [filters, height, width, channels]
static Error *lower_transpose_conv(Lowering *lowering) {
    return lower_transposed(lowering, INTS(3, 0, 1, 2));
}

// [depth, height, width, filters, channels]
static Error *lower_conv_3d_transpose(Lowering *lowering) {
    return lower_transposed(lowering, INTS(4, 3, 0, 1, 2));
}

static Error *lower_pool(Lowering *lowering) {
    Sliding sliding;
    TRY(take_sliding(lowering, 2, &sliding));
    int64_t kernel[] = {lowering_take_int(lowering, "filter_height", 0),
                        lowering_take_int(lowering, "filter_width", 0)};
    Value *x = lowering_input(lowering, 0);
    TRY(require_rank(x, 4, "the input"));
    // Integers without a scale are pooled as they are.
    Builder *builder = lowering->builder;
    bool is_integer = dtype_in(x->tensor.dtype, DTYPES_INTEGER);
    Value *y = NULL;
    build_pool(builder, tflite_core_op(lowering), &sliding, kernel,
               is_integer ? build_cast(builder, x, RABBET_FLOAT32) : x, 1, &y);
    return lower_to(lowering,
                    is_integer ? build_cast(builder, build(builder, "Round", y), x->tensor.dtype) : y);
}

// The root of the mean square.
static Error *lower_l2_pool(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    lowering_set_input(lowering, 0, build(lowering->builder, "Mul", x, x));
    TRY(lower_pool(lowering));
    return lower_to(lowering, build(lowering->builder, "Sqrt", lowering->outputs[0]));
}

static const TfliteRule rules[] = {
    {"AVERAGE_POOL_2D", lower_pool, "AveragePool", ON_COPIES},
    {"CONV_2D", lower_conv_2d},
    {"CONV_3D", lower_conv_3d},
    {"CONV_3D_TRANSPOSE", lower_conv_3d_transpose},
    {"DEPTHWISE_CONV_2D", lower_depthwise},
    {"L2_POOL_2D", lower_l2_pool, "AveragePool"},
    {"MAX_POOL_2D", lower_pool, "MaxPool", ON_COPIES},
    {"TRANSPOSE_CONV", lower_transpose_conv},
};

const TfliteFamily tflite_convolution_lowerings = {"", rules, COUNT_OF(rules)};
