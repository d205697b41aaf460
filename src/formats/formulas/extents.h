// What the formulas that move elements share: arithmetic on shapes, axes and indices, all in int64.
#pragma once

#include "formats/lowering/shaping.h"

// Integers of any type and shape, as one int64 list.
static inline Value *build_index_list(Builder *builder, Value *integers) {
    Value *wide = build_cast(builder, integers, RABBET_INT64);
    return value_rank(wide) == 1 ? wide : build(builder, "Reshape", wide, build_size(builder, -1));
}

// A tensor of one element, without its axes.
static inline Value *build_lone(Builder *builder, Value *value) {
    return value_rank(value) == 0 ? value : build(builder, "Reshape", value, build_ints(builder, (Ints){0}));
}

// One element of a list, as a list of one.
static inline Value *build_member(Builder *builder, Value *list, int64_t index) {
    return build(builder, "Gather", list, build_size(builder, index));
}

// The sizes of the axes from `begin` up to `end`, which may be MAX_RANK.
static inline Value *build_dims(Builder *builder, Value *value, int64_t begin, int64_t end) {
    return build_with(builder, "Shape", ATTRIBUTES(int_attribute("start", begin), int_attribute("end", end)),
                      value);
}

static inline Value *build_taken(Builder *builder, Value *value, int64_t axis, Value *indices) {
    return build_with(builder, "Gather", ATTRIBUTES(int_attribute("axis", axis)), value, indices);
}

static inline Value *build_zeros(Builder *builder, DType dtype, Value *shape) {
    return build(builder, "Expand", build_scalar(builder, dtype, 0), shape);
}

// Gives the value so many more axes of size 1, at the end.
static inline Value *build_with_trailing_axes(Builder *builder, Value *value, int count) {
    int64_t axes[MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = i - count;
    return count > 0 ? build(builder, "Unsqueeze", value, build_ints(builder, (Ints){axes, count})) : value;
}

// The first element as far as it is known, even of the placeholder that a failed builder gives.
static inline Dim first_element(const Value *value) {
    return tensor_count(&value->tensor) > 0 ? tensor_element(&value->tensor, 0) : DIM_UNKNOWN;
}

// These two fail, and give 0, if the answer is open or beyond MAX_RANK.
static inline int known_rank(Builder *builder, const Value *value) {
    if (value_rank(value) == RANK_UNKNOWN)
        builder_fail(builder, error_unsupported("the rank of its input must be known"));
    return MAX(value_rank(value), 0);
}

static inline int known_length(Builder *builder, const Value *list) {
    Dim length = tensor_count(&list->tensor);
    if (dim_is_known(length) && length <= MAX_RANK)
        return (int)length;
    builder_fail(builder, error_unsupported("a list with an entry for each axis cannot have the shape %s",
                                            shape_text(value_shape(list)).text));
    return 0;
}

// Counted from the front. It fails, and gives 0, if there is no such axis.
static inline int known_axis(Builder *builder, int64_t axis, int rank) {
    int checked = 0;
    Error *error = shape_axis(axis, rank, &checked);
    if (error)
        builder_fail(builder, error);
    return error ? 0 : checked;
}
