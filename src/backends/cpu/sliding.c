#include "backends/cpu/sliding.h"

#include "backends/cpu/operands.h"
#include "ops/weights.h"

bool sliding_supports(const Node *node, const char **out_reason) {
    int rank = value_rank(node->outputs[0]);
    if (!step_takes_float32(node->inputs[0], out_reason))
        return false;
    if (rank < 3 || rank > 5)
        return step_refuse(out_reason, "it is not known to have one, two or three spatial axes");
    return node_int(node, "channels_last") || step_refuse(out_reason, "its channels do not come last");
}

static bool supports_weights(const Node *node, const char **out_reason) {
    if (!sliding_supports(node, out_reason))
        return false;
    const Value *bias = node_input(node, 2);
    if (!value_is_weights(node->inputs[1]) || (bias && !value_is_weights(bias)))
        return step_refuse(out_reason, "its weights or its bias are not constant");
    return tensor_count(&node->inputs[1]->tensor) > 0 || step_refuse(out_reason, "its weights are empty");
}

bool sliding_supports_conv(const Node *node, const char **out_reason) {
    return node_is(node, "Conv") && supports_weights(node, out_reason);
}

bool sliding_supports_transposed(const Node *node, const char **out_reason) {
    return node_is(node, "ConvTranspose") && supports_weights(node, out_reason);
}

float *sliding_bias(Compiler *compiler, const Node *node) {
    const Value *bias = node_input(node, 2);
    return bias ? compile_floats(compiler, bias, tensor_count(&bias->tensor)) : NULL;
}

static bool is_column(const Node *node) {
    const Shape *input = value_shape(node->inputs[0]);
    Ints pads = node_ints(node, "pads");
    return node_is(node, "Conv") && input->rank == 4 && input->dims[2] == 1 &&
           shape_dim(value_shape(node->inputs[1]), -1) == 1 &&
           (pads.count < 4 || (pads.items[1] == 0 && pads.items[3] == 0));
}

int sliding_row_axis(const Node *node) {
    return is_column(node) ? -2 : -1;
}

static Plane plane_of(const Node *node, const Shape *input) {
    const Shape *weights = node_input(node, 1) ? value_shape(node->inputs[1]) : NULL;
    Window window;
    // The shape rule has passed these very shapes.
    error_free(window_resolve(node, input, weights, &window));
    if (is_column(node))
        window.rank = 1;
    Plane plane = {axis_pointwise(1), window.axes[window.rank - 1], window.batch, window.channels};
    if (window.rank >= 2)
        plane.y = window.axes[window.rank - 2];
    if (window.rank == 3) {
        plane.z = window.axes[0];
        plane.images = dim_multiply(plane.images, plane.z.output);
    }
    return plane;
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
