#include "formats/tflite/raise/indices.h"

#include "passes/match.h"

enum { MOST_STEPS_BACK = 8 };

Error *tflite_raise_to_formula(Raising *raising, Value *result) {
    TRY(builder_take_error(raising->builder));
    const Value *output = raising->node->outputs[0];
    if (result->producer && value_rank(output) != RANK_UNKNOWN) {
        result->tensor.shape = output->tensor.shape;
        result->tensor.partial = output->tensor.partial;
    }
    return raise_to(raising, result);
}

bool is_never_negative(const Value *integers) {
    static const char *const keepers[] = {"CAST",    "EXPAND_DIMS", "GATHER",        "RESHAPE", "SLICE",
                                          "SQUEEZE", "TRANSPOSE",   "STRIDED_SLICE", NULL};
    static const char *const finders[] = {"ARG_MAX", "ARG_MIN", "SHAPE", "WHERE", NULL};
    for (int step = 0; step < MOST_STEPS_BACK && node_is_one_of(integers->producer, keepers); step++)
        integers = integers->producer->inputs[0];
    if (!value_is_constant(integers))
        return node_is_one_of(integers->producer, finders) ||
               (node_is(integers->producer, "TOPK_V2") && integers->port == 1);
    for (int64_t i = 0; i < tensor_count(&integers->tensor); i++) {
        if (tensor_int(&integers->tensor, i) < 0)
            return false;
    }
    return true;
}

Value *build_from_front(Builder *builder, Value *indices, Value *sizes) {
    Value *narrow = build_int32(builder, indices);
    if (is_never_negative(indices))
        return narrow;
    Value *is_negative = build_cast(builder, build_with_number(builder, "Less", narrow, 0), RABBET_INT32);
    return build(builder, "Add", narrow, build(builder, "Mul", is_negative, build_int32(builder, sizes)));
}

// The core's Gather tells the shape, or folds.
Value *tflite_emit_gather(Builder *builder, Value *x, int64_t axis, Value *indices) {
    Value *core = build_taken(builder, x, axis, indices);
    if (value_is_constant(core) || builder->error)
        return core;
    return tflite_emit(builder, "GATHER", ATTRIBUTES(int_attribute("axis", axis)),
                       VALUES(x, build_int32(builder, indices)), core->tensor.dtype, *value_shape(core));
}

Value *build_volume(Builder *builder, Value *value, int begin, int end) {
    if (begin >= end)
        return build_size(builder, 1);
    Value *sizes = build_dims(builder, value, begin, end);
    return end - begin == 1 ? sizes : build(builder, "ReduceProd", sizes);
}
