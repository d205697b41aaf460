// TensorFlow's messages as C structs, whose members have the names of the fields. What is left out here stays
// among a message's unknown fields.
#pragma once

#include "graph/dtype.h"
#include "wire/protobuf.h"

typedef struct TensorflowAttribute {
    ProtoHeader header;
    Bytes s;
    int64_t i;
    float f;
    int64_t b;
    int64_t type;
} TensorflowAttribute;

typedef struct TensorflowAttributeEntry {
    ProtoHeader header;
    const char *key;
    TensorflowAttribute *value;
} TensorflowAttributeEntry;

typedef struct TensorflowNode {
    ProtoHeader header;
    const char *name;
    const char *op;
    VECTOR(const char *) input;
    const char *device;
    VECTOR(TensorflowAttributeEntry *) attr;
} TensorflowNode;

extern const ProtoSchema tensorflow_node_schema;

// NULL if it is absent.
const TensorflowAttribute *tensorflow_find_attribute(const TensorflowNode *node, const char *name);
// For a number of the enum DataType. RABBET_UNDEFINED if there is no such type here.
DType tensorflow_dtype(int64_t data_type);
