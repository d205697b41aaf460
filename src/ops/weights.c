#include "ops/weights.h"

const Node *match_quantized_weights(const Value *value) {
    const Node *node = value ? value->producer : NULL;
    return node_is(node, "DequantizeLinear") && node_reads_constants(node, 0) ? node : NULL;
}

const Tensor *weights_read(const Value *weights, Arena *arena) {
    const Node *node = match_quantized_weights(weights);
    if (!node)
        return &weights->tensor;
    Tensor *expanded = arena_copy(arena, &weights->tensor, sizeof *expanded);
    expanded->data = arena_buffer(arena, tensor_bytes(expanded));

    // The scales are the only operand that the kernel needs aligned.
    Arena *scratch = arena_child(arena);
    Tensor scales = node->inputs[1]->tensor;
    scales.data = arena_copy(scratch, scales.data, tensor_bytes(&scales));
    const Tensor *inputs[] = {&node->inputs[0]->tensor, &scales,
                              node_input(node, 2) ? &node->inputs[2]->tensor : NULL};
    // Only the shape rule can fail, and the node has passed it.
    error_free(op_run(&(OpCall){node, inputs, COUNT_OF(inputs), &expanded, 1, .scratch = scratch}));
    tensor_evict(inputs[0]);
    arena_destroy(scratch);
    return expanded;
}
