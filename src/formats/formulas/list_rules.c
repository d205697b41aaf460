#include "formats/formulas/list_rules.h"

// ---- Making lists ----

Error *lower_list_reserve(Lowering *lowering, DType dtype, bool is_empty) {
    Value *length = is_empty ? build_int(lowering->builder, 0) : lowering_input(lowering, 1);
    return lower_to(lowering,
                    build_list_reserve(lowering->builder, dtype, length, lowering_input(lowering, 0)));
}

Error *lower_list_from_tensor(Lowering *lowering) {
    return lower_to(lowering, lowering_input(lowering, 0));
}

// The second version has a length, which is -1 for as long as need be.
Error *lower_list_scatter(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *items = lowering_input(lowering, 0);
    Value *length = lowering_optional_input(lowering, 3);
    length = length ? build_with_number(builder, "Max", length, 0) : build_int(builder, 0);
    Value *list =
        build_list_reserve(builder, items->tensor.dtype, length, build_dims(builder, items, 1, MAX_RANK));
    return lower_to(lowering, build_list_set(builder, list, lowering_input(lowering, 1), items, true));
}

Error *lower_list_split(Lowering *lowering) {
    return lower_to(lowering, build_list_split(lowering->builder, lowering_input(lowering, 0),
                                               lowering_input(lowering, 2)));
}

// ---- Changing them ----

Error *lower_list_set_item(Lowering *lowering, bool grows) {
    Value *index = build_lone(lowering->builder, lowering_input(lowering, 1));
    return lower_to(lowering, build_list_set(lowering->builder, lowering_input(lowering, 0), index,
                                             lowering_input(lowering, 2), grows));
}

Error *lower_list_scatter_into(Lowering *lowering) {
    return lower_to(lowering, build_list_set(lowering->builder, lowering_input(lowering, 0),
                                             lowering_input(lowering, 2), lowering_input(lowering, 1), true));
}

Error *lower_list_push(Lowering *lowering) {
    return lower_to(lowering, build_list_push(lowering->builder, lowering_input(lowering, 0),
                                              lowering_input(lowering, 1)));
}

Error *lower_list_pop(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *list = lowering_input(lowering, 0);
    Value *last = build_list_get(builder, list, build_int(builder, -1), lowering_optional_input(lowering, 1));
    lowering_set_outputs(lowering, VALUES(build_list_without_last(builder, list), last));
    return NULL;
}

Error *lower_list_resize(Lowering *lowering) {
    return lower_to(lowering, build_list_resize(lowering->builder, lowering_input(lowering, 0),
                                                lowering_input(lowering, 1)));
}

// ---- Reading them ----

Error *lower_list_gather(Lowering *lowering) {
    return lower_to(lowering,
                    build_list_get(lowering->builder, lowering_input(lowering, 0),
                                   lowering_input(lowering, 1), lowering_optional_input(lowering, 2)));
}

Error *lower_list_get_item(Lowering *lowering) {
    lowering_set_input(lowering, 1, build_lone(lowering->builder, lowering_input(lowering, 1)));
    return lower_list_gather(lowering);
}

Error *lower_list_stack(Lowering *lowering) {
    return lower_to(lowering, build_list_stack(lowering->builder, lowering_input(lowering, 0),
                                               lowering_optional_input(lowering, 1)));
}

Error *lower_list_concat(Lowering *lowering) {
    Value *sizes = NULL;
    Value *whole = build_list_concat(lowering->builder, lowering_input(lowering, 0),
                                     lowering_optional_input(lowering, 1), &sizes);
    lowering_set_outputs(lowering, VALUES(whole, sizes));
    return NULL;
}

Error *lower_list_length(Lowering *lowering) {
    return lower_to(lowering, build_list_length(lowering->builder, lowering_input(lowering, 0)));
}

// It tells the items' own sizes, even those that the list was made without.
Error *lower_list_item_shape(Lowering *lowering, DType dtype) {
    Builder *builder = lowering->builder;
    Value *sizes = build_dims(builder, lowering_input(lowering, 0), 1, MAX_RANK);
    sizes =
        build(builder, "Where", build_with_number(builder, "Equal", sizes, 0), build_int(builder, -1), sizes);
    return lower_to(lowering, build_cast(builder, sizes, dtype));
}
