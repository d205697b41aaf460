// Ops that move a tensor's edges: Slice and Pad.
#include "formats/formulas/arranging.h"
#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/indices.h"
#include "ops/slice.h"

enum { EDGE_RANK = 5 }; // the most axes that LiteRT slices or pads
enum { SLICE_STARTS = 1, SLICE_ENDS, SLICE_AXES, SLICE_STEPS };

// Beyond any size, yet LiteRT can add a size to it in 32 bits.
enum { FAR = 1 << 30 };

// From a list with an entry for each of `axes`, which may be NULL for the first ones, to a list with one for
// every axis.
static Value *build_for_every_axis(Builder *builder, Value *list, Value *axes, int rank, int64_t fallback) {
    list = build_index_list(builder, list);
    Value *length = build_dim(builder, list, 0);
    Value *numbers = build_counting(builder, length);
    Value *sources =
        build(builder, "ScatterElements", build(builder, "Expand", length, build_size(builder, rank)),
              axes ? build_index_list(builder, axes) : numbers, numbers);
    return build_taken(builder, build_joined(builder, 0, VALUES(list, build_size(builder, fallback))), 0,
                       sources);
}

// ---- Slice ----

static Value *build_bounded(Builder *builder, Value *list) {
    return build_int32(builder,
                       build_with_number(builder, "Max", build_with_number(builder, "Min", list, FAR), -FAR));
}

// The bits of the axes whose bound is certain to be at the very start, or at the very end.
static int64_t find_mask(const Value *bounds, const Value *steps, int rank, bool is_end) {
    int64_t mask = 0;
    for (int axis = 0; axis < rank; axis++) {
        Dim bound = tensor_element(&bounds->tensor, axis);
        Dim step = tensor_element(&steps->tensor, axis);
        if (!dim_is_known(bound) || !dim_is_known(step))
            continue;
        bool is_far = step < 0 ? bound <= -FAR : bound >= INT32_MAX;
        bool is_open = is_end ? is_far : step > 0 && bound == 0;
        mask |= (int64_t)is_open << axis;
    }
    return mask;
}

static Error *raise_axis_by_axis(Raising *raising, Value *starts, Value *ends, Value *steps) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    int rank = value_rank(x);
    int64_t whole = find_mask(starts, steps, rank, false) & find_mask(ends, steps, rank, true);
    for (int axis = 0; axis < rank; axis++) {
        if ((whole >> axis & 1) && tensor_element(&steps->tensor, axis) == 1)
            continue;
        Value *taken = build(builder, "Slice", build_counting(builder, build_dim(builder, x, axis)),
                             build_member(builder, starts, axis), build_member(builder, ends, axis), NULL,
                             build_member(builder, steps, axis));
        x = tflite_emit_gather(builder, x, axis, taken);
    }
    return tflite_raise_to_formula(raising, x);
}

// STRIDED_SLICE leaves the axes past its lists alone, so the rank need not be known if the axes count from
// the front.
static int count_leading_axes(const Node *node) {
    const Value *axes = node_input(node, SLICE_AXES);
    if (value_rank(node->inputs[0]) != RANK_UNKNOWN)
        return value_rank(node->inputs[0]);
    if (!value_is_constant(axes) || !is_never_negative(axes))
        return RANK_UNKNOWN;
    int64_t last = 0;
    for (int64_t i = 0; i < tensor_count(&axes->tensor); i++)
        last = MAX(last, tensor_int(&axes->tensor, i));
    return last < EDGE_RANK ? (int)last + 1 : RANK_UNKNOWN;
}

// Exporters write the upper limit for the end when going backwards too.
static Value *build_true_ends(Builder *builder, Value *ends, Value *steps) {
    if (is_never_negative(steps))
        return ends;
    Value *is_limit = build(builder, "Or", build(builder, "Equal", ends, build_int(builder, INT32_MAX)),
                            build(builder, "Equal", ends, build_int(builder, INT64_MAX)));
    Value *is_to_front = build(builder, "And", is_limit, build_with_number(builder, "Less", steps, 0));
    return build(builder, "Where", is_to_front, build_int(builder, -FAR), ends);
}

static Error *raise_strided(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    int rank = count_leading_axes(node);
    if (rank == RANK_UNKNOWN)
        return tflite_refuse(raising, "of unknown rank");
    Value *axes = node_input(node, SLICE_AXES);
    Value *starts = build_for_every_axis(builder, node->inputs[SLICE_STARTS], axes, rank, 0);
    Value *ends = build_for_every_axis(builder, node->inputs[SLICE_ENDS], axes, rank, INT64_MAX);
    Value *steps = node_input(node, SLICE_STEPS)
                       ? build_for_every_axis(builder, node->inputs[SLICE_STEPS], axes, rank, 1)
                       : build(builder, "Expand", build_size(builder, 1), build_size(builder, rank));
    ends = build_true_ends(builder, ends, steps);
    TRY(builder_take_error(builder));
    if (rank > EDGE_RANK)
        return raise_axis_by_axis(raising, starts, ends, steps);
    // To XNNPACK, an end of 0 is the far end. It leaves longer steps to LiteRT.
    if (value_is_constant(ends) && value_is_constant(steps)) {
        Value *is_empty = build(builder, "And", build_with_number(builder, "Equal", ends, 0),
                                build_with_number(builder, "Equal", steps, 1));
        steps = build(builder, "Where", is_empty, build_int(builder, 2), steps);
    }
    return tflite_raise_as(raising, "STRIDED_SLICE",
                           ATTRIBUTES(int_attribute("begin_mask", find_mask(starts, steps, rank, false)),
                                      int_attribute("end_mask", find_mask(ends, steps, rank, true))),
                           VALUES(node->inputs[0], build_bounded(builder, starts),
                                  build_bounded(builder, ends), build_bounded(builder, steps)));
}

// A SLICE serves where each axis is whole, or gives a known stretch.
static Error *raise_slice(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    int rank = value_rank(x);
    OpCall call = op_call_on_values(raising->node, raising->scratch);
    Span spans[MAX_RANK] = {{0}};
    TRY(slice_resolve(&call, spans));
    if (rank == RANK_UNKNOWN || rank > EDGE_RANK)
        return raise_strided(raising);
    int64_t firsts[MAX_RANK];
    int64_t counts[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        if (spans[axis].step != 1 || spans[axis].count == DIM_UNKNOWN || spans[axis].count == 0)
            return raise_strided(raising);
        firsts[axis] = spans[axis].first;
        counts[axis] = dim_is_known(spans[axis].count) ? spans[axis].count : -1;
    }
    if (shape_same(value_shape(x), value_shape(raising->node->outputs[0])))
        return raise_to(raising, x);
    return tflite_raise_as(raising, "SLICE", NO_ATTRIBUTES,
                           VALUES(x, build_int32_list(builder, (Ints){firsts, rank}),
                                  build_int32_list(builder, (Ints){counts, rank})));
}

// ---- Pad ----

// For each place along the padded axis, the one that it repeats. All operands are scalars.
static Value *build_border_sources(Builder *builder, PadMode mode, Value *size, Value *before, Value *after) {
    Value *places = build(builder, "Range", build(builder, "Neg", before), build(builder, "Add", size, after),
                          build_int(builder, 1));
    Value *last = build_with_number(builder, "Sub", size, 1);
    if (mode == PAD_EDGE)
        return build(builder, "Min", build_with_number(builder, "Max", places, 0), last);
    if (mode == PAD_WRAP)
        return build(builder, "Mod", places, size);
    Value *period = build_with_number(builder, "Max", build(builder, "Add", last, last), 1);
    Value *phase = build(builder, "Mod", places, period);
    return build(builder, "Min", phase, build(builder, "Sub", period, phase));
}

static Value *build_borders(Builder *builder, PadMode mode, Value *x, Value *before, Value *after) {
    for (int axis = 0; axis < value_rank(x); axis++) {
        Value *leading = build_lone(builder, build_member(builder, before, axis));
        Value *trailing = build_lone(builder, build_member(builder, after, axis));
        if (first_element(leading) == 0 && first_element(trailing) == 0)
            continue;
        Value *size = build_extent(builder, x, axis);
        x = tflite_emit_gather(builder, x, axis,
                               build_border_sources(builder, mode, size, leading, trailing));
    }
    return x;
}

// MIRROR_PAD reflects once. An open axis is taken to be long enough, as the specification asks.
static bool reflects_once(const Value *x, const Value *before, const Value *after) {
    if (!value_is_constant(before) || !value_is_constant(after))
        return false;
    for (int axis = 0; axis < value_rank(x); axis++) {
        Dim size = value_shape(x)->dims[axis];
        if (dim_is_known(size) &&
            MAX(tensor_int(&before->tensor, axis), tensor_int(&after->tensor, axis)) >= size)
            return false;
    }
    return true;
}

static Error *raise_growing(Raising *raising, PadMode mode, Value *x, Value *before, Value *after) {
    Builder *builder = raising->builder;
    if (value_is_all(before, 0) && value_is_all(after, 0))
        return tflite_raise_to_formula(raising, x);
    Value *pairs = build_int32(builder, build_pack(builder, VALUES(before, after), 1));
    if (mode == PAD_REFLECT && reflects_once(x, before, after))
        return tflite_raise_as(raising, "MIRROR_PAD", NO_ATTRIBUTES, VALUES(x, pairs));
    if (mode != PAD_CONSTANT)
        return tflite_raise_to_formula(raising, build_borders(builder, mode, x, before, after));
    if (value_rank(x) != RANK_UNKNOWN)
        TRY(tflite_require_rank(raising, x, EDGE_RANK));
    Value *value = node_input(raising->node, PAD_VALUE);
    if (!value || tensor_count(&value->tensor) == 0 || value_is_all(value, 0))
        return tflite_raise_as(raising, "PAD", NO_ATTRIBUTES, VALUES(x, pairs));
    return tflite_raise_as(raising, "PADV2", NO_ATTRIBUTES, VALUES(x, pairs, build_lone(builder, value)));
}

static Error *raise_pad(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    OpCall call = op_call_on_values(node, raising->scratch);
    Padding padding;
    TRY(pad_resolve(&call, &padding));
    Value *axes = node_input(node, PAD_AXES);
    Value *pads = build(builder, "Reshape", node->inputs[PAD_PADS], build_ints(builder, INTS(2, -1)));
    Dim rank = value_rank(x) == RANK_UNKNOWN && !axes ? shape_dim(value_shape(pads), 1) : value_rank(x);
    if (rank < 0 || rank > MAX_RANK || (value_rank(x) == RANK_UNKNOWN && padding.mode != PAD_CONSTANT))
        return tflite_refuse(raising, "of unknown rank");
    if (rank == 0)
        return raise_to(raising, x);
    Value *before = build_for_every_axis(builder, build_member(builder, pads, 0), axes, (int)rank, 0);
    Value *after = build_for_every_axis(builder, build_member(builder, pads, 1), axes, (int)rank, 0);
    if (!is_never_negative(before) || !is_never_negative(after)) {
        Value *starts = build_with_number(builder, "Max", build(builder, "Neg", before), 0);
        Value *ends = build(builder, "Where", build_with_number(builder, "Less", after, 0), after,
                            build_int(builder, INT64_MAX));
        if (padding.mode == PAD_CONSTANT) {
            // What one end cuts beyond the input comes off the other's padding.
            Value *cuts = build(builder, "Sub", build_with_number(builder, "Min", after, 0), starts);
            Value *left = build(builder, "Add", build(builder, "Shape", x), cuts);
            Value *excess = build_with_number(builder, "Min", left, 0);
            before = build(builder, "Add", before, excess);
            after = build(builder, "Add", after, excess);
        }
        x = build(builder, "Slice", x, starts, ends, build_counting(builder, build_size(builder, rank)));
        before = build_with_number(builder, "Max", before, 0);
        after = build_with_number(builder, "Max", after, 0);
    }
    return raise_growing(raising, (PadMode)padding.mode, x, before, after);
}

static const TfliteRaisingRule rules[] = {
    {"Pad", TFLITE_MOVABLE & ~DTYPE(BOOL), raise_pad},
    {"Slice", TFLITE_MOVABLE, raise_slice},
};

const TfliteRaisingFamily tflite_edge_raisings = {rules, COUNT_OF(rules)};
