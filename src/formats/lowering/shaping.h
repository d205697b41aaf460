// Short ways to build the ops that formulas use to cut and reshape. A size is an int64 list of one, as
// build_dim gives, so that a formula serves open dimensions too and folds away for static ones.
#pragma once

#include "formats/lowering/lowering.h"

static inline Value *build_size(Builder *builder, int64_t size) {
    return build_ints(builder, INTS(size));
}

// From a tensor with one integer.
static inline Value *build_size_from(Builder *builder, Value *integer) {
    Value *wide = build_cast(builder, integer, RABBET_INT64);
    return build(builder, "Reshape", wide, build_size(builder, 1));
}

static inline Value *build_joined(Builder *builder, int axis, ValueList parts) {
    return build_value(builder, "Concat", ATTRIBUTES(int_attribute("axis", axis)), parts);
}

// The new shape is the lists joined, and a 0 in it is a size like any other.
static inline Value *build_reshaped(Builder *builder, Value *value, ValueList sizes) {
    Value *shape = build_joined(builder, 0, sizes);
    return build_with(builder, "Reshape", ATTRIBUTES(int_attribute("allowzero", 1)), value, shape);
}

static inline Value *build_permuted(Builder *builder, Value *value, Ints order) {
    return build_with(builder, "Transpose", ATTRIBUTES(ints_attribute("perm", order)), value);
}

static inline Value *build_unsqueezed(Builder *builder, Value *value, int64_t axis) {
    return build(builder, "Unsqueeze", value, build_size(builder, axis));
}

// Along one axis. A NULL start or end is that end of the axis.
static inline Value *build_stretch(Builder *builder, Value *value, int64_t axis, Value *start, Value *end) {
    start = start ? start : build_size(builder, 0);
    end = end ? end : build_size(builder, INT64_MAX);
    return build(builder, "Slice", value, start, end, build_size(builder, axis));
}

// A binary op on the value and a number of its type.
static inline Value *build_with_number(Builder *builder, const char *op_name, Value *value, double number) {
    return build(builder, op_name, value, build_scalar(builder, value->tensor.dtype, number));
}

// 0, 1, 2 and so on: as many as the size says.
static inline Value *build_counting(Builder *builder, Value *size) {
    Value *limit = build(builder, "Squeeze", size);
    return build(builder, "Range", build_int(builder, 0), limit, build_int(builder, 1));
}

// An unknown rank passes.
static inline Error *require_rank(const Value *value, int rank, const char *what) {
    REQUIRE(value_rank(value) == rank || value_rank(value) == RANK_UNKNOWN,
            "%s must have %d axes, but has the shape %s", what, rank, shape_text(value_shape(value)).text);
    return NULL;
}
