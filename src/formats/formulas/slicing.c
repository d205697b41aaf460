#include "formats/formulas/slicing.h"

#include <inttypes.h>

// ---- Strided slices ----

// Each is a list of one.
typedef struct Bounds {
    Value *start;
    Value *end;
    Value *step;
} Bounds;

static bool has_bit(uint64_t mask, int index) {
    return mask >> index & 1;
}

static Value *build_by_direction(Builder *builder, Value *step, int64_t forwards, int64_t backwards) {
    return build(builder, "Where", build_with_number(builder, "Greater", step, 0),
                 build_size(builder, forwards), build_size(builder, backwards));
}

static Value *build_end_from_offset(Builder *builder, Value *size, Bounds bounds) {
    Value *is_from_back = build_with_number(builder, "Less", bounds.start, 0);
    Value *start =
        build(builder, "Where", is_from_back, build(builder, "Add", bounds.start, size), bounds.start);
    Value *least = build_by_direction(builder, bounds.step, 0, -1);
    start = build(builder, "Min", build(builder, "Max", start, least), build(builder, "Add", size, least));
    return build(builder, "Add", start, bounds.end);
}

// Going backwards from before the front takes nothing, where Slice would begin at the first element.
static Value *build_end_for_early_start(Builder *builder, Value *size, Bounds bounds) {
    Value *is_early = build_with_number(builder, "Less", build(builder, "Add", bounds.start, size), 0);
    Value *is_empty = build(builder, "And", is_early, build_with_number(builder, "Less", bounds.step, 0));
    return build(builder, "Where", is_empty, build_size(builder, 0), bounds.end);
}

static Bounds find_bounds(Builder *builder, Value *x, const StridedSlice *slice, int entry, int axis) {
    Bounds bounds = {build_member(builder, slice->begin, entry), build_member(builder, slice->end, entry),
                     build_member(builder, slice->strides, entry)};
    Value *size = build_dim(builder, x, axis);
    bool is_shrunk = has_bit(slice->shrink_axis_mask, entry);
    bool has_start = !has_bit(slice->begin_mask, entry) || (is_shrunk && !slice->masks_shrunk_axes);
    if (!has_start)
        bounds.start = build_by_direction(builder, bounds.step, 0, -1);
    if (has_bit(slice->end_mask, entry))
        bounds.end = build_by_direction(builder, bounds.step, INT64_MAX, INT64_MIN);
    else if (slice->ends_are_offsets)
        bounds.end = build_end_from_offset(builder, size, bounds);
    if (has_start && first_element(bounds.step) < 0 && first_element(bounds.start) < -1)
        bounds.end = build_end_for_early_start(builder, size, bounds);
    return bounds;
}

// The axis that an entry stands for, among those that are left without the entries in `absent`. After an
// ellipsis it counts from the end, so the rank need not be known.
static int axis_of_entry(const StridedSlice *slice, int count, int entry, uint64_t absent) {
    uint64_t before = ((uint64_t)1 << entry) - 1;
    uint64_t present = ~absent & (((uint64_t)1 << count) - 1);
    if (slice->ellipsis_mask & before)
        return -__builtin_popcountll(present & ~before) - slice->inner_rank;
    return __builtin_popcountll(present & before);
}

static Value *cut_ranges(Builder *builder, Value *x, const StridedSlice *slice, int count) {
    Value *lists[3][MAX_RANK];
    int64_t axes[MAX_RANK];
    int cut = 0;
    for (int entry = 0; entry < count; entry++) {
        if (has_bit(slice->ellipsis_mask | slice->new_axis_mask | slice->shrink_axis_mask, entry))
            continue;
        int axis = axis_of_entry(slice, count, entry, slice->new_axis_mask);
        Bounds bounds = find_bounds(builder, x, slice, entry, axis);
        if (first_element(bounds.start) == 0 && first_element(bounds.end) == INT64_MAX &&
            first_element(bounds.step) == 1)
            continue;
        lists[0][cut] = bounds.start;
        lists[1][cut] = bounds.end;
        lists[2][cut] = bounds.step;
        axes[cut++] = axis;
    }
    if (cut == 0)
        return x;
    Value *joined[3];
    for (int i = 0; i < 3; i++)
        joined[i] = build_joined(builder, 0, (ValueList){lists[i], cut});
    return build(builder, "Slice", x, joined[0], joined[1], build_ints(builder, (Ints){axes, cut}),
                 joined[2]);
}

// With Gather the shape does not depend on the index, which in a loop changes on every trip.
static Value *shrink_axes(Builder *builder, Value *x, const StridedSlice *slice, int count) {
    uint64_t absent = slice->new_axis_mask;
    for (int entry = 0; entry < count; entry++) {
        if (!has_bit(slice->shrink_axis_mask, entry))
            continue;
        int axis = axis_of_entry(slice, count, entry, absent);
        x = build_taken(builder, x, axis,
                        build_lone(builder, find_bounds(builder, x, slice, entry, axis).start));
        absent |= (uint64_t)1 << entry;
    }
    return x;
}

static Value *add_new_axes(Builder *builder, Value *x, const StridedSlice *slice, int count) {
    int64_t axes[MAX_RANK];
    int added = 0;
    for (int entry = 0; entry < count; entry++) {
        if (has_bit(slice->new_axis_mask, entry))
            axes[added++] = axis_of_entry(slice, count, entry, slice->shrink_axis_mask);
    }
    return added > 0 ? build(builder, "Unsqueeze", x, build_ints(builder, (Ints){axes, added})) : x;
}

Value *build_strided_slice(Builder *builder, Value *x, const StridedSlice *slice) {
    StridedSlice plain = *slice;
    plain.begin = build_index_list(builder, slice->begin);
    plain.end = build_index_list(builder, slice->end);
    plain.strides = build_index_list(builder, slice->strides);
    int count = known_length(builder, plain.strides);
    plain.ellipsis_mask &= ((uint64_t)1 << count) - 1;
    if (__builtin_popcountll(plain.ellipsis_mask) > 1)
        return builder_fail(builder, error_invalid("a slice can have only one ellipsis"));
    plain.new_axis_mask &= ~plain.ellipsis_mask;
    plain.shrink_axis_mask &= ~(plain.ellipsis_mask | plain.new_axis_mask);
    x = cut_ranges(builder, x, &plain, count);
    return add_new_axes(builder, shrink_axes(builder, x, &plain, count), &plain, count);
}

// ---- Slices by size ----

static Error *check_window(const Value *x, int axis, Dim start, Dim size) {
    Dim room = shape_dim(value_shape(x), axis);
    REQUIRE(!shape_is_static(&SHAPE(room, start, size)) ||
                (start >= 0 && start <= room && size >= -1 && size <= room - start),
            "%" PRId64 " elements from index %" PRId64 " do not fit axis %d of %s", size, start, axis,
            shape_text(value_shape(x)).text);
    return NULL;
}

Value *build_sized_slice(Builder *builder, Value *x, Value *begin, Value *sizes) {
    begin = build_index_list(builder, begin);
    sizes = build_index_list(builder, sizes);
    Value *starts[MAX_RANK];
    Value *ends[MAX_RANK];
    int count = known_length(builder, sizes);
    for (int axis = 0; axis < count; axis++) {
        Value *start = build_member(builder, begin, axis);
        Value *size = build_member(builder, sizes, axis);
        Error *error = check_window(x, axis, first_element(start), first_element(size));
        if (error)
            return builder_fail(builder, error);
        // A window that slides keeps its static shape this way.
        if (!value_is_constant(start) && first_element(size) >= 0) {
            x = build_taken(builder, x, axis, build(builder, "Add", build_counting(builder, size), start));
            start = build_size(builder, 0);
        }
        starts[axis] = start;
        ends[axis] = first_element(size) == -1
                         ? build_size(builder, INT64_MAX)
                         : build(builder, "Where", build_with_number(builder, "Equal", size, -1),
                                 build_size(builder, INT64_MAX), build(builder, "Add", start, size));
    }
    if (count == 0)
        return x;
    return build(builder, "Slice", x, build_joined(builder, 0, (ValueList){starts, count}),
                 build_joined(builder, 0, (ValueList){ends, count}));
}

// ---- Parts ----

static Value *build_part_sizes(Builder *builder, Value *total, Value *sizes, int count) {
    if (!sizes)
        return build(builder, "Expand", build_with_number(builder, "Div", total, count),
                     build_size(builder, count));
    sizes = build_index_list(builder, sizes);
    bool may_be_open = !value_is_constant(sizes);
    for (int64_t i = 0; i < tensor_count(&sizes->tensor) && !may_be_open; i++)
        may_be_open = tensor_int(&sizes->tensor, i) == -1;
    if (!may_be_open)
        return sizes;
    Value *others = build_with_number(builder, "Add", build(builder, "ReduceSum", sizes), 1);
    return build(builder, "Where", build_with_number(builder, "Equal", sizes, -1),
                 build(builder, "Sub", total, others), sizes);
}

void build_split(Builder *builder, Value *x, Value *axis, Value *sizes, int count, Value **out_parts) {
    axis = build_index_list(builder, axis);
    sizes =
        build_part_sizes(builder, build(builder, "Gather", build(builder, "Shape", x), axis), sizes, count);
    if (dim_is_known(first_element(axis))) {
        build_node(builder, "Split", ATTRIBUTES(int_attribute("axis", first_element(axis))), VALUES(x, sizes),
                   count, out_parts);
        return;
    }
    Value *start = build_size(builder, 0);
    for (int i = 0; i < count; i++) {
        Value *end = build(builder, "Add", start, build_member(builder, sizes, i));
        out_parts[i] = build(builder, "Slice", x, start, end, axis);
        start = end;
    }
}

void build_unpack(Builder *builder, Value *x, int64_t axis, int count, Value **out_parts) {
    Value *ones = build(builder, "Expand", build_int(builder, 1), build_size(builder, count));
    build_node(builder, "Split", ATTRIBUTES(int_attribute("axis", axis)), VALUES(x, ones), count, out_parts);
    for (int i = 0; i < count; i++)
        out_parts[i] = build_without_axis(builder, out_parts[i], axis);
}
