#include "passes/inference.h"

#include "ops/fold.h"
#include "passes/match.h"

// Reshapes of one shape to one target have one result.
static void share_with_twin(Inference *inference, Node *reshape) {
    const Shape *shape = value_shape(reshape->inputs[0]);
    uint64_t hash = hash_bytes(reshape->inputs[1]->index, shape->dims, MAX(shape->rank, 0) * sizeof(Dim));
    const Node *twin = first_with_hash(inference->scratch, &inference->reshapes, hash, reshape);
    if (twin->inputs[1] == reshape->inputs[1] && shape_same(value_shape(twin->inputs[0]), shape) &&
        node_int(twin, "allowzero") == node_int(reshape, "allowzero"))
        reshape->outputs[0]->tensor.shape = *value_shape(twin->outputs[0]);
}

// The parts agree on the other axes. Where a cache is extended, the last has the symbols of the present step.
static void share_with_last_part(Node *concat) {
    Shape *shape = &concat->outputs[0]->tensor.shape;
    const Shape *last = value_shape(concat->inputs[concat->input_count - 1]);
    for (int axis = 0; axis < last->rank; axis++) {
        if (axis != axis_from_front(node_int(concat, "axis"), last->rank) && !dim_is_known(shape->dims[axis]))
            shape->dims[axis] = last->dims[axis];
    }
}

Error *infer_again(Inference *inference, Node *node) {
    Tensor *types = ARENA_ARRAY(inference->scratch, Tensor, node->output_count);
    for (int port = 0; port < node->output_count; port++)
        types[port] = tensor_like(&node->outputs[port]->tensor, SHAPE_UNKNOWN);
    Error *error = node_infer(node);
    for (int port = 0; port < node->output_count && error; port++)
        node->outputs[port]->tensor = types[port];
    if (!error && node_is(node, "Reshape") && !shape_is_static(value_shape(node->outputs[0])))
        share_with_twin(inference, node);
    if (!error && node_is(node, "Concat"))
        share_with_last_part(node);
    return error;
}
