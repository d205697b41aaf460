#include "backends/cpu/sliding.h"

#include "ops/weights.h"

bool sliding_supports(const Node *node, const char **out_reason) {
    int rank = value_rank(node->outputs[0]);
    if (node->inputs[0]->tensor.dtype != RABBET_FLOAT32)
        return step_refuse(out_reason, "it is not in float32");
    if (rank != 3 && rank != 4)
        return step_refuse(out_reason, "it is not known to have one or two spatial axes");
    return node_int(node, "channels_last") || step_refuse(out_reason, "its channels do not come last");
}

bool sliding_supports_conv(const Node *node, const char **out_reason) {
    if (!node_is(node, "Conv") || !sliding_supports(node, out_reason))
        return false;
    const Value *bias = node_input(node, 2);
    if (!value_is_weights(node->inputs[1]) || (bias && !value_is_weights(bias)))
        return step_refuse(out_reason, "its weights or its bias are not constant");
    return tensor_count(&node->inputs[1]->tensor) > 0 || step_refuse(out_reason, "its weights are empty");
}

float *sliding_bias(Compiler *compiler, const Node *node) {
    const Value *bias = node_input(node, 2);
    return bias ? compile_floats(compiler, bias, tensor_count(&bias->tensor)) : NULL;
}

static Plane plane_of(const Node *node, const Shape *input) {
    static const WindowAxis flat = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    const Shape *weights = node_input(node, 1) ? value_shape(node->inputs[1]) : NULL;
    Window window;
    // The shape rule has passed these very shapes.
    error_free(window_resolve(node, input, weights, &window));
    return (Plane){window.rank == 2 ? window.axes[0] : flat, window.axes[window.rank - 1], window.batch,
                   window.channels};
}

Plane sliding_plane(const Planner *planner, const Node *node) {
    return plane_of(node, plan_shape(planner, node->inputs[0]));
}

static Dim known_or(Dim dim, int64_t guess) {
    enum { LARGE_ENOUGH = 1 << 16 };
    return dim_is_known(dim) ? MIN(dim, LARGE_ENOUGH) : guess;
}

// Networks halve their maps as they double their channels.
Plane sliding_likely_plane(const Node *node) {
    enum { SIDE_TIMES_CHANNELS = 4096, LEAST_SIDE = 8, LONGEST_SIDE = 64 };
    Plane plane = plane_of(node, value_shape(node->inputs[0]));
    plane.channels = value_shape(node->inputs[1])->dims[1] * node_int(node, "group");
    int64_t side = CLAMP(SIDE_TIMES_CHANNELS / plane.channels, LEAST_SIDE, LONGEST_SIDE);
    plane.images = known_or(plane.images, 1);
    plane.x.output = known_or(plane.x.output, plane.y.output == 1 ? side * LEAST_SIDE : side);
    plane.y.output = known_or(plane.y.output, side);
    return plane;
}
