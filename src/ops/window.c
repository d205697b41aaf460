#include "ops/window.h"

#include <inttypes.h>

typedef enum AutoPad { PAD_NOT_SET, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER } AutoPad;

static Error *read_auto_pad(const Node *node, AutoPad *out_auto_pad) {
    static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    int choice = PAD_NOT_SET;
    if (*node_string(node, "auto_pad"))
        TRY(op_choice(&(OpCall){node}, "auto_pad", names, &choice));
    *out_auto_pad = choice;
    return NULL;
}

static Error *check_list(const Node *node, const char *name, int count, int64_t least) {
    Ints list = node_ints(node, name);
    REQUIRE(list.count == 0 || list.count == count, "the attribute %s must have %d elements, but has %d",
            name, count, list.count);
    for (int i = 0; i < list.count; i++) {
        REQUIRE(list.items[i] >= least, "the attribute %s must be at least %" PRId64 ", but holds %" PRId64,
                name, least, list.items[i]);
        REQUIRE(list.items[i] <= MAX_ELEMENTS, "the attribute %s holds %" PRId64 ", which is too large", name,
                list.items[i]);
    }
    return NULL;
}

static Error *check_lists(const Node *node, int rank) {
    TRY(check_list(node, "kernel_shape", rank, 1));
    TRY(check_list(node, "strides", rank, 1));
    TRY(check_list(node, "dilations", rank, 1));
    TRY(check_list(node, "pads", 2 * rank, 0));
    TRY(check_list(node, "output_padding", rank, 0));
    // Some exporters put the batch and the channels in front.
    bool is_whole_shape = node_ints(node, "output_shape").count == rank + 2;
    return check_list(node, "output_shape", is_whole_shape ? rank + 2 : rank, 0);
}

// Counts from the end of the list, with -1 as the last.
static int64_t item_or(const Node *node, const char *name, int from_end, int64_t fallback) {
    Ints list = node_ints(node, name);
    return list.count > 0 ? list.items[list.count + from_end] : fallback;
}

static void split_padding(WindowAxis *axis, int64_t total, AutoPad auto_pad) {
    axis->pad_before = MAX(auto_pad == PAD_SAME_UPPER ? total / 2 : total - total / 2, 0);
    axis->pad_after = total - axis->pad_before;
}

static void resolve_same(WindowAxis *axis, Dim span, AutoPad auto_pad) {
    axis->pad_before = axis->pad_after = DIM_UNKNOWN;
    if (axis->stride == 1)
        axis->output = axis->input;
    else if (dim_is_known(axis->input))
        axis->output = divide_up(axis->input, axis->stride);
    if (!dim_is_known(span))
        return;
    if (axis->stride == 1)
        split_padding(axis, span - 1, auto_pad);
    else if (dim_is_known(axis->input))
        split_padding(axis, MAX((axis->output - 1) * axis->stride + span - axis->input, 0), auto_pad);
}

static Error *resolve_padded(WindowAxis *axis, Dim span, bool rounds_up) {
    if (!dim_is_known(span))
        return NULL;
    int64_t growth = axis->pad_before + axis->pad_after - span + axis->stride;
    if (!dim_is_known(axis->input)) {
        axis->output = axis->stride == 1 && growth == 0 ? axis->input : DIM_UNKNOWN;
        return NULL;
    }
    int64_t room = axis->input + growth + (rounds_up ? axis->stride - 1 : 0);
    REQUIRE(room >= 0 || axis->input == 0,
            "a window of length %" PRId64 " does not fit a padded input of length %" PRId64, span,
            axis->input + axis->pad_before + axis->pad_after);
    axis->output = MAX(room, 0) / axis->stride;
    // Rounding up adds no window that would begin after the input.
    if (rounds_up && axis->output > 0 && (axis->output - 1) * axis->stride >= axis->input + axis->pad_before)
        axis->output--;
    return NULL;
}

// `span` includes the output padding, and `wanted` comes from output_shape or is unknown.
static Error *resolve_transposed(WindowAxis *axis, Dim span, Dim wanted, AutoPad auto_pad) {
    Dim stretched = dim_multiply(axis->input, axis->stride);
    REQUIRE(stretched <= MAX_ELEMENTS, "the stride %" PRId64 " makes the output too large", axis->stride);
    Dim full = dim_add(stretched, dim_add(span, -axis->stride));
    if (!dim_is_known(wanted) && auto_pad < PAD_SAME_UPPER) {
        Dim trimmed = dim_add(span, -axis->stride - axis->pad_before - axis->pad_after);
        axis->output = dim_add(stretched, trimmed);
        REQUIRE(!dim_is_known(axis->output) || axis->output >= 0,
                "the pads are longer than the output, of length %" PRId64, full);
        return NULL;
    }
    axis->output = dim_is_known(wanted) ? wanted : stretched;
    axis->pad_before = axis->pad_after = DIM_UNKNOWN;
    if (dim_is_known(full))
        split_padding(axis, full - axis->output, auto_pad);
    return NULL;
}

// The axis arrives with its input and its weights' kernel.
static Error *resolve_axis(const Node *node, int rank, int from_end, AutoPad auto_pad, WindowAxis *axis) {
    Dim declared = item_or(node, "kernel_shape", from_end, DIM_UNKNOWN);
    REQUIRE(!dim_differs(declared, axis->kernel),
            "kernel_shape has %" PRId64 " where the weights have %" PRId64, declared, axis->kernel);
    axis->kernel = dim_merge(axis->kernel, declared);
    REQUIRE(axis->kernel != 0, "the kernel is empty");
    axis->stride = item_or(node, "strides", from_end, 1);
    axis->dilation = item_or(node, "dilations", from_end, 1);
    axis->output = DIM_UNKNOWN;
    if (auto_pad == PAD_NOT_SET) {
        axis->pad_before = item_or(node, "pads", from_end - rank, 0);
        axis->pad_after = item_or(node, "pads", from_end, 0);
    }
    Dim span = dim_add(dim_multiply(dim_add(axis->kernel, -1), axis->dilation), 1);
    REQUIRE(span <= MAX_ELEMENTS, "the dilation %" PRId64 " makes the kernel too large", axis->dilation);

    if (node_is(node, "ConvTranspose")) {
        span = dim_add(span, item_or(node, "output_padding", from_end, 0));
        return resolve_transposed(axis, span, item_or(node, "output_shape", from_end, DIM_UNKNOWN), auto_pad);
    }
    if (auto_pad < PAD_SAME_UPPER)
        return resolve_padded(axis, span, node_int(node, "ceil_mode"));
    resolve_same(axis, span, auto_pad);
    return NULL;
}

static int whole_rank(const Node *node, const Shape *input, const Shape *weights) {
    if (input->rank != RANK_UNKNOWN)
        return input->rank;
    if (weights && weights->rank != RANK_UNKNOWN)
        return weights->rank;
    int declared = node_ints(node, "kernel_shape").count;
    return declared > 0 ? declared + 2 : RANK_UNKNOWN;
}

Error *window_resolve(const Node *node, const Shape *input, const Shape *weights, Window *out_window) {
    bool channels_last = node_int(node, "channels_last");
    *out_window =
        (Window){RANK_UNKNOWN, channels_last, shape_dim(input, 0), shape_dim(input, channels_last ? -1 : 1)};
    AutoPad auto_pad = PAD_NOT_SET;
    TRY(read_auto_pad(node, &auto_pad));
    int rank = whole_rank(node, input, weights);
    if (rank == RANK_UNKNOWN)
        return NULL;
    TRY(shape_check_rank(rank));
    bool is_global = !weights && !attribute_find(node_attributes(node), "kernel_shape");
    TRY(shape_check_least_rank(rank, is_global ? 2 : 3));
    REQUIRE(!weights || weights->rank == RANK_UNKNOWN || weights->rank == rank,
            "the input has %d axes, but the weights have %d", rank, weights->rank);
    REQUIRE(weights || is_global || node_ints(node, "kernel_shape").count > 0, "kernel_shape is empty");
    out_window->rank = rank - 2;
    TRY(check_lists(node, rank - 2));

    for (int i = 0; i < rank - 2; i++) {
        WindowAxis *axis = &out_window->axes[i];
        axis->input = shape_dim(input, channels_last ? i + 1 : i + 2);
        axis->kernel = weights ? shape_dim(weights, i + 2) : DIM_UNKNOWN;
        if (is_global)
            *axis = (WindowAxis){axis->input, .output = 1, axis->input, .stride = 1, .dilation = 1};
        else
            TRY(resolve_axis(node, rank - 2, i - (rank - 2), auto_pad, axis));
    }
    return NULL;
}

Shape window_output_shape(const Window *window, Dim channels) {
    if (window->rank == RANK_UNKNOWN)
        return SHAPE_UNKNOWN;
    Shape shape = {window->rank + 2, {window->batch}};
    shape.dims[window->channels_last ? window->rank + 1 : 1] = channels;
    for (int i = 0; i < window->rank; i++)
        shape.dims[window->channels_last ? i + 1 : i + 2] = window->axes[i].output;
    return shape;
}

double window_taps(const Window *window) {
    double taps = 1;
    for (int i = 0; i < window->rank; i++)
        taps *= (double)window->axes[i].kernel;
    return taps;
}

Images images_of(const Node *node, const Shape *shape) {
    if (shape->rank < 2)
        return (Images){shape_count(shape), 1, 1, 1, 1};
    if (node_int(node, "channels_last")) {
        int64_t channels = shape_dim(shape, -1);
        return (Images){shape->dims[0], channels, shape_product(shape, 1, shape->rank - 1), 1, channels};
    }
    int64_t positions = shape_product(shape, 2, shape->rank);
    return (Images){shape->dims[0], shape->dims[1], positions, positions, 1};
}
