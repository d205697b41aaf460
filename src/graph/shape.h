// Shapes. A dimension is a number, an opaque symbol or unknown, and a rank may be unknown.
//
// Two dimensions with the same symbol are equal, and nothing else is known of them. Symbols and "unknown"
// are a band of very negative numbers, so that the contents of a small integer tensor, such as
// [batch, -1, 64], can be written the same way.
#pragma once

#include "base/error.h"

typedef int64_t Dim;

enum { MAX_RANK = RABBET_MAX_RANK, RANK_UNKNOWN = -1 };

#define DIM_UNKNOWN (-((int64_t)1 << 62))
// Far beyond any memory, yet sizes in bits and sums of a few thousand dimensions cannot overflow.
#define MAX_ELEMENTS ((int64_t)1 << 48)

static inline Dim dim_symbol(int number) {
    return DIM_UNKNOWN - 1 - number;
}

static inline bool dim_is_symbol(Dim dim) {
    return dim < DIM_UNKNOWN && dim >= dim_symbol(INT32_MAX);
}

static inline bool dim_is_known(Dim dim) {
    return dim != DIM_UNKNOWN && !dim_is_symbol(dim);
}

// Whether they are certain to be equal, or to differ. Often neither holds.
static inline bool dim_same(Dim a, Dim b) {
    return a == b && a != DIM_UNKNOWN;
}

static inline bool dim_differs(Dim a, Dim b) {
    return a != b && dim_is_known(a) && dim_is_known(b);
}

// The more telling of two dimensions that must be equal.
static inline Dim dim_merge(Dim a, Dim b) {
    return dim_is_known(b) || a == DIM_UNKNOWN ? b : a;
}

// Unknown if an operand is open, unless the other is neutral. Overflow gives a size that shape_check refuses.
Dim dim_add(Dim a, Dim b);
Dim dim_multiply(Dim a, Dim b);

typedef struct Shape {
    int rank;
    Dim dims[MAX_RANK];
} Shape;

#define SHAPE(...) ((Shape){COUNT_OF(((Dim[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SHAPE_SCALAR ((Shape){.rank = 0})
#define SHAPE_UNKNOWN ((Shape){.rank = RANK_UNKNOWN})

// Refuses a rank past the limit.
Error *shape_check_rank(int64_t rank);
// For an op's input. An unknown rank passes.
Error *shape_check_least_rank(int rank, int least);
// Refuses a rank past the limit, and negative and enormous sizes. Every value's shape has passed it.
Error *shape_check(const Shape *shape);
// From numbers that cannot be trusted, none of them open.
Error *shape_from_dims(const int64_t *dims, int64_t rank, Shape *out_shape);
// Every dimension unknown. The rank may be unknown too.
Shape shape_of_rank(int rank);

bool shape_is_static(const Shape *shape);
// Whether they are certain to be equal, or to differ.
bool shape_same(const Shape *a, const Shape *b);
bool shape_differs(const Shape *a, const Shape *b);
// What is true of a tensor that has one shape or the other.
Shape shape_either(const Shape *a, const Shape *b);

// A negative axis counts from the end. Unknown if the rank is, or if there is no such axis.
Dim shape_dim(const Shape *shape, int axis);
// The product of the dimensions from `begin` up to `end`.
Dim shape_product(const Shape *shape, int begin, int end);
Dim shape_count(const Shape *shape);
// In elements, for a static shape.
void shape_strides(const Shape *shape, int64_t out_strides[MAX_RANK]);
// For an axis that is known to be in range.
static inline int axis_from_front(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}

// Checks an axis against a known rank, and counts it from the front.
Error *shape_axis(int64_t axis, int rank, int *out_axis);
// By NumPy's rule. The result may be one of the operands.
Error *shape_broadcast(const Shape *a, const Shape *b, Shape *out_shape);

// For messages: shape_text(&shape).text is "[?, 3, 224, 224]".
typedef struct ShapeText {
    char text[MAX_RANK * 22 + 3];
} ShapeText;

ShapeText shape_text(const Shape *shape);
