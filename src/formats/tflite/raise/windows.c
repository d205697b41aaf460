#include "formats/tflite/raise/windows.h"

// LiteRT holds the sizes of a window in 16 bits.
static bool fits(const WindowAxis *axis) {
    return axis->stride <= INT16_MAX && axis->dilation <= INT16_MAX && window_span(axis) <= INT32_MAX;
}

Error *layer_begin(Raising *raising, const Value *weights, Layer *out_layer) {
    Value *x = raising->node->inputs[0];
    TRY(tflite_require_rank(raising, x, weights ? 5 : MAX_RANK));
    if (weights && !shape_is_static(value_shape(weights)))
        return tflite_refuse(raising, "with weights of open size");
    Window *window = &out_layer->window;
    TRY(window_resolve(raising->node, value_shape(x), weights ? value_shape(weights) : NULL, window));
    for (int i = 0; i < window->rank; i++) {
        if (!fits(&window->axes[i]))
            return tflite_refuse(raising, "with so large a window");
    }
    out_layer->was_flat = window->rank == 1;
    out_layer->input = out_layer->was_flat ? build_unsqueezed(raising->builder, x, 1) : x;
    if (out_layer->was_flat) {
        window->axes[window->rank++] = window->axes[0];
        window->axes[0] = (WindowAxis){1, 1, 1, 1, 1};
    }
    return NULL;
}

Error *layer_finish(Raising *raising, const Layer *layer, Value *result) {
    Builder *builder = raising->builder;
    return raise_to(raising, layer->was_flat ? build_without_axis(builder, result, 1) : result);
}

static bool axis_is_same(const WindowAxis *axis) {
    int64_t span = window_span(axis);
    if (!dim_is_known(axis->input))
        return axis->stride == 1 && axis->pad_before == (span - 1) / 2 && axis->pad_after == span / 2;
    int64_t output = divide_up(axis->input, axis->stride);
    int64_t total = MAX((output - 1) * axis->stride + span - axis->input, 0);
    return axis->output == output && axis->pad_before == total / 2;
}

bool layer_is_same(const Raising *raising, const Layer *layer) {
    if (text_equal(node_string(raising->node, "auto_pad"), "SAME_UPPER"))
        return true;
    for (int i = 0; i < layer->window.rank; i++) {
        if (!axis_is_same(&layer->window.axes[i]))
            return false;
    }
    return true;
}

static int64_t pad_reached(const WindowAxis *axis, bool rounds_up) {
    int64_t span = window_span(axis);
    if (dim_is_known(axis->input))
        return MAX((axis->output - 1) * axis->stride + span - axis->input - axis->pad_before, 0);
    // Rounding up adds no window that would begin after the input.
    return rounds_up ? MIN(axis->pad_after + axis->stride - 1, span - 1) : axis->pad_after;
}

Error *layer_pads(Raising *raising, const Layer *layer, Shape *out_before, Shape *out_after) {
    *out_before = *out_after = (Shape){.rank = layer->window.rank + 2};
    for (int i = 0; i < layer->window.rank; i++) {
        const WindowAxis *axis = &layer->window.axes[i];
        if (!dim_is_known(axis->pad_before))
            return tflite_refuse(raising, "with pads that depend on an open size");
        out_before->dims[i + 1] = axis->pad_before;
        out_after->dims[i + 1] = pad_reached(axis, node_int(raising->node, "ceil_mode"));
    }
    return NULL;
}

Value *build_padded(Builder *builder, Value *value, const Shape *before, const Shape *after, double fill) {
    int64_t pads[2 * MAX_RANK];
    bool has_pads = false;
    for (int axis = 0; axis < before->rank; axis++) {
        pads[axis] = before->dims[axis];
        pads[before->rank + axis] = after->dims[axis];
        has_pads |= before->dims[axis] != 0 || after->dims[axis] != 0;
    }
    if (!has_pads)
        return value;
    return build(builder, "Pad", value, build_ints(builder, (Ints){pads, 2 * before->rank}),
                 fill == 0 ? NULL : build_scalar(builder, value->tensor.dtype, fill));
}

Error *layer_pad(Raising *raising, Layer *layer, double fill, int *out_padding) {
    *out_padding = layer_is_same(raising, layer) ? TFLITE_SAME : TFLITE_VALID;
    if (*out_padding == TFLITE_SAME)
        return NULL;
    Shape before;
    Shape after;
    TRY(layer_pads(raising, layer, &before, &after));
    layer->input = build_padded(raising->builder, layer->input, &before, &after, fill);
    return NULL;
}

Value *build_spatial_axes(Builder *builder, int rank) {
    return build(builder, "Range", build_int(builder, 1), build_int(builder, rank - 1),
                 build_int(builder, 1));
}
