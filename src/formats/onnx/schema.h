// ONNX's messages as C structs, whose members have the names of the fields. What is left out here
// (device configurations, segments, opaque types) stays among a message's unknown fields.
#pragma once

#include "wire/protobuf.h"

typedef enum OnnxAttributeType {
    ONNX_UNDEFINED,
    ONNX_FLOAT,
    ONNX_INT,
    ONNX_STRING,
    ONNX_TENSOR,
    ONNX_GRAPH,
    ONNX_FLOATS,
    ONNX_INTS,
    ONNX_STRINGS,
    ONNX_TENSORS,
    ONNX_GRAPHS,
    ONNX_SPARSE_TENSOR,
    ONNX_SPARSE_TENSORS,
    ONNX_TYPE_PROTO,
    ONNX_TYPE_PROTOS,
} OnnxAttributeType;

enum { ONNX_LOCATION_EXTERNAL = 1 };

typedef struct OnnxType OnnxType;
typedef struct OnnxGraph OnnxGraph;

typedef struct OnnxEntry {
    ProtoHeader header;
    const char *key;
    Bytes value;
} OnnxEntry;

typedef struct OnnxOpset {
    ProtoHeader header;
    const char *domain;
    int64_t version;
} OnnxOpset;

typedef struct OnnxTensor {
    ProtoHeader header;
    VECTOR(int64_t) dims;
    int64_t data_type;
    ProtoPacked float_data;
    ProtoPacked int32_data;
    VECTOR(Bytes) string_data;
    ProtoPacked int64_data;
    const char *name;
    Bytes raw_data;
    ProtoPacked double_data;
    ProtoPacked uint64_data;
    Bytes doc_string;
    VECTOR(const OnnxEntry *) external_data;
    int64_t data_location;
    VECTOR(const OnnxEntry *) metadata_props;
} OnnxTensor;

typedef struct OnnxSparseTensor {
    ProtoHeader header;
    const OnnxTensor *values;
    const OnnxTensor *indices;
    VECTOR(int64_t) dims;
} OnnxSparseTensor;

typedef struct OnnxDimension {
    ProtoHeader header;
    int64_t dim_value;
    const char *dim_param;
    Bytes denotation;
} OnnxDimension;

typedef struct OnnxShape {
    ProtoHeader header;
    VECTOR(const OnnxDimension *) dim;
} OnnxShape;

typedef struct OnnxTensorType {
    ProtoHeader header;
    int64_t elem_type;
    const OnnxShape *shape;
} OnnxTensorType;

// A sequence or an optional.
typedef struct OnnxListType {
    ProtoHeader header;
    const OnnxType *elem_type;
} OnnxListType;

typedef struct OnnxMapType {
    ProtoHeader header;
    int64_t key_type;
    const OnnxType *value_type;
} OnnxMapType;

struct OnnxType {
    ProtoHeader header;
    const OnnxTensorType *tensor_type;
    const OnnxListType *sequence_type;
    const OnnxMapType *map_type;
    Bytes denotation;
    const OnnxTensorType *sparse_tensor_type;
    const OnnxListType *optional_type;
};

typedef struct OnnxValueInfo {
    ProtoHeader header;
    const char *name;
    const OnnxType *type;
    Bytes doc_string;
    VECTOR(const OnnxEntry *) metadata_props;
} OnnxValueInfo;

typedef struct OnnxAttribute {
    ProtoHeader header;
    const char *name;
    float f;
    int64_t i;
    Bytes s;
    const OnnxTensor *t;
    const OnnxGraph *g;
    VECTOR(float) floats;
    VECTOR(int64_t) ints;
    VECTOR(Bytes) strings;
    VECTOR(const OnnxTensor *) tensors;
    VECTOR(const OnnxGraph *) graphs;
    Bytes doc_string;
    const OnnxType *tp;
    VECTOR(const OnnxType *) type_protos;
    int64_t type;
    const char *ref_attr_name;
    const OnnxSparseTensor *sparse_tensor;
    VECTOR(const OnnxSparseTensor *) sparse_tensors;
} OnnxAttribute;

typedef struct OnnxNode {
    ProtoHeader header;
    VECTOR(const char *) input;
    VECTOR(const char *) output;
    const char *name;
    const char *op_type;
    VECTOR(const OnnxAttribute *) attribute;
    Bytes doc_string;
    const char *domain;
    const char *overload;
    VECTOR(const OnnxEntry *) metadata_props;
} OnnxNode;

typedef struct OnnxAnnotation {
    ProtoHeader header;
    const char *tensor_name;
    VECTOR(const OnnxEntry *) quant_parameter_tensor_names;
} OnnxAnnotation;

struct OnnxGraph {
    ProtoHeader header;
    VECTOR(const OnnxNode *) node;
    const char *name;
    VECTOR(const OnnxTensor *) initializer;
    Bytes doc_string;
    VECTOR(const OnnxValueInfo *) input;
    VECTOR(const OnnxValueInfo *) output;
    VECTOR(const OnnxValueInfo *) value_info;
    VECTOR(const OnnxAnnotation *) quantization_annotation;
    VECTOR(const OnnxSparseTensor *) sparse_initializer;
    VECTOR(const OnnxEntry *) metadata_props;
};

typedef struct OnnxFunction {
    ProtoHeader header;
    const char *name;
    VECTOR(const char *) input;
    VECTOR(const char *) output;
    VECTOR(const char *) attribute;
    VECTOR(const OnnxNode *) node;
    Bytes doc_string;
    VECTOR(const OnnxOpset *) opset_import;
    const char *domain;
    VECTOR(const OnnxAttribute *) attribute_proto;
    VECTOR(const OnnxValueInfo *) value_info;
    const char *overload;
    VECTOR(const OnnxEntry *) metadata_props;
} OnnxFunction;

typedef struct OnnxTraining {
    ProtoHeader header;
    const OnnxGraph *initialization;
    const OnnxGraph *algorithm;
    VECTOR(const OnnxEntry *) initialization_binding;
    VECTOR(const OnnxEntry *) update_binding;
} OnnxTraining;

typedef struct OnnxModel {
    ProtoHeader header;
    int64_t ir_version;
    Bytes producer_name;
    Bytes producer_version;
    Bytes domain;
    int64_t model_version;
    Bytes doc_string;
    const OnnxGraph *graph;
    VECTOR(const OnnxOpset *) opset_import;
    VECTOR(const OnnxEntry *) metadata_props;
    VECTOR(const OnnxTraining *) training_info;
    VECTOR(const OnnxFunction *) functions;
} OnnxModel;

extern const ProtoSchema onnx_entry_schema;
extern const ProtoSchema onnx_opset_schema;
extern const ProtoSchema onnx_tensor_schema;
extern const ProtoSchema onnx_dimension_schema;
extern const ProtoSchema onnx_shape_schema;
extern const ProtoSchema onnx_tensor_type_schema;
extern const ProtoSchema onnx_list_type_schema;
extern const ProtoSchema onnx_type_schema;
extern const ProtoSchema onnx_value_info_schema;
extern const ProtoSchema onnx_attribute_schema;
extern const ProtoSchema onnx_node_schema;
extern const ProtoSchema onnx_graph_schema;
extern const ProtoSchema onnx_model_schema;
