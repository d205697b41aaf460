// What a formula must know of ranks, axes and lengths before it runs.
#pragma once

#include "formats/lowering/shaping.h"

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
