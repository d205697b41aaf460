// The geometry of Resize: its sizes and scales, and from them its taps.
#include <inttypes.h>
#include <math.h>

#include "ops/resize.h"

enum { ROI = 1, SCALES = 2, SIZES = 3 };

typedef enum AspectPolicy { STRETCH, NOT_LARGER, NOT_SMALLER } AspectPolicy;

// ---- Sizes and scales ----

static Error *read_attributes(const OpCall *call, Resize *resize, int *out_policy) {
    static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
    static const char *const mappings[] = {"half_pixel",
                                           "half_pixel_symmetric",
                                           "pytorch_half_pixel",
                                           "align_corners",
                                           "asymmetric",
                                           "tf_crop_and_resize",
                                           NULL};
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    int mode = 0;
    int rounding = 0;
    int mapping = 0;
    TRY(op_choice(call, "mode", modes, &mode));
    if (mode == RESIZE_NEAREST)
        TRY(op_choice(call, "nearest_mode", roundings, &rounding));
    TRY(op_choice(call, "coordinate_transformation_mode", mappings, &mapping));
    *resize = (Resize){
        mode,
        rounding,
        mapping,
        .cubic_coefficient = node_float(call->node, "cubic_coeff_a"),
        .excludes_outside = node_int(call->node, "exclude_outside"),
        .antialiases = node_int(call->node, "antialias"),
        .is_precise = mode != RESIZE_NEAREST && call->inputs[0]->dtype == RABBET_FLOAT64,
        .rank = call->inputs[0]->shape.rank,
    };
    return op_choice(call, "keep_aspect_ratio_policy", policies, out_policy);
}

// NULL if it is omitted or empty.
static const Tensor *given(const OpCall *call, int slot) {
    const Tensor *input = op_input(call, slot);
    return input && tensor_count(input) != 0 ? input : NULL;
}

static bool surely_given(const OpCall *call, int slot) {
    return given(call, slot) && dim_is_known(tensor_count(call->inputs[slot]));
}

static Error *check_operand(const OpCall *call, int slot, DTypeSet dtypes, int length) {
    if (!given(call, slot))
        return NULL;
    TRY(op_check_dtype(call, slot, dtypes));
    return op_check_shape(call, slot, &SHAPE(length));
}

// The axes that the scales, the sizes and the region are for, in their order.
static Error *list_axes(const Node *node, int rank, Shape *out_axes) {
    Ints named = node_ints(node, "axes");
    REQUIRE(named.count <= rank, "there are %d axes to resize, but the input has %d", named.count, rank);
    out_axes->rank = named.count > 0 ? named.count : rank;
    for (int i = 0; i < out_axes->rank; i++) {
        int axis = 0;
        TRY(shape_axis(named.count > 0 ? named.items[i] : i, rank, &axis));
        out_axes->dims[i] = axis;
    }
    unsigned mask = 0;
    return op_axis_mask(out_axes, rank, &mask);
}

static double rounded(const Resize *resize, double number) {
    return resize->is_precise ? number : (float)number;
}

static Error *set_length(ResizeAxis *axis, float length) {
    REQUIRE(length <= (float)MAX_ELEMENTS, "the scale %g makes the output too large", axis->scale);
    axis->output = (int64_t)length;
    return NULL;
}

// The product is taken in float, where 10 * 0.7 comes to 7 and not to just under it.
static Error *apply_scale(ResizeAxis *axis, double scale) {
    REQUIRE(scale > 0 && isfinite(scale), "a scale must be above 0, but is %g", scale);
    axis->scale = scale;
    if (scale == 1)
        axis->output = axis->input;
    else if (dim_is_known(axis->input))
        TRY(set_length(axis, (float)scale * (float)axis->input));
    return NULL;
}

static Error *apply_size(const Resize *resize, ResizeAxis *axis, Dim size) {
    axis->output = size;
    if (!dim_is_known(size))
        return NULL;
    REQUIRE(size >= 0, "a size cannot be %" PRId64, size);
    REQUIRE(size == 0 || axis->input != 0, "an empty axis cannot be resized to %" PRId64, size);
    if (dim_is_known(axis->input) && axis->input > 0)
        axis->scale = rounded(resize, (double)size / (double)axis->input);
    return NULL;
}

static Error *keep_aspect_ratio(Resize *resize, const Shape *axes, AspectPolicy policy) {
    bool is_known = true;
    double scale = policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < axes->rank; i++) {
        const ResizeAxis *axis = &resize->axes[axes->dims[i]];
        is_known &= dim_is_known(axis->input) && dim_is_known(axis->output);
        scale = policy == NOT_LARGER ? MIN(scale, axis->scale) : MAX(scale, axis->scale);
    }
    for (int i = 0; i < axes->rank; i++) {
        ResizeAxis *axis = &resize->axes[axes->dims[i]];
        axis->scale = scale;
        axis->output = DIM_UNKNOWN;
        if (is_known)
            TRY(set_length(axis, roundf((float)scale * (float)axis->input)));
    }
    return NULL;
}

static Error *resolve_axes(const OpCall *call, Resize *resize, const Shape *axes, AspectPolicy policy) {
    const Tensor *roi = resize->mapping == RESIZE_CROP ? given(call, ROI) : NULL;
    const Tensor *scales = given(call, SCALES);
    bool has_sizes = surely_given(call, SIZES);
    if (roi)
        TRY(check_operand(call, ROI, DTYPES_FLOAT, 2 * axes->rank));
    TRY(check_operand(call, SCALES, DTYPES_FLOAT, axes->rank));
    TRY(check_operand(call, SIZES, DTYPES_INDEX, axes->rank));
    for (int i = 0; i < axes->rank; i++) {
        ResizeAxis *axis = &resize->axes[axes->dims[i]];
        axis->output = DIM_UNKNOWN;
        if (has_sizes)
            TRY(apply_size(resize, axis, tensor_element(call->inputs[SIZES], i)));
        else if (scales && scales->data)
            TRY(apply_scale(axis, tensor_float(scales, i)));
        if (roi && roi->data) {
            axis->start = rounded(resize, tensor_float(roi, i));
            axis->end = rounded(resize, tensor_float(roi, axes->rank + i));
        }
    }
    return has_sizes && policy != STRETCH ? keep_aspect_ratio(resize, axes, policy) : NULL;
}

Error *resize_resolve(const OpCall *call, Resize *out_resize) {
    int policy = STRETCH;
    TRY(read_attributes(call, out_resize, &policy));
    REQUIRE(given(call, SCALES) || given(call, SIZES), "either scales or sizes must be given");
    REQUIRE(!surely_given(call, SCALES) || !surely_given(call, SIZES),
            "scales and sizes cannot both be given");
    int list = surely_given(call, SIZES) ? SIZES : SCALES;
    if (out_resize->rank == RANK_UNKNOWN) {
        if (node_ints(call->node, "axes").count > 0 || !surely_given(call, list))
            return NULL;
        TRY(shape_check_rank(tensor_count(call->inputs[list])));
        out_resize->rank = (int)tensor_count(call->inputs[list]);
    }
    for (int i = 0; i < out_resize->rank; i++) {
        Dim length = shape_dim(&call->inputs[0]->shape, i);
        out_resize->axes[i] = (ResizeAxis){length, length, .scale = 1, .start = 0, .end = 1};
    }
    Shape axes;
    TRY(list_axes(call->node, out_resize->rank, &axes));
    return resolve_axes(call, out_resize, &axes, policy);
}

// ---- Taps ----

static double cropped_coordinate(const Resize *resize, const ResizeAxis *axis, double place) {
    double last = (double)(axis->input - 1);
    if (axis->output == 1)
        return rounded(resize, rounded(resize, axis->start + axis->end) / 2 * last);
    double along = rounded(resize, rounded(resize, place * rounded(resize, axis->end - axis->start)) * last);
    along = rounded(resize, along / (double)(axis->output - 1));
    return rounded(resize, rounded(resize, axis->start * last) + along);
}

// Where in the input an output element lies.
static double source_coordinate(const Resize *resize, const ResizeAxis *axis, double place) {
    double input = (double)axis->input;
    double output = (double)axis->output;
    double centered = rounded(resize, (place + 0.5) / axis->scale);
    switch (resize->mapping) {
    case RESIZE_HALF_PIXEL_SYMMETRIC: {
        double kept = rounded(resize, output / rounded(resize, axis->scale * input));
        double margin = rounded(resize, input / 2 * (1 - kept));
        return rounded(resize, margin + (place + 0.5) / axis->scale - 0.5);
    }
    case RESIZE_PYTORCH_HALF_PIXEL:
        return output > 1 ? rounded(resize, centered - 0.5) : 0;
    case RESIZE_ALIGN_CORNERS:
        return output > 1 ? rounded(resize, rounded(resize, place * (input - 1)) / (output - 1)) : 0;
    case RESIZE_ASYMMETRIC:
        return rounded(resize, place / axis->scale);
    case RESIZE_CROP:
        return cropped_coordinate(resize, axis, place);
    default:
        return rounded(resize, centered - 0.5);
    }
}

static double nearest(ResizeRounding rounding, double coordinate) {
    switch (rounding) {
    case RESIZE_TIES_DOWN:
        return ceil(coordinate - 0.5);
    case RESIZE_TIES_UP:
        return floor(coordinate + 0.5);
    case RESIZE_FLOOR:
        return floor(coordinate);
    default:
        return ceil(coordinate);
    }
}

static double filter_weight(const Resize *resize, double distance) {
    double a = resize->cubic_coefficient;
    if (resize->mode == RESIZE_LINEAR)
        return MAX(1 - distance, 0);
    if (distance < 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

// The filter widens by the inverse of this, so that shrinking averages over every element.
static double filter_scale(const Resize *resize, const ResizeAxis *axis) {
    return resize->antialiases ? MIN(axis->scale, 1) : 1;
}

// How many taps an output may have on either side.
static int64_t filter_reach(const Resize *resize, const ResizeAxis *axis) {
    if (resize->mode == RESIZE_NEAREST)
        return 1;
    return (int64_t)ceil((resize->mode == RESIZE_CUBIC ? 2 : 1) / filter_scale(resize, axis));
}

// Returns how many there are. Those beyond an edge repeat it, unless they are excluded.
static int64_t find_taps(const Resize *resize, const ResizeAxis *axis, double coordinate, int64_t *sources,
                         double *weights) {
    int64_t last = axis->input - 1;
    if (resize->mapping == RESIZE_CROP && !(coordinate >= 0 && coordinate <= (double)last))
        return 0;
    if (resize->mode == RESIZE_NEAREST) {
        sources[0] = CLAMP((int64_t)nearest(resize->rounding, coordinate), 0, last);
        weights[0] = 1;
        return 1;
    }
    int64_t below = (int64_t)floor(coordinate);
    int64_t reach = filter_reach(resize, axis);
    int64_t count = 0;
    double total = 0;
    for (int64_t source = below + 1 - reach; source <= below + reach; source++) {
        double weight = filter_weight(resize, fabs((double)source - coordinate) * filter_scale(resize, axis));
        if (weight == 0 || (resize->excludes_outside && (source < 0 || source > last)))
            continue;
        sources[count] = CLAMP(source, 0, last);
        weights[count++] = weight;
        total += weight;
    }
    for (int64_t i = 0; i < count; i++)
        weights[i] /= total;
    return count;
}

// Scales too near 1 to change any size change nothing, as in ONNX Runtime and PyTorch.
static bool changes_nothing(const Resize *resize) {
    for (int i = 0; i < resize->rank; i++) {
        if (resize->axes[i].output != resize->axes[i].input)
            return false;
    }
    return resize->mapping != RESIZE_CROP;
}

ResizeTaps resize_taps(Arena *arena, const Resize *resize, int axis) {
    const ResizeAxis *along = &resize->axes[axis];
    int64_t most = along->output * 2 * filter_reach(resize, along);
    ResizeTaps taps = {ARENA_ARRAY(arena, int64_t, along->output + 1), ARENA_ARRAY(arena, int64_t, most),
                       ARENA_ARRAY(arena, double, most), .is_identity = along->output == along->input};
    bool stays = changes_nothing(resize) || (along->scale == 1 && along->start == 0 && along->end == 1);
    for (int64_t i = 0; i < along->output; i++) {
        int64_t start = taps.starts[i];
        double coordinate = stays ? (double)i : source_coordinate(resize, along, (double)i);
        int64_t count = find_taps(resize, along, coordinate, taps.sources + start, taps.weights + start);
        taps.starts[i + 1] = start + count;
        taps.is_identity &= count == 1 && taps.sources[start] == i;
    }
    return taps;
}
