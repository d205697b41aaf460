// Short ways for rules to read their operands and give their results. Those for axes and sizes allow for
// complex data, whose pairs of parts are a last axis that the file does not count.
#pragma once

#include "formats/formulas/complex.h"
#include "formats/formulas/extents.h"
#include "formats/tensorflow/lower/rule.h"

// Integers of any type and shape, as one int64 list.
static inline Value *list_input(Lowering *lowering, int slot) {
    return build_index_list(lowering->builder, lowering_input(lowering, slot));
}

static inline Value *axes_input(Lowering *lowering, int slot) {
    Value *axes = list_input(lowering, slot);
    return tensorflow_is_complex(lowering) ? build_axes_before_pairs(lowering->builder, axes) : axes;
}

static inline int64_t axis_attribute(Lowering *lowering) {
    int64_t axis = lowering_take_int(lowering, "axis", 0);
    return axis < 0 && axis > INT64_MIN ? axis - tensorflow_is_complex(lowering) : axis;
}

// Gives an int64 list with an entry for each axis that of the pairs.
static inline Value *with_pairs_entry(Lowering *lowering, Value *list, int64_t entry) {
    Builder *builder = lowering->builder;
    return tensorflow_is_complex(lowering)
               ? build_joined(builder, 0, VALUES(list, build_size(builder, entry)))
               : list;
}

// A shape that the file gives, as the core has it.
static inline Value *shape_input(Lowering *lowering, int slot) {
    return with_pairs_entry(lowering, list_input(lowering, slot), 2);
}

// Sizes or indices in the type that an attribute names, which is int32 if it is absent.
static inline Value *as_index_type(Lowering *lowering, Value *integers, const char *attribute) {
    return build_cast(lowering->builder, integers,
                      tensorflow_type_attribute(lowering, attribute, RABBET_INT32));
}

static inline Error *refuse_complex(void) {
    return error_unsupported("this op is not supported for complex numbers");
}

// The bits after the point in a float, or in a complex number's parts. 0 for other types.
static inline int count_fraction_bits(DType dtype) {
    if (dtype == RABBET_FLOAT64 || dtype == RABBET_COMPLEX128)
        return 52;
    if (dtype == RABBET_FLOAT32 || dtype == RABBET_COMPLEX64)
        return 23;
    return dtype == RABBET_FLOAT16 ? 10 : dtype == RABBET_BFLOAT16 ? 7 : 0;
}
