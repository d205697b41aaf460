// Moving complex tensors, whose pairs of parts are a last axis that the file does not count. Each function
// takes the slot of the input that is moved, and changes nothing if that is not complex.
#pragma once

#include "formats/formulas/complex.h"
#include "formats/tflite/lower/rule.h"

static inline bool holds_pairs(const Lowering *lowering, int slot) {
    return tflite_is_complex(node_input(lowering->node, slot));
}

static inline int64_t pairs_axis(const Lowering *lowering, int slot, int64_t axis) {
    return axis - (axis < 0 && holds_pairs(lowering, slot));
}

// The same for an int64 list of axes.
static inline Value *pairs_axes(Lowering *lowering, int slot, Value *axes) {
    return holds_pairs(lowering, slot) ? build_axes_before_pairs(lowering->builder, axes) : axes;
}

// Gives an int64 list with an entry for each axis that of the pairs.
static inline Value *pairs_extend(Lowering *lowering, int slot, Value *list, int64_t entry) {
    Builder *builder = lowering->builder;
    return holds_pairs(lowering, slot) ? build_joined(builder, 0, VALUES(list, build_size(builder, entry)))
                                       : list;
}
