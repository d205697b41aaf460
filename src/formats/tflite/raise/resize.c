// Resize: one of TFLite's two ops where that samples the same places, and otherwise Gathers of its taps.
#include <math.h>

#include "formats/tflite/raise/families.h"
#include "graph/constant.h"
#include "ops/resize.h"
#include "passes/match.h"

enum { INPUT, ROI, SCALES, SIZES };
enum { MAX_TAPS = 64, MAX_TABLE_LENGTH = 1 << 20 };

// How TFLite maps an output position to an input one.
typedef enum Sampling { FROM_EDGE, FROM_CENTERS, FROM_CORNERS, SAMPLING_COUNT } Sampling;

static bool is_static(const ResizeAxis *axis) {
    return dim_is_known(axis->input) && dim_is_known(axis->output) && axis->input > 0 && axis->output > 0 &&
           axis->output <= MAX_TABLE_LENGTH;
}

static bool has_sizes(const Node *node) {
    return node_input(node, SIZES) && tensor_count(&node->inputs[SIZES]->tensor) != 0;
}

static unsigned find_changed_axes(const Resize *resize) {
    unsigned changed = 0;
    for (int i = 0; i < resize->rank; i++) {
        const ResizeAxis *axis = &resize->axes[i];
        bool is_cropped = resize->mapping == RESIZE_CROP && (axis->start != 0 || axis->end != 1);
        if (!dim_same(axis->input, axis->output) || axis->scale != 1 || is_cropped)
            changed |= 1U << i;
    }
    return changed;
}

// ---- TFLite's own ops ----

static bool picks_alike(Arena *scratch, const Resize *resize, int index, Sampling sampling) {
    const ResizeAxis *axis = &resize->axes[index];
    ResizeTaps taps = resize_taps(scratch, resize, index);
    int ends = sampling == FROM_CORNERS && axis->output > 1;
    float step = (float)(axis->input - ends) / (float)(axis->output - ends);
    for (int64_t i = 0; i < axis->output; i++) {
        float place = ((float)i + (sampling == FROM_CENTERS ? 0.5F : 0)) * step;
        int64_t source = (int64_t)(sampling == FROM_CORNERS ? roundf(place) : floorf(place));
        if (taps.starts[i + 1] != i + 1 || taps.sources[i] != MIN(source, axis->input - 1))
            return false;
    }
    return true;
}

static bool maps_alike(const Resize *resize, const ResizeAxis *axis, Sampling sampling) {
    switch (sampling) {
    case FROM_EDGE:
        return resize->mapping == RESIZE_ASYMMETRIC;
    case FROM_CENTERS:
        return resize->mapping == RESIZE_HALF_PIXEL || resize->mapping == RESIZE_HALF_PIXEL_SYMMETRIC ||
               (resize->mapping == RESIZE_PYTORCH_HALF_PIXEL && (axis->output != 1 || axis->input == 1));
    default:
        return resize->mapping == RESIZE_ALIGN_CORNERS;
    }
}

static bool rounds_alike(const Resize *resize, bool is_whole_scale, Sampling sampling) {
    if (sampling == FROM_EDGE)
        return resize->rounding == RESIZE_FLOOR;
    // A whole scale has no ties between centers.
    return resize->rounding == RESIZE_TIES_UP ||
           (resize->rounding == RESIZE_TIES_DOWN && sampling == FROM_CENTERS && is_whole_scale);
}

// TFLite's scale is always the ratio of the sizes.
static bool samples_alike(const Raising *raising, const Resize *resize, int index, Sampling sampling) {
    const ResizeAxis *axis = &resize->axes[index];
    if (resize->mode == RESIZE_NEAREST && is_static(axis))
        return picks_alike(raising->scratch, resize, index, sampling);
    bool is_by_size = has_sizes(raising->node) &&
                      text_equal(node_string(raising->node, "keep_aspect_ratio_policy"), "stretch");
    bool is_whole_scale = !has_sizes(raising->node) && axis->scale == floor(axis->scale);
    bool is_ratio = is_static(axis) && (float)axis->scale == (float)axis->output / (float)axis->input;
    return (is_by_size || is_whole_scale || is_ratio) && maps_alike(resize, axis, sampling) &&
           (resize->mode == RESIZE_LINEAR || rounds_alike(resize, is_whole_scale, sampling));
}

static Sampling find_sampling(const Raising *raising, const Resize *resize, unsigned changed) {
    bool is_plain = resize->mode == RESIZE_NEAREST || (resize->mode == RESIZE_LINEAR && !resize->antialiases);
    for (Sampling sampling = 0; sampling < SAMPLING_COUNT && is_plain; sampling++) {
        bool is_alike = true;
        for (int axis = 0; axis < resize->rank; axis++)
            is_alike &= !(changed >> axis & 1) || samples_alike(raising, resize, axis, sampling);
        if (is_alike)
            return sampling;
    }
    return SAMPLING_COUNT;
}

static Value *build_length(Raising *raising, const Resize *resize, int index) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    const ResizeAxis *axis = &resize->axes[index];
    if (dim_is_known(axis->output))
        return build_size(builder, axis->output);
    if (!has_sizes(node) || dim_same(axis->input, axis->output))
        return build_with_number(builder, "Mul", build_dim(builder, node->inputs[INPUT], index), axis->scale);
    Ints named = node_ints(node, "axes");
    int place = index;
    for (int i = 0; i < named.count; i++)
        place = axis_from_front(named.items[i], resize->rank) == index ? i : place;
    return build_cast(builder, build_member(builder, node->inputs[SIZES], place), RABBET_INT64);
}

// Resizes the axis `first` and the next, of an image or, as a row of one channel, of a tensor of three axes.
static Value *emit_native(Raising *raising, const Resize *resize, int first, Sampling sampling) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[INPUT];
    bool is_planar = first == 2;
    if (resize->rank == 3)
        x = build_unsqueezed(builder, x, 3);
    else if (is_planar)
        x = build_permuted(builder, x, INTS(0, 2, 3, 1));
    Value *sizes = build_joined(
        builder, 0, VALUES(build_length(raising, resize, first), build_length(raising, resize, first + 1)));
    Shape shape = SHAPE(resize->axes[0].input, resize->axes[first].output, resize->axes[first + 1].output,
                        shape_dim(value_shape(x), 3));
    AttributeList options = ATTRIBUTES(int_attribute("align_corners", sampling == FROM_CORNERS),
                                       int_attribute("half_pixel_centers", sampling == FROM_CENTERS));
    Value *y =
        tflite_emit(builder, resize->mode == RESIZE_LINEAR ? "RESIZE_BILINEAR" : "RESIZE_NEAREST_NEIGHBOR",
                    options, VALUES(x, build_int32(builder, sizes)), x->tensor.dtype, shape);
    if (resize->rank == 3)
        return build_without_axis(builder, y, 3);
    return is_planar ? build_permuted(builder, y, INTS(0, 3, 1, 2)) : y;
}

// ---- Taps ----

static int64_t most_taps(const ResizeTaps *taps, int64_t length) {
    int64_t most = 0;
    for (int64_t i = 0; i < length; i++)
        most = MAX(most, taps->starts[i + 1] - taps->starts[i]);
    return most;
}

// Each output's tap of this number, times its weight unless that is always 1.
static Value *build_tap(Builder *builder, Value *x, const ResizeTaps *taps, const Resize *resize, int axis,
                        int64_t number) {
    int64_t length = resize->axes[axis].output;
    Value *sources = constant_create(builder->graph, RABBET_INT32, SHAPE(length));
    Value *weights = constant_create(builder->graph, RABBET_FLOAT32, SHAPE(length));
    for (int64_t i = 0; i < length; i++) {
        int64_t tap = taps->starts[i] + number;
        bool exists = tap < taps->starts[i + 1];
        ((int32_t *)sources->tensor.data)[i] = exists ? (int32_t)taps->sources[tap] : 0;
        ((float *)weights->tensor.data)[i] = exists ? (float)taps->weights[tap] : 0;
    }
    Value *picked = build_taken(builder, x, axis, sources);
    return resize->mode == RESIZE_NEAREST
               ? picked
               : build(builder, "Mul", picked, build_aligned(builder, weights, x, axis));
}

static Value *build_extrapolated(Raising *raising, Value *x, const ResizeTaps *taps, int axis,
                                 int64_t length) {
    Builder *builder = raising->builder;
    Value *is_inside = constant_create(builder->graph, RABBET_BOOL, SHAPE(length));
    for (int64_t i = 0; i < length; i++)
        ((bool *)is_inside->tensor.data)[i] = taps->starts[i + 1] > taps->starts[i];
    return build(builder, "Where", build_aligned(builder, is_inside, x, axis), x,
                 build_scalar(builder, x->tensor.dtype, node_float(raising->node, "extrapolation_value")));
}

static Error *raise_by_taps(Raising *raising, const Resize *resize, unsigned changed) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[INPUT];
    for (int axis = 0; axis < resize->rank; axis++) {
        if (!(changed >> axis & 1))
            continue;
        if (!is_static(&resize->axes[axis]))
            return tflite_refuse(raising, "of open size, in a way that its own ops lack");
        int64_t length = resize->axes[axis].output;
        ResizeTaps taps = resize_taps(raising->scratch, resize, axis);
        int64_t count = most_taps(&taps, length);
        if (count > MAX_TAPS)
            return tflite_refuse(raising, "with so large a window");
        Value *sum = build_tap(builder, x, &taps, resize, axis, 0);
        for (int64_t number = 1; number < count; number++)
            sum = build(builder, "Add", sum, build_tap(builder, x, &taps, resize, axis, number));
        x = resize->mapping == RESIZE_CROP ? build_extrapolated(raising, sum, &taps, axis, length) : sum;
    }
    return raise_to(raising, x);
}

static Error *raise_resize(Raising *raising) {
    const Node *node = raising->node;
    TRY(tflite_require_rank(raising, node->inputs[INPUT], MAX_RANK));
    OpCall call = op_call_on_values(node, raising->scratch);
    Resize resize;
    TRY(resize_resolve(&call, &resize));
    bool has_computed_region =
        resize.mapping == RESIZE_CROP && node_input(node, ROI) && !value_is_constant(node->inputs[ROI]);
    if (has_computed_region || (!has_sizes(node) && !value_is_constant(node_input(node, SCALES))))
        return tflite_refuse(raising, "with computed scales or a computed region");
    bool is_real = node->inputs[INPUT]->tensor.dtype == RABBET_FLOAT32;
    if (!is_real && resize.mode != RESIZE_NEAREST)
        return tflite_refuse(raising, "that interpolates integers");
    unsigned changed = find_changed_axes(&resize);
    Sampling sampling = is_real && changed ? find_sampling(raising, &resize, changed) : SAMPLING_COUNT;
    for (int first = 1; first + 1 < resize.rank && resize.rank <= 4 && sampling != SAMPLING_COUNT; first++) {
        if (!(changed & ~axis_range(first, first + 2)))
            return raise_to(raising, emit_native(raising, &resize, first, sampling));
    }
    return raise_by_taps(raising, &resize, changed);
}

static const TfliteRaisingRule rules[] = {{"Resize", TFLITE_MOVABLE, raise_resize}};

const TfliteRaisingFamily tflite_resize_raisings = {rules, COUNT_OF(rules)};
