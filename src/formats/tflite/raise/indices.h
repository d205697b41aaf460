// What the rules that move elements share: shapes, axes and indices, as LiteRT's kernels take them.
#pragma once

#include "formats/formulas/extents.h"
#include "formats/tflite/raise/raising.h"

// Like raise_to, but what was known of the node's output stays known.
Error *tflite_raise_to_formula(Raising *raising, Value *result);

// Whether it is certain that no element is negative.
bool is_never_negative(const Value *integers);
// As int32, counted from the front. The sizes broadcast against the indices.
Value *build_from_front(Builder *builder, Value *indices, Value *sizes);
// A GATHER, for indices that are known not to be negative.
Value *tflite_emit_gather(Builder *builder, Value *x, int64_t axis, Value *indices);

// The size of one axis, as an int64 scalar.
static inline Value *build_extent(Builder *builder, Value *value, int64_t axis) {
    return build_lone(builder, build_dim(builder, value, (int)axis));
}

// The product of the sizes from `begin` up to `end`, as a list of one.
Value *build_volume(Builder *builder, Value *value, int begin, int end);

// The attribute "axis", counted from the front if the first input's rank is known.
static inline int64_t axis_of(const Node *node) {
    int64_t axis = node_int(node, "axis");
    return axis < 0 ? axis + MAX(value_rank(node->inputs[0]), 0) : axis;
}
