#include "passes/permutation.h"

#include "ops/transpose.h"
#include "passes/match.h"
#include "passes/rewrite.h"

Permutation permutation_identity(int rank) {
    Permutation order = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        order.axes[axis] = axis;
    return order;
}

Permutation permutation_moving(int rank, int from, int to) {
    Permutation order = {.rank = rank};
    for (int axis = 0, next = 0; axis < rank; axis++) {
        next += next == from;
        order.axes[axis] = axis == to ? from : next++;
    }
    return order;
}

Permutation permutation_inverse(const Permutation *order) {
    Permutation inverse = {.rank = order->rank};
    for (int axis = 0; axis < order->rank; axis++)
        inverse.axes[order->axes[axis]] = axis;
    return inverse;
}

Permutation permutation_then(const Permutation *first, const Permutation *second) {
    Permutation both = {.rank = second->rank};
    for (int axis = 0; axis < second->rank; axis++)
        both.axes[axis] = first->axes[second->axes[axis]];
    return both;
}

Permutation permutation_without(const Permutation *order, unsigned dropped) {
    Permutation rest = {0};
    for (int i = 0; i < order->rank; i++) {
        int axis = (int)order->axes[i];
        if (!(dropped >> axis & 1))
            rest.axes[rest.rank++] = axis - __builtin_popcount(dropped & axis_range(0, axis));
    }
    return rest;
}

bool permutation_equal(const Permutation *a, const Permutation *b) {
    return a->rank == b->rank && memcmp(a->axes, b->axes, a->rank * sizeof *a->axes) == 0;
}

bool permutation_is_identity(const Permutation *order) {
    Permutation identity = permutation_identity(order->rank);
    return permutation_equal(order, &identity);
}

bool permutation_keeps_elements(const Permutation *order, const Shape *operand) {
    unsigned units = 0;
    for (int axis = 0; axis < operand->rank; axis++)
        units |= (unsigned)(operand->dims[axis] == 1) << axis;
    Permutation rest = permutation_without(order, units);
    return permutation_is_identity(&rest);
}

Shape permutation_apply(const Permutation *order, const Shape *operand) {
    Shape shape = {.rank = order->rank};
    for (int axis = 0; axis < order->rank; axis++)
        shape.dims[axis] = shape_dim(operand, (int)order->axes[axis]);
    return shape;
}

Value *match_transpose(const Value *value, Permutation *out_order) {
    const Node *node = produced_by(value, "Transpose");
    if (!node || value_rank(value) == RANK_UNKNOWN)
        return NULL;
    int rank = value_rank(value);
    *out_order = (Permutation){.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        out_order->axes[axis] = transposed_axis(node, rank, axis);
    return node->inputs[0];
}

Value *build_transposed(Builder *builder, Value *value, const Permutation *order) {
    Permutation whole = *order;
    Permutation earlier;
    Value *operand = match_transpose(value, &earlier);
    if (operand && earlier.rank == order->rank) {
        whole = permutation_then(&earlier, order);
        value = operand;
    }
    if (permutation_is_identity(&whole))
        return value;
    Attribute perm = ints_attribute("perm", (Ints){whole.axes, whole.rank});
    return build_with(builder, "Transpose", ATTRIBUTES(perm), value);
}

bool merge_transposes(Node *node) {
    Permutation order;
    Permutation earlier;
    Value *x = match_transpose(node->outputs[0], &order);
    if (!x || !(permutation_is_identity(&order) || match_transpose(x, &earlier)))
        return false;
    Builder builder = builder_before(node);
    return rewrite_as(&builder, node, build_transposed(&builder, x, &order));
}
