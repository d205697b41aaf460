// TensorLists. The converter leaves them as Flex ops, whose options hold TensorFlow's own node, or as custom
// ops of LiteRT's with the same operands.
#include "formats/formulas/list_rules.h"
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

static Error *lower_reserve(Lowering *lowering) {
    DType dtype = RABBET_UNDEFINED;
    TRY(find_item_dtype(lowering, &dtype));
    return lower_list_reserve(lowering, dtype, node_is(lowering->node, "FlexEmptyTensorList"));
}

// LiteRT's own kernel always makes room.
static Error *lower_set_item(Lowering *lowering) {
    const TensorflowAttribute *resizes = NULL;
    if (is_flex(lowering))
        TRY(find_flex_attribute(lowering, "resize_if_index_out_of_bounds", &resizes));
    return lower_list_set_item(lowering, resizes ? resizes->b : !is_flex(lowering));
}

static Error *lower_item_shape(Lowering *lowering) {
    return lower_list_item_shape(lowering, tflite_output_dtype(lowering, 0));
}

#define FLEX(name, rule) \
    { "Flex" name, rule, .operands = AS_STORED }
#define FLEX_OR_OWN(name, rule)           \
    FLEX(name, rule), {                   \
        name, rule, .operands = AS_STORED \
    }

static const TfliteRule rules[] = {
    FLEX("EmptyTensorList", lower_reserve),
    FLEX("TensorListConcat", lower_list_concat),
    FLEX("TensorListConcatV2", lower_list_concat),
    FLEX_OR_OWN("TensorListElementShape", lower_item_shape),
    FLEX_OR_OWN("TensorListFromTensor", lower_list_from_tensor),
    FLEX("TensorListGather", lower_list_gather),
    FLEX_OR_OWN("TensorListGetItem", lower_list_get_item),
    FLEX_OR_OWN("TensorListLength", lower_list_length),
    FLEX_OR_OWN("TensorListPopBack", lower_list_pop),
    FLEX_OR_OWN("TensorListPushBack", lower_list_push),
    FLEX_OR_OWN("TensorListReserve", lower_reserve),
    FLEX("TensorListResize", lower_list_resize),
    FLEX("TensorListScatter", lower_list_scatter),
    FLEX("TensorListScatterIntoExistingList", lower_list_scatter_into),
    FLEX("TensorListScatterV2", lower_list_scatter),
    FLEX_OR_OWN("TensorListSetItem", lower_set_item),
    FLEX("TensorListSplit", lower_list_split),
    FLEX_OR_OWN("TensorListStack", lower_list_stack),
};

const TfliteFamily tflite_list_lowerings = {CUSTOM_DOMAIN, rules, COUNT_OF(rules)};
