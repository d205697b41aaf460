#include "formats/tflite/raise/weights.h"

#include "graph/constant.h"
#include "ops/groups.h"
#include "ops/weights.h"
#include "passes/match.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"

bool tflite_widens_weights(const Node *node) {
    return node_is(node, "Cast") && value_is_constant(node->inputs[0]) &&
           node->inputs[0]->tensor.dtype == RABBET_FLOAT16 &&
           node->outputs[0]->tensor.dtype == RABBET_FLOAT32;
}

bool tflite_is_weights(const Value *value) {
    if (value_is_constant(value))
        return true;
    return value->producer && value->producer->op &&
           (match_quantized_weights(value) || tflite_widens_weights(value->producer));
}

// Where an axis goes when a view changes the shape, or -1 if it is split or merged.
static int follow_axis(const Shape *from, int axis, const Shape *to) {
    for (int place = 0; place < to->rank; place++) {
        if (to->dims[place] == from->dims[axis] &&
            shape_product(to, 0, place) == shape_product(from, 0, axis))
            return place;
    }
    return -1;
}

bool tflite_rearrange_weights(Raising *raising) {
    Builder *builder = raising->builder;
    Node *node = raising->node;
    const Value *weights = node_input(node, 0);
    Permutation order;
    bool is_transpose = node_is(node, "Transpose") && match_transpose(node->outputs[0], &order);
    if (!(is_transpose || node_is_view(node)) || node_is(node, "Identity") || !weights ||
        !weights->producer || !tflite_is_weights(weights) || !shape_is_static(value_shape(node->outputs[0])))
        return false;
    const Node *unpack = weights->producer;
    const Shape *shape = value_shape(node->outputs[0]);
    Scaling scaling = node_is(unpack, "Cast") ? (Scaling){.count = 1} : scaling_of(unpack);
    int axis = scaling.axis;
    if (scaling.count > 1)
        axis = is_transpose ? (int)permutation_inverse(&order).axes[axis]
                            : follow_axis(value_shape(weights), axis, shape);
    if (scaling.block_size > 0 || axis < 0)
        return false;
    Value *stored = is_transpose ? build_transposed(builder, unpack->inputs[0], &order)
                                 : constant_view(builder->graph, unpack->inputs[0], *shape);
    stored->name = unpack->inputs[0]->name;
    AttributeList changes = scaling.count > 1 ? ATTRIBUTES(int_attribute("axis", axis)) : NO_ATTRIBUTES;
    return rewrite_as(builder, node, build_variant(builder, unpack, changes, VALUES(stored)));
}
