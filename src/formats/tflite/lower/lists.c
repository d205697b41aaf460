// TensorLists. The converter leaves them as Flex ops, whose options hold TensorFlow's own node, or as custom
// ops of LiteRT's with the same operands.
#include "formats/formulas/lists.h"

#include "formats/tensorflow/schema.h"
#include "formats/tflite/lower/families.h"
#include "formats/tflite/schema.h"
#include "wire/flexbuffer.h"

static Bytes custom_options(const Lowering *lowering) {
    const TfliteNodeRecord *record = lowering->node->record;
    return record ? record->custom_options : (Bytes){0};
}

static bool is_flex(const Lowering *lowering) {
    return strncmp(lowering->node->op_name, "Flex", strlen("Flex")) == 0;
}

// NULL if it is absent.
static Error *find_flex_attribute(Lowering *lowering, const char *name,
                                  const TensorflowAttribute **out_attribute) {
    Flex options = flex_root(custom_options(lowering));
    REQUIRE(options.kind == FLEX_VECTOR && options.count >= 2,
            "its options must be an op's name and a NodeDef");
    void *node = NULL;
    TRY(error_context(
        proto_decode(lowering->scratch, &tensorflow_node_schema, flex_item(&options, 1).bytes, &node),
        "its NodeDef"));
    *out_attribute = tensorflow_find_attribute(node, name);
    return NULL;
}

// LiteRT's own options are one byte: the type, by its number in the schema.
static Error *find_item_dtype(Lowering *lowering, DType *out_dtype) {
    if (!is_flex(lowering)) {
        REQUIRE(custom_options(lowering).size > 0, "its options must hold the type of the items");
        *out_dtype = tflite_dtype(custom_options(lowering).data[0]);
        return NULL;
    }
    const TensorflowAttribute *type = NULL;
    TRY(find_flex_attribute(lowering, "element_dtype", &type));
    REQUIRE(type, "the attribute element_dtype is missing");
    *out_dtype = tensorflow_dtype(type->type);
    return NULL;
}

// ---- Making lists ----

// The second input of EmptyTensorList is only a limit.
static Error *lower_reserve(Lowering *lowering) {
    DType dtype = RABBET_UNDEFINED;
    TRY(find_item_dtype(lowering, &dtype));
    bool is_empty = node_is(lowering->node, "FlexEmptyTensorList");
    Value *length = is_empty ? build_int(lowering->builder, 0) : lowering_input(lowering, 1);
    return lower_to(lowering,
                    build_list_reserve(lowering->builder, dtype, length, lowering_input(lowering, 0)));
}

static Error *lower_from_tensor(Lowering *lowering) {
    return lower_to(lowering, lowering_input(lowering, 0));
}

// The second version has a length, which is -1 for as long as need be.
static Error *lower_scatter(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *items = lowering_input(lowering, 0);
    Value *length = lowering_optional_input(lowering, 3);
    length = length ? build_with_number(builder, "Max", length, 0) : build_int(builder, 0);
    Value *list =
        build_list_reserve(builder, items->tensor.dtype, length, build_dims(builder, items, 1, MAX_RANK));
    return lower_to(lowering, build_list_set(builder, list, lowering_input(lowering, 1), items, true));
}

static Error *lower_split(Lowering *lowering) {
    return lower_to(lowering, build_list_split(lowering->builder, lowering_input(lowering, 0),
                                               lowering_input(lowering, 2)));
}

// ---- Changing them ----

// LiteRT's own kernel always makes room.
static Error *lower_set_item(Lowering *lowering) {
    const TensorflowAttribute *resizes = NULL;
    if (is_flex(lowering))
        TRY(find_flex_attribute(lowering, "resize_if_index_out_of_bounds", &resizes));
    Value *index = build_lone(lowering->builder, lowering_input(lowering, 1));
    return lower_to(lowering,
                    build_list_set(lowering->builder, lowering_input(lowering, 0), index,
                                   lowering_input(lowering, 2), resizes ? resizes->b : !is_flex(lowering)));
}

static Error *lower_scatter_into(Lowering *lowering) {
    return lower_to(lowering, build_list_set(lowering->builder, lowering_input(lowering, 0),
                                             lowering_input(lowering, 2), lowering_input(lowering, 1), true));
}

static Error *lower_push(Lowering *lowering) {
    return lower_to(lowering, build_list_push(lowering->builder, lowering_input(lowering, 0),
                                              lowering_input(lowering, 1)));
}

static Error *lower_pop(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *list = lowering_input(lowering, 0);
    Value *last = build_list_get(builder, list, build_int(builder, -1), lowering_optional_input(lowering, 1));
    lowering_set_outputs(lowering, VALUES(build_list_without_last(builder, list), last));
    return NULL;
}

static Error *lower_resize(Lowering *lowering) {
    return lower_to(lowering, build_list_resize(lowering->builder, lowering_input(lowering, 0),
                                                lowering_input(lowering, 1)));
}

// ---- Reading them ----

static Error *lower_gather(Lowering *lowering) {
    return lower_to(lowering,
                    build_list_get(lowering->builder, lowering_input(lowering, 0),
                                   lowering_input(lowering, 1), lowering_optional_input(lowering, 2)));
}

static Error *lower_get_item(Lowering *lowering) {
    lowering_set_input(lowering, 1, build_lone(lowering->builder, lowering_input(lowering, 1)));
    return lower_gather(lowering);
}

static Error *lower_stack(Lowering *lowering) {
    return lower_to(lowering, build_list_stack(lowering->builder, lowering_input(lowering, 0),
                                               lowering_optional_input(lowering, 1)));
}

static Error *lower_concat(Lowering *lowering) {
    Value *sizes = NULL;
    Value *whole = build_list_concat(lowering->builder, lowering_input(lowering, 0),
                                     lowering_optional_input(lowering, 1), &sizes);
    lowering_set_outputs(lowering, VALUES(whole, sizes));
    return NULL;
}

static Error *lower_length(Lowering *lowering) {
    return lower_to(lowering, build_list_length(lowering->builder, lowering_input(lowering, 0)));
}

// It tells the items' own sizes, even those that the list was made without.
static Error *lower_item_shape(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *sizes = build_dims(builder, lowering_input(lowering, 0), 1, MAX_RANK);
    sizes =
        build(builder, "Where", build_with_number(builder, "Equal", sizes, 0), build_int(builder, -1), sizes);
    return lower_to(lowering, build_cast(builder, sizes, tflite_output_dtype(lowering, 0)));
}

#define FLEX(name, rule) \
    { "Flex" name, rule, .operands = AS_STORED }
#define FLEX_OR_OWN(name, rule)           \
    FLEX(name, rule), {                   \
        name, rule, .operands = AS_STORED \
    }

static const TfliteRule rules[] = {
    FLEX("EmptyTensorList", lower_reserve),
    FLEX("TensorListConcat", lower_concat),
    FLEX("TensorListConcatV2", lower_concat),
    FLEX_OR_OWN("TensorListElementShape", lower_item_shape),
    FLEX_OR_OWN("TensorListFromTensor", lower_from_tensor),
    FLEX("TensorListGather", lower_gather),
    FLEX_OR_OWN("TensorListGetItem", lower_get_item),
    FLEX_OR_OWN("TensorListLength", lower_length),
    FLEX_OR_OWN("TensorListPopBack", lower_pop),
    FLEX_OR_OWN("TensorListPushBack", lower_push),
    FLEX_OR_OWN("TensorListReserve", lower_reserve),
    FLEX("TensorListResize", lower_resize),
    FLEX("TensorListScatter", lower_scatter),
    FLEX("TensorListScatterIntoExistingList", lower_scatter_into),
    FLEX("TensorListScatterV2", lower_scatter),
    FLEX_OR_OWN("TensorListSetItem", lower_set_item),
    FLEX("TensorListSplit", lower_split),
    FLEX_OR_OWN("TensorListStack", lower_stack),
};

const TfliteFamily tflite_list_lowerings = {CUSTOM_DOMAIN, rules, COUNT_OF(rules)};
