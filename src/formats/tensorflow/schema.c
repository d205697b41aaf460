#include "formats/tensorflow/schema.h"

static const ProtoField attribute_fields[] = {
    PROTO_FIELD(TensorflowAttribute, s, 2, SINGLE, BYTES),
    PROTO_FIELD(TensorflowAttribute, i, 3, SINGLE, INT),
    PROTO_FIELD(TensorflowAttribute, f, 4, SINGLE, FLOAT),
    PROTO_FIELD(TensorflowAttribute, b, 5, SINGLE, INT),
    PROTO_FIELD(TensorflowAttribute, type, 6, SINGLE, INT),
};
static const ProtoSchema attribute_schema = PROTO_SCHEMA("AttrValue", TensorflowAttribute, attribute_fields);

static const ProtoField entry_fields[] = {
    PROTO_FIELD(TensorflowAttributeEntry, key, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowAttributeEntry, value, 2, SINGLE, MESSAGE, &attribute_schema),
};
static const ProtoSchema entry_schema = PROTO_SCHEMA("AttrEntry", TensorflowAttributeEntry, entry_fields);

static const ProtoField node_fields[] = {
    PROTO_FIELD(TensorflowNode, name, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowNode, op, 2, SINGLE, TEXT),
    PROTO_FIELD(TensorflowNode, input, 3, REPEATED, TEXT),
    PROTO_FIELD(TensorflowNode, device, 4, SINGLE, TEXT),
    PROTO_FIELD(TensorflowNode, attr, 5, REPEATED, MESSAGE, &entry_schema),
};
const ProtoSchema tensorflow_node_schema = PROTO_SCHEMA("NodeDef", TensorflowNode, node_fields);

// In a map, the last entry with a key holds.
const TensorflowAttribute *tensorflow_find_attribute(const TensorflowNode *node, const char *name) {
    for (int i = node->attr.count - 1; i >= 0; i--) {
        if (text_equal(node->attr.items[i]->key, name))
            return node->attr.items[i]->value;
    }
    return NULL;
}

DType tensorflow_dtype(int64_t data_type) {
    static const DType dtypes[] = {
        [1] = RABBET_FLOAT32,     [2] = RABBET_FLOAT64,  [3] = RABBET_INT32,     [4] = RABBET_UINT8,
        [5] = RABBET_INT16,       [6] = RABBET_INT8,     [7] = RABBET_STRING,    [8] = RABBET_COMPLEX64,
        [9] = RABBET_INT64,       [10] = RABBET_BOOL,    [14] = RABBET_BFLOAT16, [17] = RABBET_UINT16,
        [18] = RABBET_COMPLEX128, [19] = RABBET_FLOAT16, [22] = RABBET_UINT32,   [23] = RABBET_UINT64};
    return data_type >= 0 && data_type < COUNT_OF(dtypes) ? dtypes[data_type] : RABBET_UNDEFINED;
}
