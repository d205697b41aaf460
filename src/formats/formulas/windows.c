#include "formats/formulas/windows.h"

#include <inttypes.h>

#include "formats/formulas/extents.h"

Value *build_permuted_weights(Builder *builder, Value *weights, Ints order) {
    const Node *node = weights->producer;
    if (!node_is(node, "DequantizeLinear") || value_rank(weights) != order.count)
        return build_permuted(builder, weights, order);
    Value *operands[3];
    for (int slot = 0; slot < COUNT_OF(operands); slot++) {
        Value *operand = node_input(node, slot);
        bool moves = operand && value_rank(operand) == order.count;
        operands[slot] = moves ? build_permuted(builder, operand, order) : operand;
    }
    int64_t old_axis = node_int(node, "axis");
    int axis = 0;
    while (axis < order.count - 1 && order.items[axis] != old_axis + (old_axis < 0 ? order.count : 0))
        axis++;
    AttributeList attributes =
        ATTRIBUTES(int_attribute("axis", axis), int_attribute("block_size", node_int(node, "block_size")));
    return build_value(builder, "DequantizeLinear", attributes, (ValueList){operands, COUNT_OF(operands)});
}

Value *build_same_padding(Builder *builder, Value *size, int64_t span, int64_t stride) {
    Value *past_last_start =
        build(builder, "Mod", build_with_number(builder, "Sub", size, 1), build_int(builder, MAX(stride, 1)));
    Value *total = build(builder, "Sub", build_int(builder, span - 1), past_last_start);
    return build_with_number(builder, "Div", build_with_number(builder, "Max", total, 0), 2);
}

// With room for those of any one op.
typedef struct WindowAttributes {
    Attribute items[6];
    int count;
} WindowAttributes;

static WindowAttributes describe(const Sliding *sliding, Attribute own) {
    int rank = sliding->rank;
    return (WindowAttributes){{own, int_attribute("channels_last", sliding->channels_last),
                               ints_attribute("strides", (Ints){sliding->strides, rank}),
                               ints_attribute("dilations", (Ints){sliding->dilations, rank}),
                               sliding->is_same ? string_attribute("auto_pad", "SAME_UPPER")
                                                : ints_attribute("pads", (Ints){sliding->pads, 2 * rank})},
                              .count = 5};
}

static bool is_small(int64_t number, int64_t least) {
    return number >= least && number <= INT32_MAX;
}

// ONNX Runtime refuses auto_pad on a dilated convolution, so its padding is spelled out if it can be.
static Sliding with_dilated_pads(const Sliding *sliding, const Value *x, const Value *weights) {
    Sliding padded = *sliding;
    padded.is_same = false;
    bool is_dilated = false;
    for (int i = 0; i < sliding->rank; i++) {
        int64_t stride = sliding->strides[i];
        Dim size = stride == 1 ? 1 : shape_dim(value_shape(x), i + (sliding->channels_last ? 1 : 2));
        Dim kernel = shape_dim(value_shape(weights), 2 + i);
        if (!is_small(stride, 1) || !is_small(size, 1) || !is_small(kernel, 1) ||
            !is_small(sliding->dilations[i], 1))
            return *sliding;
        int64_t total = MAX((kernel - 1) * sliding->dilations[i] - (size - 1) % stride, 0);
        padded.pads[i] = total / 2;
        padded.pads[sliding->rank + i] = total - total / 2;
        is_dilated |= sliding->dilations[i] > 1;
    }
    return is_dilated && sliding->is_same ? padded : *sliding;
}

Value *build_convolution(Builder *builder, const Sliding *sliding, int64_t groups, Value *x, Value *weights,
                         Value *bias) {
    Sliding padded = with_dilated_pads(sliding, x, weights);
    WindowAttributes window = describe(&padded, int_attribute("group", groups));
    return build_with(builder, "Conv", ((AttributeList){window.items, window.count}), x, weights, bias);
}

void build_pool(Builder *builder, const char *op_name, const Sliding *sliding, const int64_t *kernel,
                Value *x, int output_count, Value **out_outputs) {
    WindowAttributes window =
        describe(sliding, ints_attribute("kernel_shape", (Ints){kernel, sliding->rank}));
    build_node(builder, op_name, (AttributeList){window.items, window.count}, VALUES(x), output_count,
               out_outputs);
}

Value *build_windows_along(Builder *builder, const Sliding *sliding, int i, int64_t taps, Value *x,
                           Value *fill) {
    int64_t stride = sliding->strides[i];
    int64_t span = (taps - 1) * sliding->dilations[i] + 1;
    Value *size = build_dim(builder, x, 1 + i);
    Value *room = build(builder, "Add", size, build_size(builder, stride - (sliding->is_same ? 1 : span)));
    Value *count =
        build(builder, "Div", build_with_number(builder, "Max", room, 0), build_int(builder, stride));
    if (sliding->is_same) {
        Value *before = build_same_padding(builder, size, span, stride);
        Value *pads = build_joined(builder, 0, VALUES(before, build_with_number(builder, "Add", before, 1)));
        x = build(builder, "Pad", x, pads, fill, build_size(builder, 1 + i));
    }
    Value *starts = build(builder, "Mul", build_counting(builder, count), build_int(builder, stride));
    Value *offsets = build(builder, "Mul", build_counting(builder, build_size(builder, taps)),
                           build_int(builder, sliding->dilations[i]));
    return build_taken(builder, x, 1 + i,
                       build(builder, "Add", build_unsqueezed(builder, starts, 1), offsets));
}

// ---- Transposed convolution ----

// What to keep of all that the taps reach along an axis.
typedef struct Crop {
    int axis;
    Value *start;
    Value *end;
    int64_t reach; // unknown unless it and the two ends are known
} Crop;

static Error *find_crop(Builder *builder, const Sliding *sliding, int i, const Value *x, const Value *weights,
                        Value *sizes, Crop *out_crop) {
    Dim kernel = shape_dim(value_shape(weights), 2 + i);
    int64_t stride = sliding->strides[i];
    if (!dim_is_known(kernel))
        return error_unsupported("the size of a transposed convolution's kernel must be known");
    REQUIRE(is_small(kernel, 1) && is_small(stride, 1) && is_small(sliding->dilations[i], 1) &&
                is_small(sliding->pads[i], 0),
            "there cannot be %" PRId64 " taps with the stride %" PRId64 ", the dilation %" PRId64
            " and the padding %" PRId64,
            kernel, stride, sliding->dilations[i], sliding->pads[i]);
    int64_t span = (kernel - 1) * sliding->dilations[i] + 1;
    Value *size = build_member(builder, sizes, i);
    Value *start = sliding->is_same ? build_same_padding(builder, size, span, stride)
                                    : build_size(builder, sliding->pads[i]);
    *out_crop =
        (Crop){i + (sliding->channels_last ? 1 : 2), start, build(builder, "Add", start, size), DIM_UNKNOWN};
    Dim input = shape_dim(value_shape(x), out_crop->axis);
    if (!value_is_constant(size) || !value_is_constant(out_crop->end) || !is_small(input, 0))
        return NULL;
    REQUIRE(is_small(tensor_int(&size->tensor, 0), 0), "the output cannot have the size %" PRId64,
            tensor_int(&size->tensor, 0));
    out_crop->reach = (input - 1) * stride + span;
    return NULL;
}

// Where the sizes are known, the op's own padding crops. Otherwise it makes all that they can ask for.
Value *build_transposed_convolution(Builder *builder, const Sliding *sliding, int64_t groups, Value *x,
                                    Value *weights, Value *bias, Value *sizes) {
    Crop crops[MAX_SPATIAL_RANK];
    int64_t extras[MAX_SPATIAL_RANK];
    Sliding padded = *sliding;
    padded.is_same = false;
    for (int i = 0; i < sliding->rank; i++) {
        Error *error = find_crop(builder, sliding, i, x, weights, sizes, &crops[i]);
        if (error)
            return builder_fail(builder, error);
        bool is_known = dim_is_known(crops[i].reach);
        int64_t beyond = is_known ? tensor_int(&crops[i].end->tensor, 0) - crops[i].reach : 0;
        padded.pads[i] = is_known ? tensor_int(&crops[i].start->tensor, 0) : 0;
        padded.pads[sliding->rank + i] = MAX(-beyond, 0);
        extras[i] = is_known ? MAX(beyond, 0) : sliding->strides[i] - 1;
    }
    WindowAttributes window = describe(&padded, int_attribute("group", groups));
    window.items[window.count++] = ints_attribute("output_padding", (Ints){extras, sliding->rank});
    Value *y =
        build_with(builder, "ConvTranspose", ((AttributeList){window.items, window.count}), x, weights, bias);
    for (const Crop *crop = crops; crop < crops + sliding->rank; crop++) {
        if (!dim_is_known(crop->reach))
            y = build_stretch(builder, y, crop->axis, crop->start, crop->end);
    }
    return y;
}
