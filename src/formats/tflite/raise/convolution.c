// Conv and ConvTranspose.
#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/windows.h"
#include "graph/constant.h"

enum { INPUT, WEIGHTS, BIAS };
enum { MAX_SEPARATE_GROUPS = 256 };

// LiteRT's CONV_2D cannot do without.
static Value *build_bias(Builder *builder, const Node *node, int64_t filters) {
    if (node_input(node, BIAS))
        return node->inputs[BIAS];
    Value *zeros = constant_create(builder->graph, RABBET_FLOAT32, SHAPE(filters));
    memset(zeros->tensor.data, 0, tensor_bytes(&zeros->tensor));
    return zeros;
}

static Value *build_weights(Builder *builder, const Node *node, const Layer *layer) {
    return layer->was_flat ? build_unsqueezed(builder, node->inputs[WEIGHTS], 2) : node->inputs[WEIGHTS];
}

// ---- Conv ----

// CONV_2D has no option for its groups, so the file must show the number of channels that implies them.
static Value *build_with_channels(Builder *builder, Value *x, int64_t channels) {
    if (dim_is_known(shape_dim(value_shape(x), -1)))
        return x;
    return build_reshaped(builder, x, VALUES(build_dims(builder, x, 0, -1), build_size(builder, channels)));
}

static Value *emit_planar(Raising *raising, const Layer *layer, int padding, Value *weights, Value *bias) {
    Builder *builder = raising->builder;
    const WindowAxis *axes = layer->window.axes;
    int64_t groups = node_int(raising->node, "group");
    Dim filters = value_shape(weights)->dims[0];
    bool is_depthwise = groups > 1 && value_shape(weights)->dims[1] == 1;
    AttributeList options = ATTRIBUTES(
        int_attribute("padding", padding), int_attribute("stride_h", axes[0].stride),
        int_attribute("stride_w", axes[1].stride), int_attribute("dilation_h_factor", axes[0].dilation),
        int_attribute("dilation_w_factor", axes[1].dilation), no_activation(),
        int_attribute("depth_multiplier", filters / groups));
    options.count -= !is_depthwise;
    Value *x = layer->input;
    if (groups > 1 && !is_depthwise)
        x = build_with_channels(builder, x, groups * value_shape(weights)->dims[1]);
    weights = build_permuted(builder, weights, is_depthwise ? INTS(1, 2, 3, 0) : INTS(0, 2, 3, 1));
    return tflite_emit(builder, is_depthwise ? "DEPTHWISE_CONV_2D" : "CONV_2D", options,
                       VALUES(x, weights, bias), RABBET_FLOAT32,
                       window_output_shape(&layer->window, filters));
}

static Value *emit_solid(Builder *builder, const Layer *layer, int padding, ValueList operands) {
    const WindowAxis *axes = layer->window.axes;
    AttributeList options =
        ATTRIBUTES(int_attribute("padding", padding), int_attribute("stride_d", axes[0].stride),
                   int_attribute("stride_h", axes[1].stride), int_attribute("stride_w", axes[2].stride),
                   int_attribute("dilation_d_factor", axes[0].dilation),
                   int_attribute("dilation_h_factor", axes[1].dilation),
                   int_attribute("dilation_w_factor", axes[2].dilation), no_activation());
    Value *weights = build_permuted(builder, operands.items[WEIGHTS], INTS(2, 3, 4, 1, 0));
    return tflite_emit(builder, "CONV_3D", options,
                       VALUES(operands.items[INPUT], weights, operands.items[BIAS]), RABBET_FLOAT32,
                       window_output_shape(&layer->window, shape_dim(value_shape(weights), -1)));
}

static Value *build_part(Builder *builder, Value *value, int axis, int64_t index, int64_t size) {
    return build_stretch(builder, value, axis, build_size(builder, index * size),
                         build_size(builder, (index + 1) * size));
}

// CONV_3D has no groups.
static Value *emit_solid_groups(Raising *raising, const Layer *layer, int padding, Value *weights,
                                Value *bias) {
    Builder *builder = raising->builder;
    int count = (int)node_int(raising->node, "group");
    if (count == 1)
        return emit_solid(builder, layer, padding, VALUES(layer->input, weights, bias));
    int64_t filters = value_shape(weights)->dims[0] / count;
    Value **parts = ARENA_ARRAY(raising->scratch, Value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = emit_solid(builder, layer, padding,
                              VALUES(build_part(builder, layer->input, -1, i, value_shape(weights)->dims[1]),
                                     build_part(builder, weights, 0, i, filters),
                                     build_part(builder, bias, 0, i, filters)));
    return build_joined(builder, -1, (ValueList){parts, count});
}

static Error *raise_convolution(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Layer layer;
    int padding = 0;
    TRY(layer_begin(raising, node->inputs[WEIGHTS], &layer));
    if (layer.window.rank == 3 && node_int(node, "group") > MAX_SEPARATE_GROUPS)
        return tflite_refuse(raising, "in 3-D with so many groups");
    TRY(layer_pad(raising, &layer, 0, &padding));
    Value *weights = build_weights(builder, node, &layer);
    TRY(builder_take_error(builder));
    Value *bias = build_bias(builder, node, value_shape(weights)->dims[0]);
    return layer_finish(raising, &layer,
                        layer.window.rank == 2 ? emit_planar(raising, &layer, padding, weights, bias)
                                               : emit_solid_groups(raising, &layer, padding, weights, bias));
}

// ---- ConvTranspose ----

// Makes the pads say how much is cut from the positions that the taps reach. The last may be negative.
static Error *settle_trims(Raising *raising, Layer *layer) {
    const Node *node = raising->node;
    Ints extra = node_ints(node, "output_padding");
    for (int i = layer->was_flat; i < layer->window.rank; i++) {
        WindowAxis *axis = &layer->window.axes[i];
        int64_t added = extra.count > 0 ? extra.items[i - layer->was_flat] : 0;
        if (!dim_is_known(axis->pad_before) && node_ints(node, "output_shape").count > 0)
            return tflite_refuse(raising, "with pads that depend on an open size");
        if (!dim_is_known(axis->pad_before)) {
            int64_t total = window_span(axis) + added - axis->stride;
            bool is_upper = text_equal(node_string(node, "auto_pad"), "SAME_UPPER");
            axis->pad_before = MAX(is_upper ? total / 2 : total - total / 2, 0);
            axis->pad_after = total - axis->pad_before;
        }
        axis->pad_after -= added;
    }
    return NULL;
}

// Cuts so many from each end of each spatial axis. Numbers below 1 cut nothing.
static Value *build_trimmed(Builder *builder, Value *value, const int64_t *before, const int64_t *after) {
    Shape starts = {.rank = value_rank(value)};
    Shape ends = starts;
    bool cuts = false;
    for (int axis = 0; axis < starts.rank; axis++) {
        bool is_spatial = axis > 0 && axis < starts.rank - 1;
        starts.dims[axis] = is_spatial ? MAX(before[axis - 1], 0) : 0;
        ends.dims[axis] = is_spatial && after[axis - 1] > 0 ? -after[axis - 1] : INT64_MAX;
        cuts |= starts.dims[axis] > 0 || ends.dims[axis] < 0;
    }
    if (!cuts)
        return value;
    return build(builder, "Slice", value, build_ints(builder, (Ints){starts.dims, starts.rank}),
                 build_ints(builder, (Ints){ends.dims, ends.rank}));
}

static bool has_native_form(const Raising *raising, const Layer *layer) {
    for (int i = 0; i < layer->window.rank; i++) {
        const WindowAxis *axis = &layer->window.axes[i];
        if (axis->dilation != 1 || -axis->pad_after >= axis->stride)
            return false;
    }
    return layer->window.rank == 2 && node_int(raising->node, "group") == 1;
}

static bool trims_as_same(const WindowAxis *axis) {
    int64_t total = axis->kernel - axis->stride;
    return axis->pad_before + axis->pad_after == total && axis->pad_before == MAX(total, 0) / 2;
}

static Value *emit_transposed(Raising *raising, const Layer *layer, Value *weights) {
    Builder *builder = raising->builder;
    const WindowAxis *axes = layer->window.axes;
    bool is_same = trims_as_same(&axes[0]) && trims_as_same(&axes[1]);
    Dim filters = value_shape(weights)->dims[1];
    Shape shape = SHAPE(layer->window.batch, 0, 0, filters);
    int64_t growth[2];
    for (int i = 0; i < 2; i++) {
        growth[i] = is_same ? 0 : axes[i].kernel - axes[i].stride + MAX(-axes[i].pad_after, 0);
        shape.dims[i + 1] = dim_add(dim_multiply(axes[i].input, axes[i].stride), growth[i]);
    }
    Value *sizes = build_int32_list(builder, (Ints){shape.dims, shape.rank});
    if (!shape_is_static(&shape)) {
        sizes = build(builder, "Mul", build_int32(builder, build(builder, "Shape", layer->input)),
                      build_int32_list(builder, INTS(1, axes[0].stride, axes[1].stride, 0)));
        sizes =
            build(builder, "Add", sizes, build_int32_list(builder, INTS(0, growth[0], growth[1], filters)));
    }
    AttributeList options = ATTRIBUTES(int_attribute("padding", is_same ? TFLITE_SAME : TFLITE_VALID),
                                       int_attribute("stride_h", axes[0].stride),
                                       int_attribute("stride_w", axes[1].stride), no_activation());
    ValueList operands = VALUES(sizes, build_permuted(builder, weights, INTS(1, 2, 3, 0)), layer->input,
                                node_input(raising->node, BIAS));
    operands.count -= !node_input(raising->node, BIAS);
    Value *result = tflite_emit(builder, "TRANSPOSE_CONV", options, operands, RABBET_FLOAT32, shape);
    return is_same ? result
                   : build_trimmed(builder, result, (int64_t[]){axes[0].pad_before, axes[1].pad_before},
                                   (int64_t[]){axes[0].pad_after, axes[1].pad_after});
}

// Puts stride - 1 zeros after each position along the axis.
static Value *build_with_gaps(Builder *builder, Value *x, int axis, int64_t stride) {
    if (stride == 1 || builder->error)
        return x;
    Value *sizes = build(builder, "Shape", x);
    Value *rows = build_with(builder, "Flatten", ATTRIBUTES(int_attribute("axis", axis + 1)), x);
    Value *spread = build_padded(builder, build_unsqueezed(builder, rows, 1), &SHAPE(0, 0, 0),
                                 &SHAPE(0, stride - 1, 0), 0);
    int64_t factors[MAX_RANK];
    for (int i = 0; i < value_rank(x); i++)
        factors[i] = i == axis ? stride : 1;
    sizes = build(builder, "Mul", sizes, build_ints(builder, (Ints){factors, value_rank(x)}));
    return build_reshaped(builder, spread, VALUES(sizes));
}

// The weights of the Conv that does the same: each group's channels and filters change places, and the taps
// are reversed, which for all axes at once is to reverse them as one.
static Value *build_mirrored(Builder *builder, Value *weights, int64_t groups) {
    Shape shape = *value_shape(weights);
    Dim channels = shape.dims[0] / groups;
    Value *parts =
        build_ints(builder, INTS(groups, channels, shape.dims[1], shape_product(&shape, 2, shape.rank)));
    weights = build_permuted(builder, build_reshaped(builder, weights, VALUES(parts)), INTS(0, 2, 1, 3));
    weights = build_backwards(builder, weights, -1);
    shape.dims[0] = groups * shape.dims[1];
    shape.dims[1] = channels;
    return build_reshaped(builder, weights, VALUES(build_ints(builder, (Ints){shape.dims, shape.rank})));
}

// With groups, dilations or three axes, it is a Conv of the input spread out.
static Value *build_as_convolution(Raising *raising, const Layer *layer, Value *weights) {
    Builder *builder = raising->builder;
    int rank = layer->window.rank;
    int64_t pads[2 * MAX_SPATIAL_RANK];
    int64_t trims[2 * MAX_SPATIAL_RANK];
    int64_t dilations[MAX_SPATIAL_RANK];
    Value *x = layer->input;
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &layer->window.axes[i];
        x = build_with_gaps(builder, x, i + 1, axis->stride);
        trims[i] = axis->pad_before - (window_span(axis) - 1);
        trims[rank + i] = axis->pad_after + axis->stride - window_span(axis);
        pads[i] = MAX(-trims[i], 0);
        pads[rank + i] = MAX(-trims[rank + i], 0);
        dilations[i] = axis->dilation;
    }
    int64_t groups = node_int(raising->node, "group");
    AttributeList attributes = ATTRIBUTES(
        int_attribute("channels_last", true), int_attribute("group", groups),
        ints_attribute("pads", (Ints){pads, 2 * rank}), ints_attribute("dilations", (Ints){dilations, rank}));
    Value *result = build_with(builder, "Conv", attributes, x, build_mirrored(builder, weights, groups),
                               node_input(raising->node, BIAS));
    return build_trimmed(builder, result, trims, trims + rank);
}

static Error *raise_transposed(Raising *raising) {
    Layer layer;
    TRY(layer_begin(raising, raising->node->inputs[WEIGHTS], &layer));
    TRY(settle_trims(raising, &layer));
    Value *weights = build_weights(raising->builder, raising->node, &layer);
    TRY(builder_take_error(raising->builder));
    return layer_finish(raising, &layer,
                        has_native_form(raising, &layer) ? emit_transposed(raising, &layer, weights)
                                                         : build_as_convolution(raising, &layer, weights));
}

static const TfliteRaisingRule rules[] = {
    {"Conv", TFLITE_REALS, raise_convolution},
    {"ConvTranspose", TFLITE_REALS, raise_transposed},
};

const TfliteRaisingFamily tflite_convolution_raisings = {rules, COUNT_OF(rules)};
