#include "formats/formulas/lists.h"

#include "ops/stacks.h"

static bool has_known_rank(const Value *item_shape) {
    return item_shape && value_rank(item_shape) == 1;
}

static bool is_fully_known(const Value *item_shape) {
    bool holds = has_known_rank(item_shape) && tensor_can_be_partial(&item_shape->tensor);
    for (int64_t i = 0; holds && i < tensor_count(&item_shape->tensor); i++) {
        Dim size = tensor_element(&item_shape->tensor, i);
        holds = size >= 0 || dim_is_symbol(size);
    }
    return holds;
}

// Gives the items of a value with so many leading axes their shape, unless they are certain to have one.
static Value *settle_items(Builder *builder, Value *value, int leading, Value *item_shape) {
    const Shape *shape = value_shape(value);
    if (shape->rank >= leading && shape_product(shape, leading, shape->rank) > 0)
        return value;
    return build_settled(
        builder, value, build_joined(builder, 0, VALUES(build_dims(builder, value, 0, leading), item_shape)));
}

static Value *settle_as_told(Builder *builder, Value *value, int leading, Value *item_shape) {
    return is_fully_known(item_shape)
               ? settle_items(builder, value, leading, build_index_list(builder, item_shape))
               : value;
}

Value *build_list_reserve(Builder *builder, DType dtype, Value *length, Value *item_shape) {
    Value *sizes =
        has_known_rank(item_shape) ? build_index_list(builder, item_shape) : build_size(builder, 0);
    sizes =
        build(builder, "Where", build_with_number(builder, "Equal", sizes, -1), build_int(builder, 0), sizes);
    return build_zeros(builder, dtype,
                       build_joined(builder, 0, VALUES(build_index_list(builder, length), sizes)));
}

Value *build_list_length(Builder *builder, Value *list) {
    return build_cast(builder, build_lone(builder, build_dim(builder, list, 0)), RABBET_INT32);
}

Value *build_list_resize(Builder *builder, Value *list, Value *length) {
    Value *zero = build_size(builder, 0);
    Value *added = build(builder, "Sub", build_index_list(builder, length), build_dim(builder, list, 0));
    return build(builder, "Pad", list, build_joined(builder, 0, VALUES(zero, added)), NULL, zero);
}

Value *build_list_get(Builder *builder, Value *list, Value *indices, Value *item_shape) {
    return settle_as_told(builder, build(builder, "Gather", list, indices), known_rank(builder, indices),
                          item_shape);
}

Value *build_list_set(Builder *builder, Value *list, Value *indices, Value *items, bool grows) {
    indices = build_cast(builder, indices, RABBET_INT64);
    // A recurrent layer that gives only its last result keeps it in a list of one.
    if (shape_dim(value_shape(list), 0) == 1 && value_rank(indices) == 0 && first_element(indices) == 0)
        return build_unsqueezed(builder, items, 0);
    if (grows) {
        Value *last = build_index_list(builder, indices);
        if (value_rank(indices) != 0)
            last =
                build(builder, "ReduceMax", build_joined(builder, 0, VALUES(last, build_size(builder, -1))));
        list = build_grown(builder, list, last);
    }
    list = settle_items(builder, list, 1, build_dims(builder, items, known_rank(builder, indices), MAX_RANK));
    return build(builder, "ScatterND", list, build_unsqueezed(builder, indices, -1), items);
}

Value *build_list_push(Builder *builder, Value *list, Value *item) {
    list = settle_items(builder, list, 1, build(builder, "Shape", item));
    return build_joined(builder, 0, VALUES(list, build_unsqueezed(builder, item, 0)));
}

Value *build_list_without_last(Builder *builder, Value *list) {
    return build_stretch(builder, list, 0, NULL, build_size(builder, -1));
}

// After a loop the list's rank may be open, where the item shape tells it.
Value *build_list_stack(Builder *builder, Value *list, Value *item_shape) {
    if (value_rank(list) != RANK_UNKNOWN || !has_known_rank(item_shape) || is_fully_known(item_shape))
        return settle_as_told(builder, list, 1, item_shape);
    Value *told = build_index_list(builder, item_shape);
    Value *own = build_joined(
        builder, 0,
        VALUES(build_dims(builder, list, 1, MAX_RANK), build_with_number(builder, "Mul", told, 0)));
    own = build(builder, "Gather", own, build_counting(builder, build(builder, "Shape", told)));
    return settle_items(builder, list, 1,
                        build(builder, "Where", build_with_number(builder, "Equal", told, -1), own, told));
}

Value *build_list_concat(Builder *builder, Value *list, Value *item_shape, Value **out_sizes) {
    Value *stack = build_list_stack(builder, list, item_shape);
    Value *length = build_dim(builder, stack, 0);
    Value *each = build_dim(builder, stack, 1);
    *out_sizes = build(builder, "Expand", each, length);
    return build_reshaped(
        builder, stack, VALUES(build(builder, "Mul", length, each), build_dims(builder, stack, 2, MAX_RANK)));
}

// Unequal sizes are refused by Reshape, since the largest then adds up to too much.
Value *build_list_split(Builder *builder, Value *whole, Value *sizes) {
    sizes = build_index_list(builder, sizes);
    Value *each = build_with_number(builder, "Max", build(builder, "ReduceMax", sizes), 0);
    return build_reshaped(
        builder, whole,
        VALUES(build(builder, "Shape", sizes), each, build_dims(builder, whole, 1, MAX_RANK)));
}
