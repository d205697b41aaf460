#include "backends/cpu/sliding.h"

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
    if (!value_is_constant(node->inputs[1]) || (bias && !value_is_constant(bias)))
        return step_refuse(out_reason, "its weights or its bias are not constant");
    return tensor_count(&node->inputs[1]->tensor) > 0 || step_refuse(out_reason, "its weights are empty");
}

float *sliding_bias(Compiler *compiler, const Node *node) {
    const Value *bias = node_input(node, 2);
    return bias ? compile_floats(compiler, bias, tensor_count(&bias->tensor)) : NULL;
}

Plane sliding_plane(const Planner *planner, const Node *node) {
    static const WindowAxis flat = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    const Shape *weights = node_input(node, 1) ? plan_shape(planner, node->inputs[1]) : NULL;
    Window window;
    // The shape rule has passed these very shapes.
    error_free(window_resolve(node, plan_shape(planner, node->inputs[0]), weights, &window));
    return (Plane){window.rank == 2 ? window.axes[0] : flat, window.axes[window.rank - 1], window.batch,
                   window.channels};
}
