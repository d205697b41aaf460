// For kernels that work along one axis.
#pragma once

#include "graph/shape.h"

// A tensor as [outer, length, inner], with the axis in the middle.
typedef struct Lines {
    int64_t outer;
    int64_t length;
    int64_t inner;
} Lines;

static inline Error *find_lines(const Shape *shape, int64_t given_axis, Lines *out_lines) {
    int axis = 0;
    TRY(shape_axis(given_axis, shape->rank, &axis));
    *out_lines = (Lines){shape_product(shape, 0, axis), shape->dims[axis],
                         shape_product(shape, axis + 1, shape->rank)};
    return NULL;
}
