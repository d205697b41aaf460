#include "formats/formulas/arranging.h"

#include "passes/permutation.h"

Value *build_squeezed(Builder *builder, Value *x, Ints axes, int inner_rank) {
    int64_t distinct[2 * MAX_RANK];
    int count = 0;
    unsigned seen = 0;
    bool has_rank = value_rank(x) != RANK_UNKNOWN;
    for (int i = 0; i < axes.count; i++) {
        int from_front = known_axis(builder, axes.items[i], has_rank ? value_rank(x) - inner_rank : MAX_RANK);
        int axis = has_rank || axes.items[i] >= 0 ? from_front : from_front - MAX_RANK;
        unsigned bit = 1U << (axis + MAX_RANK);
        if (!(seen & bit))
            distinct[count++] = axis < 0 ? axis - inner_rank : axis;
        seen |= bit;
    }
    return build(builder, "Squeeze", x, count > 0 ? build_ints(builder, (Ints){distinct, count}) : NULL);
}

// For a computed axis the parts become matrices, whose rows begin at that axis.
Value *build_joined_along(Builder *builder, ValueList parts, Value *axis) {
    if (dim_is_known(first_element(axis)) || parts.count == 0)
        return build_joined(builder, first_element(axis), parts);
    Value *first_shape = build(builder, "Shape", parts.items[0]);
    Value *height = build(builder, "ReduceProd", build_stretch(builder, first_shape, 0, NULL, axis));
    Value *total = build_size(builder, 0);
    Value **matrices = ARENA_ARRAY(builder->graph->arena, Value *, parts.count);
    for (int i = 0; i < parts.count; i++) {
        Value *shape = build(builder, "Shape", parts.items[i]);
        Value *width = build(builder, "ReduceProd", build_stretch(builder, shape, 0, axis, NULL));
        matrices[i] = build_reshaped(builder, parts.items[i], VALUES(height, width));
        total = build(builder, "Add", total, build(builder, "Gather", shape, axis));
    }
    Value *joined = build_joined(builder, 1, (ValueList){matrices, parts.count});
    return build_reshaped(builder, joined,
                          VALUES(build(builder, "ScatterElements", first_shape, axis, total)));
}

Value *build_pack(Builder *builder, ValueList parts, int64_t axis) {
    Value **slabs = ARENA_ARRAY(builder->graph->arena, Value *, parts.count);
    for (int i = 0; i < parts.count; i++)
        slabs[i] = build_unsqueezed(builder, parts.items[i], axis);
    return build_joined(builder, axis, (ValueList){slabs, parts.count});
}

// ---- Orders ----

// Transpose takes its order as an attribute, so a computed one has each element looked up.
static Value *transpose_by_lookup(Builder *builder, Value *x, Value *order, int rank) {
    Value *shape = build(builder, "Shape", x);
    Value *strides = build_size(builder, 1);
    for (int axis = rank - 1; axis > 0; axis--) {
        Value *stride = build(builder, "Mul", build_member(builder, strides, 0), build_dim(builder, x, axis));
        strides = build_joined(builder, 0, VALUES(stride, strides));
    }
    Value *places = build_int(builder, 0);
    for (int axis = 0; axis < rank; axis++) {
        Value *source = build_member(builder, order, axis);
        Value *steps = build(builder, "Mul", build_counting(builder, build(builder, "Gather", shape, source)),
                             build(builder, "Gather", strides, source));
        places = build(builder, "Add", build_unsqueezed(builder, places, -1), steps);
    }
    return build(builder, "Gather", build_flat(builder, x), places);
}

Value *build_reordered(Builder *builder, Value *x, Value *order) {
    order = build_index_list(builder, order);
    int rank = known_length(builder, order);
    if (value_rank(x) != rank && value_rank(x) != RANK_UNKNOWN)
        return builder_fail(builder, error_invalid("an order of %d axes does not fit the shape %s", rank,
                                                   shape_text(value_shape(x)).text));
    if (!value_is_constant(order))
        return transpose_by_lookup(builder, x, order, rank);
    int64_t axes[MAX_RANK];
    for (int i = 0; i < rank; i++)
        axes[i] = known_axis(builder, tensor_int(&order->tensor, i), rank);
    return rank > 0 ? build_permuted(builder, x, (Ints){axes, rank}) : x;
}

Value *build_axis_moved(Builder *builder, Value *x, int from, int to) {
    if (from == to)
        return x;
    Permutation order = permutation_moving(known_rank(builder, x), from, to);
    return build_permuted(builder, x, (Ints){order.axes, order.rank});
}

Value *build_axes_swapped(Builder *builder, Value *x, int one, int other) {
    if (one == other)
        return x;
    Permutation order = permutation_identity(known_rank(builder, x));
    order.axes[one] = other;
    order.axes[other] = one;
    return build_permuted(builder, x, (Ints){order.axes, order.rank});
}

Value *build_reversed(Builder *builder, Value *x, Value *axes) {
    axes = build_index_list(builder, axes);
    if (tensor_count(&axes->tensor) == 0)
        return x;
    Value *count = build(builder, "Shape", axes);
    Value *backwards = build(builder, "Expand", build_int(builder, -1), count);
    Value *front = build(builder, "Expand", build_int(builder, INT64_MIN), count);
    return build(builder, "Slice", x, backwards, front, axes, backwards);
}

Value *build_reversed_sequences(Builder *builder, Value *x, Value *lengths, int64_t time_axis,
                                int64_t batch_axis) {
    int rank = known_rank(builder, x);
    int time = known_axis(builder, time_axis, rank);
    int batch = known_axis(builder, batch_axis, rank);
    if (time == batch)
        return builder_fail(builder, error_invalid("the sequence and the batch are both axis %d", time));
    x = build_axis_moved(builder, build_axis_moved(builder, x, MIN(time, batch), 0), MAX(time, batch), 1);
    x = build_with(
        builder, "ReverseSequence",
        ATTRIBUTES(int_attribute("batch_axis", batch > time), int_attribute("time_axis", time > batch)), x,
        build_index_list(builder, lengths));
    return build_axis_moved(builder, build_axis_moved(builder, x, 1, MAX(time, batch)), 0, MIN(time, batch));
}

static Value *roll_axis(Builder *builder, Value *x, int axis, Value *shift) {
    Value *size = build_dim(builder, x, axis);
    Value *period = build_with_number(builder, "Max", size, 1);
    Value *cut = build(builder, "Mod", build(builder, "Neg", shift), period);
    if (value_is_constant(cut)) {
        Value *back = build_stretch(builder, x, axis, cut, NULL);
        return build_joined(builder, axis, VALUES(back, build_stretch(builder, x, axis, NULL, cut)));
    }
    Value *places = build(builder, "Add", build_counting(builder, size), cut);
    return build_taken(builder, x, axis, build(builder, "Mod", places, period));
}

Value *build_rolled(Builder *builder, Value *x, Value *shifts, Value *axes) {
    int rank = known_rank(builder, x);
    Value *totals = build_zeros(builder, RABBET_INT64, build_size(builder, rank));
    totals = build_with(builder, "ScatterElements", ATTRIBUTES(string_attribute("reduction", "add")), totals,
                        axes, shifts);
    for (int axis = 0; axis < rank; axis++) {
        bool may_move = !value_is_constant(axes);
        for (int64_t i = 0; !may_move && i < tensor_count(&axes->tensor); i++)
            may_move = known_axis(builder, tensor_int(&axes->tensor, i), rank) == axis;
        if (may_move)
            x = roll_axis(builder, x, axis, build_member(builder, totals, axis));
    }
    return x;
}

static Value *build_lengthened(Builder *builder, Value *shape, Value *length) {
    Value *missing = build(builder, "Sub", length, build(builder, "Shape", shape));
    Value *ones = build_filled(builder, shape->tensor.dtype, 1, missing);
    return build_joined(builder, 0, VALUES(ones, shape));
}

Value *build_common_shape(Builder *builder, Value *one, Value *other) {
    Value *length = build(builder, "Max", build(builder, "Shape", one), build(builder, "Shape", other));
    one = build_lengthened(builder, one, length);
    other = build_lengthened(builder, other, length);
    return build(builder, "Where", build_with_number(builder, "Equal", one, 1), other, one);
}

// ---- Borders ----

// All the amounts before, and then all those after.
static Value *build_core_pads(Builder *builder, Value *paddings) {
    return build_index_list(builder, build_permuted(builder, paddings, INTS(1, 0)));
}

Value *build_constant_border(Builder *builder, Value *x, Value *paddings, Value *fill) {
    return build(builder, "Pad", x, build_core_pads(builder, paddings),
                 fill ? build_lone(builder, fill) : NULL);
}

static bool are_all_at_most(const Value *amounts, int64_t limit) {
    bool holds = value_is_constant(amounts);
    for (int64_t i = 0; holds && i < tensor_count(&amounts->tensor); i++)
        holds = tensor_int(&amounts->tensor, i) <= limit;
    return holds;
}

// Index i stands for -1 - i before the front, and for 2 * size - 1 - i beyond the end.
static Value *mirror_axis(Builder *builder, Value *x, int axis, Value *before, Value *after) {
    Value *size = build_dim(builder, x, axis);
    Value *length = build(builder, "Add", build(builder, "Add", before, after), size);
    Value *indices = build(builder, "Sub", build_counting(builder, length), before);
    Value *from_front = build(builder, "Sub", build_int(builder, -1), indices);
    Value *from_end = build(builder, "Add", build(builder, "Add", size, size), from_front);
    return build_taken(builder, x, axis,
                       build(builder, "Min", build(builder, "Max", indices, from_front), from_end));
}

Value *build_mirror_border(Builder *builder, Value *x, Value *paddings, bool repeats_edge) {
    Value *pads = build_core_pads(builder, paddings);
    if (!repeats_edge || are_all_at_most(pads, 1))
        return build_with(builder, "Pad",
                          ATTRIBUTES(string_attribute("mode", repeats_edge ? "edge" : "reflect")), x, pads);
    int rank = known_rank(builder, x);
    pads = build(builder, "Reshape", pads, build_size(builder, 2 * (int64_t)rank));
    for (int axis = 0; axis < rank; axis++) {
        Value *before = build_member(builder, pads, axis);
        Value *after = build_member(builder, pads, rank + axis);
        if (first_element(before) != 0 || first_element(after) != 0)
            x = mirror_axis(builder, x, axis, before, after);
    }
    return x;
}

Value *build_spread(Builder *builder, Value *x, Value *distances, Value *fill) {
    distances = build_index_list(builder, distances);
    int rank = known_length(builder, distances);
    for (int axis = 0; axis < rank; axis++) {
        Value *distance = build_member(builder, distances, axis);
        if (first_element(distance) == 1)
            continue;
        Value *gap = build_with_number(builder, "Sub", distance, 1);
        Value *runs = build(builder, "Pad", build_unsqueezed(builder, x, axis + 1),
                            build_joined(builder, 0, VALUES(build_size(builder, 0), gap)),
                            build_lone(builder, fill), build_size(builder, axis + 1));
        Value *length = build(builder, "Mul", build_dim(builder, x, axis), distance);
        x = build_reshaped(
            builder, runs,
            VALUES(build_dims(builder, x, 0, axis), length, build_dims(builder, x, axis + 1, MAX_RANK)));
        x = build_stretch(builder, x, axis, NULL, build(builder, "Sub", length, gap));
    }
    return x;
}
