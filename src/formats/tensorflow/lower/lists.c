// TensorLists, and TensorFlow 1's TensorArrays.
#include "formats/formulas/list_rules.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/ragged.h"

// What an attribute says of a shape, in the form of an `item_shape`. NULL if it does not tell the rank.
static Value *build_item_shape(Lowering *lowering, const char *attribute) {
    const Tensor *type = node_tensor(lowering->node, attribute);
    if (!type || type->shape.rank == RANK_UNKNOWN)
        return NULL;
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < type->shape.rank; axis++)
        sizes[axis] = dim_is_known(type->shape.dims[axis]) ? type->shape.dims[axis] : -1;
    return build_ints(lowering->builder, (Ints){sizes, type->shape.rank});
}

static Error *find_item_dtype(const Lowering *lowering, const char *attribute, DType *out_dtype) {
    *out_dtype = tensorflow_type_attribute(lowering, attribute, RABBET_UNDEFINED);
    if (!dtype_in(*out_dtype, DTYPES_WHOLE_BYTES))
        return error_unsupported("a list must hold tensors of numbers or booleans");
    return NULL;
}

// ---- TensorLists ----

static Error *lower_reserve(Lowering *lowering) {
    DType dtype = RABBET_UNDEFINED;
    TRY(find_item_dtype(lowering, "element_dtype", &dtype));
    bool is_empty = node_is(lowering->node, "EmptyTensorList");
    if (tensorflow_is_ragged(lowering, lowering_input(lowering, 0),
                             is_empty ? NULL : lowering_input(lowering, 1)))
        return lower_to(lowering, build_ragged_empty(lowering->builder, dtype));
    return lower_list_reserve(lowering, dtype, is_empty);
}

static Error *lower_set_item(Lowering *lowering) {
    return lower_list_set_item(lowering, lowering_take_int(lowering, "resize_if_index_out_of_bounds", false));
}

static Error *lower_concat(Lowering *lowering) {
    lowering_set_input(lowering, 1, build_item_shape(lowering, "element_shape"));
    return lower_list_concat(lowering);
}

static Error *lower_item_shape(Lowering *lowering) {
    return lower_list_item_shape(lowering, tensorflow_type_attribute(lowering, "shape_type", RABBET_INT32));
}

// ---- TensorArrays ----
//
// Each op takes a handle first and a "flow" last: a number that TensorFlow passes from op to op just to order
// them. Here the flow is the list itself, and the handle is a constant that says whether it may grow.

static Value *flow_of(Lowering *lowering) {
    return lowering_input(lowering, MAX(lowering->inputs.count - 1, 1));
}

static Error *lower_array(Lowering *lowering) {
    Builder *builder = lowering->builder;
    DType dtype = RABBET_UNDEFINED;
    TRY(find_item_dtype(lowering, "dtype", &dtype));
    Value *grows =
        build_scalar(builder, RABBET_BOOL, lowering_take_int(lowering, "dynamic_size", false) != 0);
    Value *item_shape = build_item_shape(lowering, "element_shape");
    Value *length = lowering_input(lowering, 0);
    Value *list = tensorflow_is_ragged(lowering, item_shape, length)
                      ? build_ragged_empty(builder, dtype)
                      : build_list_reserve(builder, dtype, length, item_shape);
    lowering_set_outputs(lowering, VALUES(grows, list));
    return NULL;
}

// A handle that a loop carries is no constant, and its array is then allowed to grow.
static bool may_grow(Lowering *lowering) {
    return first_element(lowering_input(lowering, 0)) != 0;
}

static Error *lower_array_write(Lowering *lowering) {
    Value *index = build_lone(lowering->builder, lowering_input(lowering, 1));
    return lower_to(lowering, build_list_set(lowering->builder, flow_of(lowering), index,
                                             lowering_input(lowering, 2), may_grow(lowering)));
}

static Error *lower_array_scatter(Lowering *lowering) {
    return lower_to(lowering,
                    build_list_set(lowering->builder, flow_of(lowering), lowering_input(lowering, 1),
                                   lowering_input(lowering, 2), may_grow(lowering)));
}

static Error *lower_array_split(Lowering *lowering) {
    return lower_to(lowering, build_list_split(lowering->builder, lowering_input(lowering, 1),
                                               lowering_input(lowering, 2)));
}

static Error *lower_array_read(Lowering *lowering) {
    Value *index = build_lone(lowering->builder, lowering_input(lowering, 1));
    return lower_to(lowering, build_list_get(lowering->builder, flow_of(lowering), index, NULL));
}

static Error *lower_array_gather(Lowering *lowering) {
    return lower_to(lowering,
                    build_list_get(lowering->builder, flow_of(lowering), lowering_input(lowering, 1),
                                   build_item_shape(lowering, "element_shape")));
}

static Error *lower_array_concat(Lowering *lowering) {
    Value *sizes = NULL;
    Value *whole = build_list_concat(lowering->builder, flow_of(lowering), NULL, &sizes);
    lowering_set_outputs(lowering, VALUES(whole, sizes));
    return NULL;
}

static Error *lower_array_size(Lowering *lowering) {
    return lower_to(lowering, build_list_length(lowering->builder, flow_of(lowering)));
}

static Error *lower_array_close(Lowering *lowering) {
    (void)lowering;
    return NULL;
}

// The second version is restated as the third.
#define ARRAY(name, rule)              \
    {"TensorArray" name "V2", rule}, { \
        "TensorArray" name "V3", rule  \
    }

static const TensorflowRule rules[] = {
    {"EmptyTensorList", lower_reserve},
    ARRAY("", lower_array),
    ARRAY("Close", lower_array_close),
    ARRAY("Concat", lower_array_concat),
    ARRAY("Gather", lower_array_gather),
    ARRAY("Read", lower_array_read),
    ARRAY("Scatter", lower_array_scatter),
    ARRAY("Size", lower_array_size),
    ARRAY("Split", lower_array_split),
    ARRAY("Write", lower_array_write),
    {"TensorListConcat", lower_concat},
    {"TensorListConcatV2", lower_list_concat},
    {"TensorListElementShape", lower_item_shape},
    {"TensorListFromTensor", lower_list_from_tensor},
    {"TensorListGather", lower_list_gather},
    {"TensorListGetItem", lower_list_get_item},
    {"TensorListLength", lower_list_length},
    {"TensorListPopBack", lower_list_pop},
    {"TensorListPushBack", lower_list_push},
    {"TensorListReserve", lower_reserve},
    {"TensorListResize", lower_list_resize},
    {"TensorListScatter", lower_list_scatter},
    {"TensorListScatterIntoExistingList", lower_list_scatter_into},
    {"TensorListScatterV2", lower_list_scatter},
    {"TensorListSetItem", lower_set_item},
    {"TensorListSplit", lower_list_split},
    {"TensorListStack", lower_list_stack},
};

const TensorflowFamily tensorflow_list_lowerings = {rules, COUNT_OF(rules)};
