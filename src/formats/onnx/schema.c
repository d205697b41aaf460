#include "formats/onnx/schema.h"

static const char *const data_locations[] = {"DEFAULT", "EXTERNAL", NULL};

static const char *const data_types[] = {
    "UNDEFINED", "FLOAT",      "UINT8",      "INT8",         "UINT16",         "INT16",      "INT32",
    "INT64",     "STRING",     "BOOL",       "FLOAT16",      "DOUBLE",         "UINT32",     "UINT64",
    "COMPLEX64", "COMPLEX128", "BFLOAT16",   "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ",
    "UINT4",     "INT4",       "FLOAT4E2M1", "FLOAT8E8M0",   "UINT2",          "INT2",       NULL};

#define DATA_TYPE_NAMES .enum_names = data_types, .is_former_enum = true

static const char *const attribute_types[] = {
    "UNDEFINED", "FLOAT",   "INT",    "STRING",        "TENSOR",         "GRAPH",      "FLOATS",      "INTS",
    "STRINGS",   "TENSORS", "GRAPHS", "SPARSE_TENSOR", "SPARSE_TENSORS", "TYPE_PROTO", "TYPE_PROTOS", NULL};

static const ProtoField entry_fields[] = {
    PROTO_FIELD(OnnxEntry, key, 1, SINGLE, TEXT),
    PROTO_FIELD(OnnxEntry, value, 2, SINGLE, BYTES),
};
const ProtoSchema onnx_entry_schema = PROTO_SCHEMA("StringStringEntryProto", OnnxEntry, entry_fields);

static const ProtoField opset_fields[] = {
    PROTO_FIELD(OnnxOpset, domain, 1, SINGLE, TEXT),
    PROTO_FIELD(OnnxOpset, version, 2, SINGLE, INT),
};
const ProtoSchema onnx_opset_schema = PROTO_SCHEMA("OperatorSetIdProto", OnnxOpset, opset_fields);

static const ProtoField tensor_fields[] = {
    PROTO_FIELD(OnnxTensor, dims, 1, REPEATED, INT),
    PROTO_FIELD(OnnxTensor, data_type, 2, SINGLE, INT, DATA_TYPE_NAMES),
    PROTO_FIELD(OnnxTensor, float_data, 4, PACKED, FLOAT),
    PROTO_FIELD(OnnxTensor, int32_data, 5, PACKED, INT),
    PROTO_FIELD(OnnxTensor, string_data, 6, REPEATED, BYTES),
    PROTO_FIELD(OnnxTensor, int64_data, 7, PACKED, INT),
    PROTO_FIELD(OnnxTensor, name, 8, SINGLE, TEXT),
    PROTO_FIELD(OnnxTensor, raw_data, 9, SINGLE, BYTES),
    PROTO_FIELD(OnnxTensor, double_data, 10, PACKED, DOUBLE),
    PROTO_FIELD(OnnxTensor, uint64_data, 11, PACKED, INT, .is_unsigned = true),
    PROTO_FIELD(OnnxTensor, doc_string, 12, SINGLE, BYTES),
    PROTO_FIELD(OnnxTensor, external_data, 13, REPEATED, MESSAGE, &onnx_entry_schema),
    PROTO_FIELD(OnnxTensor, data_location, 14, SINGLE, INT, .enum_names = data_locations),
    PROTO_FIELD(OnnxTensor, metadata_props, 16, REPEATED, MESSAGE, &onnx_entry_schema),
};
const ProtoSchema onnx_tensor_schema = PROTO_SCHEMA("TensorProto", OnnxTensor, tensor_fields);

static const ProtoField sparse_tensor_fields[] = {
    PROTO_FIELD(OnnxSparseTensor, values, 1, SINGLE, MESSAGE, &onnx_tensor_schema),
    PROTO_FIELD(OnnxSparseTensor, indices, 2, SINGLE, MESSAGE, &onnx_tensor_schema),
    PROTO_FIELD(OnnxSparseTensor, dims, 3, REPEATED, INT),
};
static const ProtoSchema sparse_tensor_schema =
    PROTO_SCHEMA("SparseTensorProto", OnnxSparseTensor, sparse_tensor_fields);

static const ProtoField dimension_fields[] = {
    PROTO_FIELD(OnnxDimension, dim_value, 1, SINGLE, INT),
    PROTO_FIELD(OnnxDimension, dim_param, 2, SINGLE, TEXT),
    PROTO_FIELD(OnnxDimension, denotation, 3, SINGLE, BYTES),
};
const ProtoSchema onnx_dimension_schema =
    PROTO_SCHEMA("TensorShapeProto.Dimension", OnnxDimension, dimension_fields);

static const ProtoField shape_fields[] = {
    PROTO_FIELD(OnnxShape, dim, 1, REPEATED, MESSAGE, &onnx_dimension_schema),
};
const ProtoSchema onnx_shape_schema = PROTO_SCHEMA("TensorShapeProto", OnnxShape, shape_fields);

static const ProtoField tensor_type_fields[] = {
    PROTO_FIELD(OnnxTensorType, elem_type, 1, SINGLE, INT, DATA_TYPE_NAMES),
    PROTO_FIELD(OnnxTensorType, shape, 2, SINGLE, MESSAGE, &onnx_shape_schema),
};
const ProtoSchema onnx_tensor_type_schema =
    PROTO_SCHEMA("TypeProto.Tensor", OnnxTensorType, tensor_type_fields);

static const ProtoField list_type_fields[] = {
    PROTO_FIELD(OnnxListType, elem_type, 1, SINGLE, MESSAGE, &onnx_type_schema),
};
const ProtoSchema onnx_list_type_schema = PROTO_SCHEMA("TypeProto.Sequence", OnnxListType, list_type_fields);

static const ProtoField map_type_fields[] = {
    PROTO_FIELD(OnnxMapType, key_type, 1, SINGLE, INT, DATA_TYPE_NAMES),
    PROTO_FIELD(OnnxMapType, value_type, 2, SINGLE, MESSAGE, &onnx_type_schema),
};
static const ProtoSchema map_type_schema = PROTO_SCHEMA("TypeProto.Map", OnnxMapType, map_type_fields);

static const ProtoField type_fields[] = {
    PROTO_FIELD(OnnxType, tensor_type, 1, SINGLE, MESSAGE, &onnx_tensor_type_schema),
    PROTO_FIELD(OnnxType, sequence_type, 4, SINGLE, MESSAGE, &onnx_list_type_schema),
    PROTO_FIELD(OnnxType, map_type, 5, SINGLE, MESSAGE, &map_type_schema),
    PROTO_FIELD(OnnxType, denotation, 6, SINGLE, BYTES),
    PROTO_FIELD(OnnxType, sparse_tensor_type, 8, SINGLE, MESSAGE, &onnx_tensor_type_schema),
    PROTO_FIELD(OnnxType, optional_type, 9, SINGLE, MESSAGE, &onnx_list_type_schema),
};
const ProtoSchema onnx_type_schema = PROTO_SCHEMA("TypeProto", OnnxType, type_fields);

static const ProtoField value_info_fields[] = {
    PROTO_FIELD(OnnxValueInfo, name, 1, SINGLE, TEXT),
    PROTO_FIELD(OnnxValueInfo, type, 2, SINGLE, MESSAGE, &onnx_type_schema),
    PROTO_FIELD(OnnxValueInfo, doc_string, 3, SINGLE, BYTES),
    PROTO_FIELD(OnnxValueInfo, metadata_props, 4, REPEATED, MESSAGE, &onnx_entry_schema),
};
const ProtoSchema onnx_value_info_schema = PROTO_SCHEMA("ValueInfoProto", OnnxValueInfo, value_info_fields);

static const ProtoField attribute_fields[] = {
    PROTO_FIELD(OnnxAttribute, name, 1, SINGLE, TEXT),
    PROTO_FIELD(OnnxAttribute, f, 2, SINGLE, FLOAT),
    PROTO_FIELD(OnnxAttribute, i, 3, SINGLE, INT),
    PROTO_FIELD(OnnxAttribute, s, 4, SINGLE, BYTES),
    PROTO_FIELD(OnnxAttribute, t, 5, SINGLE, MESSAGE, &onnx_tensor_schema),
    PROTO_FIELD(OnnxAttribute, g, 6, SINGLE, MESSAGE, &onnx_graph_schema),
    PROTO_FIELD(OnnxAttribute, floats, 7, REPEATED, FLOAT),
    PROTO_FIELD(OnnxAttribute, ints, 8, REPEATED, INT),
    PROTO_FIELD(OnnxAttribute, strings, 9, REPEATED, BYTES),
    PROTO_FIELD(OnnxAttribute, tensors, 10, REPEATED, MESSAGE, &onnx_tensor_schema),
    PROTO_FIELD(OnnxAttribute, graphs, 11, REPEATED, MESSAGE, &onnx_graph_schema),
    PROTO_FIELD(OnnxAttribute, doc_string, 13, SINGLE, BYTES),
    PROTO_FIELD(OnnxAttribute, tp, 14, SINGLE, MESSAGE, &onnx_type_schema),
    PROTO_FIELD(OnnxAttribute, type_protos, 15, REPEATED, MESSAGE, &onnx_type_schema),
    PROTO_FIELD(OnnxAttribute, type, 20, SINGLE, INT, .enum_names = attribute_types),
    PROTO_FIELD(OnnxAttribute, ref_attr_name, 21, SINGLE, TEXT),
    PROTO_FIELD(OnnxAttribute, sparse_tensor, 22, SINGLE, MESSAGE, &sparse_tensor_schema),
    PROTO_FIELD(OnnxAttribute, sparse_tensors, 23, REPEATED, MESSAGE, &sparse_tensor_schema),
};
const ProtoSchema onnx_attribute_schema = PROTO_SCHEMA("AttributeProto", OnnxAttribute, attribute_fields);

static const ProtoField node_fields[] = {
    PROTO_FIELD(OnnxNode, input, 1, REPEATED, TEXT),
    PROTO_FIELD(OnnxNode, output, 2, REPEATED, TEXT),
    PROTO_FIELD(OnnxNode, name, 3, SINGLE, TEXT),
    PROTO_FIELD(OnnxNode, op_type, 4, SINGLE, TEXT),
    PROTO_FIELD(OnnxNode, attribute, 5, REPEATED, MESSAGE, &onnx_attribute_schema),
    PROTO_FIELD(OnnxNode, doc_string, 6, SINGLE, BYTES),
    PROTO_FIELD(OnnxNode, domain, 7, SINGLE, TEXT),
    PROTO_FIELD(OnnxNode, overload, 8, SINGLE, TEXT),
    PROTO_FIELD(OnnxNode, metadata_props, 9, REPEATED, MESSAGE, &onnx_entry_schema),
};
const ProtoSchema onnx_node_schema = PROTO_SCHEMA("NodeProto", OnnxNode, node_fields);

static const ProtoField annotation_fields[] = {
    PROTO_FIELD(OnnxAnnotation, tensor_name, 1, SINGLE, TEXT),
    PROTO_FIELD(OnnxAnnotation, quant_parameter_tensor_names, 2, REPEATED, MESSAGE, &onnx_entry_schema),
};
static const ProtoSchema annotation_schema =
    PROTO_SCHEMA("TensorAnnotation", OnnxAnnotation, annotation_fields);

static const ProtoField graph_fields[] = {
    PROTO_FIELD(OnnxGraph, node, 1, REPEATED, MESSAGE, &onnx_node_schema),
    PROTO_FIELD(OnnxGraph, name, 2, SINGLE, TEXT),
    PROTO_FIELD(OnnxGraph, initializer, 5, REPEATED, MESSAGE, &onnx_tensor_schema),
    PROTO_FIELD(OnnxGraph, doc_string, 10, SINGLE, BYTES),
    PROTO_FIELD(OnnxGraph, input, 11, REPEATED, MESSAGE, &onnx_value_info_schema),
    PROTO_FIELD(OnnxGraph, output, 12, REPEATED, MESSAGE, &onnx_value_info_schema),
    PROTO_FIELD(OnnxGraph, value_info, 13, REPEATED, MESSAGE, &onnx_value_info_schema),
    PROTO_FIELD(OnnxGraph, quantization_annotation, 14, REPEATED, MESSAGE, &annotation_schema),
    PROTO_FIELD(OnnxGraph, sparse_initializer, 15, REPEATED, MESSAGE, &sparse_tensor_schema),
    PROTO_FIELD(OnnxGraph, metadata_props, 16, REPEATED, MESSAGE, &onnx_entry_schema),
};
const ProtoSchema onnx_graph_schema = PROTO_SCHEMA("GraphProto", OnnxGraph, graph_fields);

static const ProtoField function_fields[] = {
    PROTO_FIELD(OnnxFunction, name, 1, SINGLE, TEXT),
    PROTO_FIELD(OnnxFunction, input, 4, REPEATED, TEXT),
    PROTO_FIELD(OnnxFunction, output, 5, REPEATED, TEXT),
    PROTO_FIELD(OnnxFunction, attribute, 6, REPEATED, TEXT),
    PROTO_FIELD(OnnxFunction, node, 7, REPEATED, MESSAGE, &onnx_node_schema),
    PROTO_FIELD(OnnxFunction, doc_string, 8, SINGLE, BYTES),
    PROTO_FIELD(OnnxFunction, opset_import, 9, REPEATED, MESSAGE, &onnx_opset_schema),
    PROTO_FIELD(OnnxFunction, domain, 10, SINGLE, TEXT),
    PROTO_FIELD(OnnxFunction, attribute_proto, 11, REPEATED, MESSAGE, &onnx_attribute_schema),
    PROTO_FIELD(OnnxFunction, value_info, 12, REPEATED, MESSAGE, &onnx_value_info_schema),
    PROTO_FIELD(OnnxFunction, overload, 13, SINGLE, TEXT),
    PROTO_FIELD(OnnxFunction, metadata_props, 14, REPEATED, MESSAGE, &onnx_entry_schema),
};
static const ProtoSchema function_schema = PROTO_SCHEMA("FunctionProto", OnnxFunction, function_fields);

static const ProtoField training_fields[] = {
    PROTO_FIELD(OnnxTraining, initialization, 1, SINGLE, MESSAGE, &onnx_graph_schema),
    PROTO_FIELD(OnnxTraining, algorithm, 2, SINGLE, MESSAGE, &onnx_graph_schema),
    PROTO_FIELD(OnnxTraining, initialization_binding, 3, REPEATED, MESSAGE, &onnx_entry_schema),
    PROTO_FIELD(OnnxTraining, update_binding, 4, REPEATED, MESSAGE, &onnx_entry_schema),
};
static const ProtoSchema training_schema = PROTO_SCHEMA("TrainingInfoProto", OnnxTraining, training_fields);

static const ProtoField model_fields[] = {
    PROTO_FIELD(OnnxModel, ir_version, 1, SINGLE, INT),
    PROTO_FIELD(OnnxModel, producer_name, 2, SINGLE, BYTES),
    PROTO_FIELD(OnnxModel, producer_version, 3, SINGLE, BYTES),
    PROTO_FIELD(OnnxModel, domain, 4, SINGLE, BYTES),
    PROTO_FIELD(OnnxModel, model_version, 5, SINGLE, INT),
    PROTO_FIELD(OnnxModel, doc_string, 6, SINGLE, BYTES),
    PROTO_FIELD(OnnxModel, graph, 7, SINGLE, MESSAGE, &onnx_graph_schema),
    PROTO_FIELD(OnnxModel, opset_import, 8, REPEATED, MESSAGE, &onnx_opset_schema),
    PROTO_FIELD(OnnxModel, metadata_props, 14, REPEATED, MESSAGE, &onnx_entry_schema),
    PROTO_FIELD(OnnxModel, training_info, 20, REPEATED, MESSAGE, &training_schema),
    PROTO_FIELD(OnnxModel, functions, 25, REPEATED, MESSAGE, &function_schema),
};
const ProtoSchema onnx_model_schema = PROTO_SCHEMA("ModelProto", OnnxModel, model_fields);
