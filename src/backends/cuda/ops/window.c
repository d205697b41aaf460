#include "ops/window.h"

static const WindowAxis single = {.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};

static WindowAxis resolve_axis(const Planner *planner, const Shape *input, int axis, int64_t taps) {
    const Node *node = planner->node;
    WindowAxis along = {input->dims[axis + 1], result_shape(planner, 0).dims[axis + 1], taps,
                        node_item(node, "strides", axis, 1), node_item(node, "dilations", axis, 1)};
    bool is_upper = node_says(node, "auto_pad", "SAME_UPPER");
    if (is_upper || node_says(node, "auto_pad", "SAME_LOWER")) {
        int64_t reach = (along.output - 1) * along.stride + (taps - 1) * along.dilation + 1;
        int64_t total = MAX(reach - along.input, 0);
        along.pad_before = is_upper ? total / 2 : total - total / 2;
        along.pad_after = total - along.pad_before;
    } else if (!node_says(node, "auto_pad", "VALID")) {
        along.pad_before = node_item(node, "pads", axis, 0);
        along.pad_after = node_item(node, "pads", input->rank - 2 + axis, 0);
    }
    return along;
}

Window window_resolve(const Planner *planner, const Shape *input, const int64_t *taps) {
    int last = input->rank - 3;
    return (Window){input->dims[0], input->dims[input->rank - 1],
                    last > 0 ? resolve_axis(planner, input, 0, taps[0]) : single,
                    resolve_axis(planner, input, last, taps[last])};
}

Window window_pointwise(int64_t rows, int64_t channels) {
    Window window = {1, channels, single, single};
    window.x.input = window.x.output = rows;
    return window;
}

static bool passes_through(const WindowAxis *axis) {
    return axis->taps == 1 && axis->stride == 1 && axis->input == axis->output;
}

bool window_is_pointwise(const Window *window) {
    return passes_through(&window->y) && passes_through(&window->x);
}

int64_t window_pixels(const Window *window) {
    return window->images * window->y.output * window->x.output;
}

const char *window_refusal(const Node *node, int spatial_rank) {
    if (spatial_rank != 1 && spatial_rank != 2)
        return "the GPU slides windows along one or two axes only";
    if (!node_int(node, "channels_last") || !dtype_is_float(node_input_dtype(node, 0)))
        return "the GPU slides windows only over floats with their channels last";
    return NULL;
}

static void source_axis(Source *source, const WindowAxis *axis, char upper, char lower) {
    Arena *arena = source->arena;
    source_constant(source, arena_format(arena, "TAPS_%c", upper), axis->taps);
    source_constant(source, arena_format(arena, "STRIDE_%c", upper), axis->stride);
    source_constant(source, arena_format(arena, "DILATION_%c", upper), axis->dilation);
    source_size(source, arena_format(arena, "input_%c", lower), axis->input);
    source_size(source, arena_format(arena, "output_%c", lower), axis->output);
    source_size(source, arena_format(arena, "pad_%c", lower), axis->pad_before);
    source_size(source, arena_format(arena, "padded_%c", lower), axis->input + axis->pad_after);
}

void source_window(Source *source, const Window *window) {
    source_axis(source, &window->y, 'Y', 'y');
    source_axis(source, &window->x, 'X', 'x');
    source_size(source, "channels", window->channels);
}
