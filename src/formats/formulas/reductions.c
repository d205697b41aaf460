#include "formats/formulas/reductions.h"

#include "formats/formulas/elementwise.h"
#include "formats/lowering/shaping.h"

static Value *build_rank_as_size(Builder *builder, Value *value) {
    if (value_rank(value) != RANK_UNKNOWN)
        return build_size(builder, value_rank(value));
    return build(builder, "Shape", build(builder, "Shape", value));
}

// Gather checks the axes as it counts them from the front.
static Value *build_axes_from_front(Builder *builder, Value *value, Value *axes) {
    return build(builder, "Gather", build_counting(builder, build_rank_as_size(builder, value)), axes);
}

// ---- Along axes ----

static Value *build_distinct_axes(Builder *builder, Value *value, Value *axes) {
    Value *listed = build_axes_from_front(builder, value, axes);
    if (!value_is_constant(listed))
        return build(builder, "Unique", listed);
    unsigned mask = 0;
    for (int64_t i = 0; i < tensor_count(&listed->tensor); i++)
        mask |= 1U << tensor_int(&listed->tensor, i);
    int64_t distinct[MAX_RANK];
    int count = 0;
    for (; mask; mask &= mask - 1)
        distinct[count++] = __builtin_ctz(mask);
    return build_ints(builder, (Ints){distinct, count});
}

Value *build_reduction(Builder *builder, const char *op_name, Value *value, Value *axes, bool keeps_dims) {
    Dim count = tensor_count(&axes->tensor);
    if (count == 0 || value_rank(value) == 0)
        return build(builder, "Identity", value);
    axes = build_index_list(builder, axes);
    if (count != 1)
        axes = build_distinct_axes(builder, value, axes);
    return build_with(builder, op_name,
                      ATTRIBUTES(int_attribute("keepdims", keeps_dims),
                                 int_attribute("noop_with_empty_axes", !dim_is_known(count))),
                      value, axes);
}

// A computed axis becomes the middle one of three.
Value *build_index_of_extreme(Builder *builder, const char *op_name, Value *value, Value *axis) {
    if (value->tensor.dtype == RABBET_BOOL)
        value = build_cast(builder, value, RABBET_UINT8);
    axis = build_size_from(builder, axis);
    if (value_is_constant(axis))
        return build_extreme_along(builder, op_name, value, tensor_int(&axis->tensor, 0));
    axis = build_axes_from_front(builder, value, axis);
    Value *shape = build(builder, "Shape", value);
    Value *outer = build(builder, "ReduceProd", build_stretch(builder, shape, 0, NULL, axis));
    Value *next = build_with_number(builder, "Add", axis, 1);
    Value *inner = build(builder, "ReduceProd", build_stretch(builder, shape, 0, next, NULL));
    Value *lines =
        build_reshaped(builder, value, VALUES(outer, build(builder, "Gather", shape, axis), inner));

    Value *kept =
        build_counting(builder, build_with_number(builder, "Sub", build_rank_as_size(builder, value), 1));
    Value *is_past = build(builder, "GreaterOrEqual", kept, axis);
    kept = build(builder, "Add", kept, build_cast(builder, is_past, RABBET_INT64));
    Value *found = build_extreme_along(builder, op_name, lines, 1);
    return build_reshaped(builder, found, VALUES(build(builder, "Gather", shape, kept)));
}

// ---- Searches ----

void build_top(Builder *builder, Value *value, Value *count, Value *out_results[2]) {
    build_node(builder, "TopK", NO_ATTRIBUTES, VALUES(value, build_size_from(builder, count)), 2,
               out_results);
}

void build_distinct(Builder *builder, Value *list, Value *out_results[3]) {
    Value *found[4];
    build_node(builder, "Unique", ATTRIBUTES(int_attribute("sorted", 0)), VALUES(list), 4, found);
    out_results[0] = found[0];
    out_results[1] = found[2];
    out_results[2] = found[3];
}

// NonZero gives a scalar a coordinate, which it does not have here.
Value *build_coordinates(Builder *builder, Value *value) {
    Value *columns = build(builder, "NonZero", value);
    if (value_rank(value) <= 0)
        columns = build_stretch(builder, columns, 0, NULL, build_rank_as_size(builder, value));
    return build_permuted(builder, columns, INTS(1, 0));
}

// A binary search, which finds one bit of the count at each step. Padding makes a count an index.
Value *build_sorted_search(Builder *builder, const char *comparison, Value *sorted, Value *values) {
    Dim known = shape_dim(value_shape(sorted), 1);
    int64_t most = dim_is_known(known) ? known : INT32_MAX;
    Value *length = build_dim(builder, sorted, 1);
    Value *padded = build(builder, "Pad", sorted, build_ints(builder, INTS(0, 1, 0, 0)));
    Value *counts = build(builder, "Expand", build_int(builder, 0), build(builder, "Shape", values));
    for (int64_t step = MAX_ELEMENTS; step > 0; step /= 2) {
        if (step > most)
            continue;
        Value *tried = build(builder, "Min", build_with_number(builder, "Add", counts, (double)step), length);
        Value *met =
            build_with(builder, "GatherElements", ATTRIBUTES(int_attribute("axis", 1)), padded, tried);
        counts = build(builder, "Where", build(builder, comparison, met, values), tried, counts);
    }
    return counts;
}

// ---- Segments ----

static Value *build_neutral(Builder *builder, const char *reduction, DType dtype) {
    if (text_equal(reduction, "max") || text_equal(reduction, "min"))
        return build_limit(builder, dtype, text_equal(reduction, "min"));
    return build_scalar(builder, dtype, text_equal(reduction, "mul"));
}

// One more row, in front, takes what is dropped.
Value *build_segment_reduction(Builder *builder, const char *reduction, Value *data, Value *ids,
                               Value *count) {
    Value *rows = build_with_number(builder, "Add", build_cast(builder, ids, RABBET_INT64), 1);
    rows = build_with_number(builder, "Max", rows, 0);
    if (count) {
        count = build_size_from(builder, count);
    } else {
        Value *all =
            build_joined(builder, 0, VALUES(build_index_list(builder, rows), build_size(builder, 0)));
        count = build(builder, "ReduceMax", all);
    }
    Value *slice_shape =
        build_stretch(builder, build(builder, "Shape", data), 0, build_rank_as_size(builder, ids), NULL);
    Value *shape = build_joined(builder, 0, VALUES(build_with_number(builder, "Add", count, 1), slice_shape));
    Value *start = build(builder, "Expand", build_neutral(builder, reduction, data->tensor.dtype), shape);
    Value *totals = build_with(builder, "ScatterND", ATTRIBUTES(string_attribute("reduction", reduction)),
                               start, build_unsqueezed(builder, rows, -1), data);
    return build_stretch(builder, totals, 0, build_size(builder, 1), NULL);
}
