// Pools. TFLite's have two axes and no dilations; others are taken a tap at a time.
#include <math.h>

#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/windows.h"

enum { MAX_SEPARATE_TAPS = 64 };

static bool is_native(const Window *window) {
    return window->rank == 2 && window->axes[0].dilation == 1 && window->axes[1].dilation == 1;
}

static Error *begin_pool(Raising *raising, Layer *out_layer) {
    TRY(layer_begin(raising, NULL, out_layer));
    const Window *window = &out_layer->window;
    for (int i = 0; i < window->rank && !is_native(window); i++) {
        if (window->axes[i].kernel > MAX_SEPARATE_TAPS)
            return tflite_refuse(raising, "with so large a window");
    }
    return NULL;
}

static Value *emit_pool(Builder *builder, const char *op_name, const Window *window, int padding, Value *x) {
    const WindowAxis *axes = window->axes;
    AttributeList options =
        ATTRIBUTES(int_attribute("padding", padding), int_attribute("stride_h", axes[0].stride),
                   int_attribute("stride_w", axes[1].stride), int_attribute("filter_height", axes[0].kernel),
                   int_attribute("filter_width", axes[1].kernel), no_activation());
    Shape shape = window_output_shape(window, shape_dim(value_shape(x), -1));
    shape.dims[0] = shape_dim(value_shape(x), 0);
    return tflite_emit(builder, op_name, options, VALUES(x), RABBET_FLOAT32, shape);
}

// Combines the taps of whole windows with a binary op, one axis after another.
static Value *build_by_taps(Builder *builder, const char *op_name, const Window *window, Value *x) {
    for (int i = 0; i < window->rank; i++) {
        const WindowAxis *axis = &window->axes[i];
        Value *result = NULL;
        for (int64_t tap = 0; tap < axis->kernel; tap++) {
            int64_t end = (tap + 1 - axis->kernel) * axis->dilation;
            Value *part = build(builder, "Slice", x, build_size(builder, tap * axis->dilation),
                                build_size(builder, end < 0 ? end : INT64_MAX), build_size(builder, i + 1),
                                build_size(builder, axis->stride));
            result = result ? build(builder, op_name, result, part) : part;
        }
        x = result;
    }
    return x;
}

// Delegates pad only with zeros, which will do after a ReLU.
static bool follows_relu(const Value *x) {
    int64_t activation = x->producer ? node_int(x->producer, "fused_activation_function") : FUSED_NONE;
    return activation == FUSED_RELU || activation == FUSED_RELU6;
}

static Error *raise_max_pool(Raising *raising) {
    Builder *builder = raising->builder;
    if (raising->node->output_count > 1)
        return tflite_refuse(raising, "with indices");
    Layer layer;
    TRY(begin_pool(raising, &layer));
    double fill = follows_relu(raising->node->inputs[0]) ? 0 : -INFINITY;
    if (is_native(&layer.window)) {
        int padding = 0;
        TRY(layer_pad(raising, &layer, fill, &padding));
        return layer_finish(raising, &layer,
                            emit_pool(builder, "MAX_POOL_2D", &layer.window, padding, layer.input));
    }
    Shape before;
    Shape after;
    TRY(layer_pads(raising, &layer, &before, &after));
    Value *padded = build_padded(builder, layer.input, &before, &after, fill);
    return layer_finish(raising, &layer, build_by_taps(builder, "Max", &layer.window, padded));
}

// ---- Means ----

// Zeros are added, and count.
static Value *build_padded_mean(Builder *builder, const Window *window, Value *x, const Shape *before,
                                const Shape *after) {
    x = build_padded(builder, x, before, after, 0);
    if (is_native(window))
        return emit_pool(builder, "AVERAGE_POOL_2D", window, TFLITE_VALID, x);
    return build_with_number(builder, "Div", build_by_taps(builder, "Add", window, x), window_taps(window));
}

// The share of each window's taps that count, or NULL if all do.
static Value *build_shares(Raising *raising, const Layer *layer, Shape before, Shape after) {
    Builder *builder = raising->builder;
    int64_t spatial[MAX_RANK] = {0};
    int64_t added[MAX_RANK] = {0};
    added[0] = added[before.rank - 1] = 1;
    bool all_count = true;
    for (int i = 1; i <= layer->window.rank; i++) {
        spatial[i] = 1;
        if (node_int(raising->node, "count_include_pad")) {
            int64_t counted = MIN(after.dims[i], layer->window.axes[i - 1].pad_after);
            added[i] = before.dims[i] + counted;
            before.dims[i] = 0;
            after.dims[i] -= counted;
        }
        all_count &= before.dims[i] == 0 && after.dims[i] == 0;
    }
    if (all_count)
        return NULL;
    Value *sizes = build(builder, "Mul", build(builder, "Shape", layer->input),
                         build_ints(builder, (Ints){spatial, before.rank}));
    sizes = build(builder, "Add", sizes, build_ints(builder, (Ints){added, before.rank}));
    Value *ones = build_filled(builder, RABBET_FLOAT32, 1, sizes);
    return build_padded_mean(builder, &layer->window, ones, &before, &after);
}

static Error *raise_average_pool(Raising *raising) {
    Builder *builder = raising->builder;
    Layer layer;
    TRY(begin_pool(raising, &layer));
    if (is_native(&layer.window) && !node_int(raising->node, "count_include_pad") &&
        layer_is_same(raising, &layer))
        return layer_finish(raising, &layer,
                            emit_pool(builder, "AVERAGE_POOL_2D", &layer.window, TFLITE_SAME, layer.input));
    Shape before;
    Shape after;
    TRY(layer_pads(raising, &layer, &before, &after));
    Value *mean = build_padded_mean(builder, &layer.window, layer.input, &before, &after);
    Value *shares = build_shares(raising, &layer, before, after);
    return layer_finish(raising, &layer, shares ? build(builder, "Div", mean, shares) : mean);
}

// ---- Norms and global pools ----

static Value *build_powers(Builder *builder, const Node *node, Value *x) {
    return build_with_number(builder, "Pow", build(builder, "Abs", x), (double)node_int(node, "p"));
}

static Value *build_root(Builder *builder, const Node *node, Value *sum) {
    return build_with_number(builder, "Pow", sum, 1.0 / (double)node_int(node, "p"));
}

static Error *raise_norm_pool(Raising *raising) {
    Builder *builder = raising->builder;
    Layer layer;
    Shape before;
    Shape after;
    TRY(begin_pool(raising, &layer));
    TRY(layer_pads(raising, &layer, &before, &after));
    Value *powers = build_powers(builder, raising->node, layer.input);
    Value *mean = build_padded_mean(builder, &layer.window, powers, &before, &after);
    Value *sum = build_with_number(builder, "Mul", mean, window_taps(&layer.window));
    return layer_finish(raising, &layer, build_root(builder, raising->node, sum));
}

static bool expand_global_pool(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    if (value_rank(x) == RANK_UNKNOWN)
        return false;
    bool is_norm = node_is(node, "GlobalLpPool");
    const char *reduction = is_norm                          ? "ReduceSum"
                            : node_is(node, "GlobalMaxPool") ? "ReduceMax"
                                                             : "ReduceMean";
    x = is_norm ? build_powers(builder, node, x) : x;
    if (value_rank(x) > 2)
        x = build(builder, reduction, x, build_spatial_axes(builder, value_rank(x)));
    return expand_to(out_results, is_norm ? build_root(builder, node, x) : x);
}

static const TfliteRaisingRule rules[] = {
    {"AveragePool", TFLITE_REALS, raise_average_pool},
    {"GlobalAveragePool", TFLITE_REALS, .expand = expand_global_pool},
    {"GlobalLpPool", TFLITE_REALS, .expand = expand_global_pool},
    {"GlobalMaxPool", TFLITE_REALS, .expand = expand_global_pool},
    {"LpPool", TFLITE_REALS, raise_norm_pool},
    {"MaxPool", TFLITE_REALS, raise_max_pool},
};

const TfliteRaisingFamily tflite_pooling_raisings = {rules, COUNT_OF(rules)};
