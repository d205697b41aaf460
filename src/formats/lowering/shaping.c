#include "formats/lowering/shaping.h"

#include <inttypes.h>

#include "graph/constant.h"

// ---- Constants ----

Value *build_view(Builder *builder, const Value *constant) {
    return constant_view(builder->graph, constant, *value_shape(constant));
}

Value *build_floats(Builder *builder, Floats floats) {
    Value *constant = constant_create(builder->graph, RABBET_FLOAT32, SHAPE(floats.count));
    if (floats.count > 0)
        memcpy(constant->tensor.data, floats.items, tensor_bytes(&constant->tensor));
    return constant;
}

Value *build_filled(Builder *builder, DType dtype, double number, Value *shape) {
    return build(builder, "Expand", build_scalar(builder, dtype, number), shape);
}

Value *build_zeros(Builder *builder, DType dtype, Value *shape) {
    return build_filled(builder, dtype, 0, shape);
}

bool value_is_all(const Value *value, double number) {
    for (int64_t i = 0; value_is_constant(value) && i < tensor_count(&value->tensor); i++) {
        if (tensor_float(&value->tensor, i) != number)
            return false;
    }
    return value_is_constant(value);
}

// ---- Sizes and indices ----

Value *build_size(Builder *builder, int64_t size) {
    return build_ints(builder, INTS(size));
}

Value *build_size_from(Builder *builder, Value *integer) {
    Value *wide = build_cast(builder, integer, RABBET_INT64);
    return build(builder, "Reshape", wide, build_size(builder, 1));
}

Value *build_dim(Builder *builder, Value *value, int axis) {
    return build_member(builder, build(builder, "Shape", value), axis);
}

Value *build_dims(Builder *builder, Value *value, int64_t begin, int64_t end) {
    return build_with(builder, "Shape", ATTRIBUTES(int_attribute("start", begin), int_attribute("end", end)),
                      value);
}

Value *build_index_list(Builder *builder, Value *integers) {
    Value *wide = build_cast(builder, integers, RABBET_INT64);
    return value_rank(wide) == 1 ? wide : build_flat(builder, wide);
}

Value *build_member(Builder *builder, Value *list, int64_t index) {
    return build(builder, "Gather", list, build_size(builder, index));
}

Value *build_counting(Builder *builder, Value *size) {
    Value *limit = build(builder, "Squeeze", size);
    return build(builder, "Range", build_int(builder, 0), limit, build_int(builder, 1));
}

// ---- Shapes ----

Value *build_reshaped(Builder *builder, Value *value, ValueList sizes) {
    Value *shape = build_joined(builder, 0, sizes);
    return build_with(builder, "Reshape", ATTRIBUTES(int_attribute("allowzero", 1)), value, shape);
}

Value *build_flat(Builder *builder, Value *value) {
    return build(builder, "Reshape", value, build_size(builder, -1));
}

Value *build_lone(Builder *builder, Value *value) {
    return value_rank(value) == 0 ? value : build(builder, "Reshape", value, build_ints(builder, (Ints){0}));
}

Value *build_unsqueezed(Builder *builder, Value *value, int64_t axis) {
    return build(builder, "Unsqueeze", value, build_size(builder, axis));
}

Value *build_without_axis(Builder *builder, Value *value, int64_t axis) {
    return build(builder, "Squeeze", value, build_size(builder, axis));
}

Value *build_with_trailing_axes(Builder *builder, Value *value, int count) {
    int64_t axes[MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = i - count;
    return count > 0 ? build(builder, "Unsqueeze", value, build_ints(builder, (Ints){axes, count})) : value;
}

Value *build_aligned(Builder *builder, Value *value, const Value *target, int64_t axis) {
    int rank = value_rank(value);
    int target_rank = value_rank(target);
    if (rank == RANK_UNKNOWN || target_rank == RANK_UNKNOWN)
        return builder_fail(builder, error_unsupported("broadcasting from an axis needs known ranks"));
    if (tensor_count(&value->tensor) == 1)
        return value;
    int64_t first = axis < 0 ? axis + target_rank : axis;
    if (first < 0 || first > target_rank - rank)
        return builder_fail(builder, error_invalid("%s cannot be broadcast to %s from axis %" PRId64,
                                                   shape_text(value_shape(value)).text,
                                                   shape_text(value_shape(target)).text, axis));
    int64_t added[MAX_RANK];
    int count = target_rank - rank - (int)first;
    for (int i = 0; i < count; i++)
        added[i] = rank + i;
    return count > 0 ? build(builder, "Unsqueeze", value, build_ints(builder, (Ints){added, count})) : value;
}

Error *require_rank(const Value *value, int rank, const char *what) {
    REQUIRE(value_rank(value) == rank || value_rank(value) == RANK_UNKNOWN,
            "%s must have %d axes, but has the shape %s", what, rank, shape_text(value_shape(value)).text);
    return NULL;
}

// ---- Moving elements ----

Value *build_joined(Builder *builder, int64_t axis, ValueList parts) {
    return build_value(builder, "Concat", ATTRIBUTES(int_attribute("axis", axis)), parts);
}

Value *build_permuted(Builder *builder, Value *value, Ints order) {
    return build_with(builder, "Transpose", ATTRIBUTES(ints_attribute("perm", order)), value);
}

Value *build_taken(Builder *builder, Value *value, int64_t axis, Value *indices) {
    return build_with(builder, "Gather", ATTRIBUTES(int_attribute("axis", axis)), value, indices);
}

Value *build_stretch(Builder *builder, Value *value, int64_t axis, Value *start, Value *end) {
    start = start ? start : build_size(builder, 0);
    end = end ? end : build_size(builder, INT64_MAX);
    return build(builder, "Slice", value, start, end, build_size(builder, axis));
}

Value *build_backwards(Builder *builder, Value *value, int64_t axis) {
    Value *back = build_size(builder, -1);
    return build(builder, "Slice", value, back, build_size(builder, INT64_MIN), build_size(builder, axis),
                 back);
}

Value *build_padded_to(Builder *builder, Value *value, Value *size) {
    Value *added = build(builder, "Sub", size, build_dim(builder, value, -1));
    Value *pads = build_joined(builder, 0, VALUES(build_size(builder, 0), added));
    return build(builder, "Pad", value, pads, NULL, build_size(builder, -1));
}

// ---- Arithmetic ----

Value *build_with_number(Builder *builder, const char *op_name, Value *value, double number) {
    return build(builder, op_name, value, build_scalar(builder, value->tensor.dtype, number));
}

Value *build_from_number(Builder *builder, const char *op_name, double number, Value *value) {
    return build(builder, op_name, build_scalar(builder, value->tensor.dtype, number), value);
}

Value *build_biased(Builder *builder, Value *value, Value *bias) {
    return bias ? build(builder, "Add", value, bias) : value;
}

Value *build_clamped(Builder *builder, Value *value, double lowest, double highest) {
    DType dtype = value->tensor.dtype;
    return build(builder, "Clip", value, build_scalar(builder, dtype, lowest),
                 build_scalar(builder, dtype, highest));
}

Value *build_reduced_along(Builder *builder, const char *op_name, Value *value, int64_t axis) {
    return build_with(builder, op_name, ATTRIBUTES(int_attribute("keepdims", 0)), value,
                      build_size(builder, axis));
}

Value *build_extreme_along(Builder *builder, const char *op_name, Value *value, int64_t axis) {
    return build_with(builder, op_name, ATTRIBUTES(int_attribute("axis", axis), int_attribute("keepdims", 0)),
                      value);
}

static bool only_ones_follow(const Shape *shape, int64_t axis) {
    if (shape->rank == RANK_UNKNOWN || axis < -shape->rank || axis >= shape->rank)
        return axis == -1;
    return shape_product(shape, (int)(axis < 0 ? axis + shape->rank : axis) + 1, shape->rank) == 1;
}

Value *build_over_trailing_axes(Builder *builder, const char *op_name, Value *x, int64_t axis) {
    AttributeList from_axis = ATTRIBUTES(int_attribute("axis", axis));
    if (only_ones_follow(value_shape(x), axis))
        return build_with(builder, op_name, from_axis, x);
    Value *rows = build(builder, op_name, build_with(builder, "Flatten", from_axis, x));
    Value *shape = build(builder, "Shape", x);
    return build_with(builder, "Reshape", ATTRIBUTES(int_attribute("allowzero", 1)), rows, shape);
}
