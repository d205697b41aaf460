#include "graph/shape.h"

#include <inttypes.h>
#include <stdio.h>

Dim dim_add(Dim a, Dim b) {
    if (a == 0 || b == 0)
        return a == 0 ? b : a;
    if (!dim_is_known(a) || !dim_is_known(b))
        return DIM_UNKNOWN;
    Dim sum = 0;
    return checked_add(a, b, &sum) && dim_is_known(sum) ? sum : INT64_MAX;
}

Dim dim_multiply(Dim a, Dim b) {
    if (a == 0 || b == 0)
        return 0;
    if (a == 1 || b == 1)
        return a == 1 ? b : a;
    if (!dim_is_known(a) || !dim_is_known(b))
        return DIM_UNKNOWN;
    Dim product = 0;
    return checked_multiply(a, b, &product) && dim_is_known(product) ? product : INT64_MAX;
}

Error *shape_check_rank(int64_t rank) {
    if (rank > MAX_RANK)
        return error_unsupported("a tensor has rank %" PRId64 ", and the limit is %d", rank, MAX_RANK);
    return NULL;
}

Error *shape_check_least_rank(int rank, int least) {
    REQUIRE(rank == RANK_UNKNOWN || rank >= least, "the input must have at least %d axes, but has %d", least,
            rank);
    return NULL;
}

Error *shape_check(const Shape *shape) {
    TRY(shape_check_rank(shape->rank));
    Dim extent = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim dim = shape->dims[axis];
        if (!dim_is_known(dim))
            continue;
        REQUIRE(dim >= 0, "the shape %s has a negative size", shape_text(shape).text);
        // An empty tensor's other dimensions count too, since strides are made of them.
        extent = dim_multiply(extent, MAX(dim, 1));
        REQUIRE(extent <= MAX_ELEMENTS, "the shape %s is too large", shape_text(shape).text);
    }
    return NULL;
}

Error *shape_from_dims(const int64_t *dims, int64_t rank, Shape *out_shape) {
    REQUIRE(rank >= 0, "a rank cannot be negative");
    TRY(shape_check_rank(rank));
    Shape shape = {.rank = (int)rank};
    for (int axis = 0; axis < rank; axis++) {
        REQUIRE(dims[axis] >= 0, "dimension %d has the negative size %" PRId64, axis, dims[axis]);
        shape.dims[axis] = dims[axis];
    }
    *out_shape = shape;
    return shape_check(&shape);
}

Shape shape_of_rank(int rank) {
    Shape shape = {.rank = rank};
    for (int axis = 0; axis < MIN(rank, MAX_RANK); axis++)
        shape.dims[axis] = DIM_UNKNOWN;
    return shape;
}

bool shape_is_static(const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!dim_is_known(shape->dims[axis]))
            return false;
    }
    return shape->rank != RANK_UNKNOWN;
}

bool shape_same(const Shape *a, const Shape *b) {
    if (a->rank != b->rank || a->rank == RANK_UNKNOWN)
        return false;
    for (int axis = 0; axis < a->rank; axis++) {
        if (!dim_same(a->dims[axis], b->dims[axis]))
            return false;
    }
    return true;
}

bool shape_differs(const Shape *a, const Shape *b) {
    if (a->rank == RANK_UNKNOWN || b->rank == RANK_UNKNOWN)
        return false;
    if (a->rank != b->rank)
        return true;
    for (int axis = 0; axis < a->rank; axis++) {
        if (dim_differs(a->dims[axis], b->dims[axis]))
            return true;
    }
    return false;
}

Shape shape_either(const Shape *a, const Shape *b) {
    Shape shape = shape_of_rank(a->rank == b->rank ? a->rank : RANK_UNKNOWN);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (a->dims[axis] == b->dims[axis])
            shape.dims[axis] = a->dims[axis];
    }
    return shape;
}

Dim shape_dim(const Shape *shape, int axis) {
    int from_front = axis_from_front(axis, shape->rank);
    return from_front >= 0 && from_front < shape->rank ? shape->dims[from_front] : DIM_UNKNOWN;
}

Dim shape_product(const Shape *shape, int begin, int end) {
    Dim product = 1;
    for (int axis = begin; axis < end; axis++)
        product = dim_multiply(product, shape->dims[axis]);
    return product;
}

Dim shape_count(const Shape *shape) {
    return shape->rank == RANK_UNKNOWN ? DIM_UNKNOWN : shape_product(shape, 0, shape->rank);
}

void shape_strides(const Shape *shape, int64_t out_strides[MAX_RANK]) {
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        out_strides[axis] = stride;
        stride *= shape->dims[axis];
    }
}

Error *shape_axis(int64_t axis, int rank, int *out_axis) {
    REQUIRE(axis >= -rank && axis < rank, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    *out_axis = axis_from_front(axis, rank);
    return NULL;
}

// An open dimension may turn out to be 1, so two different ones say nothing of the result.
static Dim broadcast_dim(Dim a, Dim b) {
    if (a == 1 || a == b)
        return b;
    if (b == 1 || dim_is_known(a))
        return a;
    return dim_is_known(b) ? b : DIM_UNKNOWN;
}

Error *shape_broadcast(const Shape *a, const Shape *b, Shape *out_shape) {
    bool has_rank = a->rank != RANK_UNKNOWN && b->rank != RANK_UNKNOWN;
    Shape shape = {.rank = has_rank ? MAX(a->rank, b->rank) : RANK_UNKNOWN};
    for (int back = 1; back <= shape.rank; back++) {
        Dim from_a = back <= a->rank ? a->dims[a->rank - back] : 1;
        Dim from_b = back <= b->rank ? b->dims[b->rank - back] : 1;
        REQUIRE(from_a == 1 || from_b == 1 || !dim_differs(from_a, from_b),
                "the shapes %s and %s do not broadcast", shape_text(a).text, shape_text(b).text);
        shape.dims[shape.rank - back] = broadcast_dim(from_a, from_b);
    }
    *out_shape = shape;
    return NULL;
}

ShapeText shape_text(const Shape *shape) {
    if (shape->rank == RANK_UNKNOWN)
        return (ShapeText){"[...]"};
    ShapeText result = {"["};
    char *end = result.text + 1;
    for (int axis = 0; axis < MIN(shape->rank, MAX_RANK); axis++) {
        const char *separator = axis > 0 ? ", " : "";
        if (dim_is_known(shape->dims[axis]))
            end += sprintf(end, "%s%" PRId64, separator, shape->dims[axis]);
        else
            end += sprintf(end, "%s?", separator);
    }
    *end = ']';
    return result;
}
