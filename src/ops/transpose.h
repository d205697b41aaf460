// How a Transpose reads its input, for back ends that run it or read through it.
#pragma once

#include "graph/graph.h"

// The axis of a Transpose's input that an axis of its output is.
static inline int64_t transposed_axis(const Node *transpose, int rank, int axis) {
    Ints perm = node_ints(transpose, "perm");
    return perm.count > 0 ? perm.items[axis] : rank - 1 - axis;
}

// The strides with which a dense tensor reads as a Transpose's output, or for NULL, as itself.
static inline void transposed_strides(const Node *transpose, const Shape *input,
                                      int64_t out_strides[MAX_RANK]) {
    int64_t strides[MAX_RANK];
    shape_strides(input, strides);
    for (int axis = 0; axis < input->rank; axis++)
        out_strides[axis] = strides[transpose ? transposed_axis(transpose, input->rank, axis) : axis];
}
