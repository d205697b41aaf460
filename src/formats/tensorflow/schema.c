#include "formats/tensorflow/schema.h"

static const char *const bool_names[] = {"false", "true", NULL};
static const ProtoName other_bool_names[] = {{"False", 0}, {"f", 0}, {"True", 1}, {"t", 1}, {0}};
static const char *const type_names[] = {"DT_INVALID",
                                         "DT_FLOAT",
                                         "DT_DOUBLE",
                                         "DT_INT32",
                                         "DT_UINT8",
                                         "DT_INT16",
                                         "DT_INT8",
                                         "DT_STRING",
                                         "DT_COMPLEX64",
                                         "DT_INT64",
                                         "DT_BOOL",
                                         "DT_QINT8",
                                         "DT_QUINT8",
                                         "DT_QINT32",
                                         "DT_BFLOAT16",
                                         "DT_QINT16",
                                         "DT_QUINT16",
                                         "DT_UINT16",
                                         "DT_COMPLEX128",
                                         "DT_HALF",
                                         "DT_RESOURCE",
                                         "DT_VARIANT",
                                         "DT_UINT32",
                                         "DT_UINT64",
                                         "DT_FLOAT8_E5M2",
                                         "DT_FLOAT8_E4M3FN",
                                         "DT_FLOAT8_E4M3FNUZ",
                                         "DT_FLOAT8_E4M3B11FNUZ",
                                         "DT_FLOAT8_E5M2FNUZ",
                                         "DT_INT4",
                                         "DT_UINT4",
                                         "DT_INT2",
                                         "DT_UINT2",
                                         NULL};
static const ProtoName reference_names[] = {
    {"DT_FLOAT_REF", 101},   {"DT_DOUBLE_REF", 102},     {"DT_INT32_REF", 103},  {"DT_UINT8_REF", 104},
    {"DT_INT16_REF", 105},   {"DT_INT8_REF", 106},       {"DT_STRING_REF", 107}, {"DT_COMPLEX64_REF", 108},
    {"DT_INT64_REF", 109},   {"DT_BOOL_REF", 110},       {"DT_QINT8_REF", 111},  {"DT_QUINT8_REF", 112},
    {"DT_QINT32_REF", 113},  {"DT_BFLOAT16_REF", 114},   {"DT_QINT16_REF", 115}, {"DT_QUINT16_REF", 116},
    {"DT_UINT16_REF", 117},  {"DT_COMPLEX128_REF", 118}, {"DT_HALF_REF", 119},   {"DT_RESOURCE_REF", 120},
    {"DT_VARIANT_REF", 121}, {"DT_UINT32_REF", 122},     {"DT_UINT64_REF", 123}, {0}};
static const ProtoName full_type_names[] = {{"TFT_UNSET", 0},
                                            {"TFT_VAR", 1},
                                            {"TFT_ANY", 2},
                                            {"TFT_PRODUCT", 3},
                                            {"TFT_NAMED", 4},
                                            {"TFT_FOR_EACH", 20},
                                            {"TFT_CALLABLE", 100},
                                            {"TFT_BOOL", 200},
                                            {"TFT_UINT8", 201},
                                            {"TFT_UINT16", 202},
                                            {"TFT_UINT32", 203},
                                            {"TFT_UINT64", 204},
                                            {"TFT_INT8", 205},
                                            {"TFT_INT16", 206},
                                            {"TFT_INT32", 207},
                                            {"TFT_INT64", 208},
                                            {"TFT_HALF", 209},
                                            {"TFT_FLOAT", 210},
                                            {"TFT_DOUBLE", 211},
                                            {"TFT_COMPLEX64", 212},
                                            {"TFT_COMPLEX128", 213},
                                            {"TFT_STRING", 214},
                                            {"TFT_BFLOAT16", 215},
                                            {"TFT_TENSOR", 1000},
                                            {"TFT_ARRAY", 1001},
                                            {"TFT_OPTIONAL", 1002},
                                            {"TFT_LITERAL", 1003},
                                            {"TFT_ENCODED", 1004},
                                            {"TFT_SHAPE_TENSOR", 1005},
                                            {"TFT_DATASET", 10102},
                                            {"TFT_RAGGED", 10103},
                                            {"TFT_ITERATOR", 10104},
                                            {"TFT_MUTEX_LOCK", 10202},
                                            {"TFT_LEGACY_VARIANT", 10203},
                                            {0}};

#define PROTO_BOOL PROTO_INT, .enum_names = bool_names, .far_names = other_bool_names
#define PROTO_DATA_TYPE PROTO_INT, .enum_names = type_names, .far_names = reference_names
// In text, the fields that have no row are passed over.
#define PARTIAL_SCHEMA(name, Message, fields) \
    { name, sizeof(Message), fields, COUNT_OF(fields), true }

static const ProtoSchema full_type_schema;

// ---- Graphs ----

static const ProtoField dim_fields[] = {
    PROTO_FIELD(TensorflowDim, size, 1, SINGLE, INT),
    PROTO_FIELD(TensorflowDim, name, 2, SINGLE, TEXT),
};
const ProtoSchema tensorflow_dim_schema = PROTO_SCHEMA("Dim", TensorflowDim, dim_fields);

static const ProtoField shape_fields[] = {
    PROTO_FIELD(TensorflowShape, dim, 2, REPEATED, MESSAGE, &tensorflow_dim_schema),
    PROTO_FIELD(TensorflowShape, unknown_rank, 3, SINGLE, BOOL),
};
const ProtoSchema tensorflow_shape_schema = PROTO_SCHEMA("TensorShapeProto", TensorflowShape, shape_fields);

static const ProtoField variant_fields[] = {
    PROTO_FIELD(TensorflowVariant, type_name, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowVariant, metadata, 2, SINGLE, BYTES),
    PROTO_FIELD(TensorflowVariant, tensors, 3, REPEATED, MESSAGE, &tensorflow_tensor_schema),
};
static const ProtoSchema variant_schema =
    PROTO_SCHEMA("VariantTensorDataProto", TensorflowVariant, variant_fields);

static const ProtoField tensor_fields[] = {
    PROTO_FIELD(TensorflowTensor, dtype, 1, SINGLE, DATA_TYPE),
    PROTO_FIELD(TensorflowTensor, tensor_shape, 2, SINGLE, MESSAGE, &tensorflow_shape_schema),
    PROTO_FIELD(TensorflowTensor, version_number, 3, SINGLE, INT),
    PROTO_FIELD(TensorflowTensor, tensor_content, 4, SINGLE, BYTES),
    PROTO_FIELD(TensorflowTensor, float_val, 5, PACKED, FLOAT),
    PROTO_FIELD(TensorflowTensor, double_val, 6, PACKED, DOUBLE),
    PROTO_FIELD(TensorflowTensor, int_val, 7, PACKED, INT),
    PROTO_FIELD(TensorflowTensor, string_val, 8, REPEATED, BYTES),
    PROTO_FIELD(TensorflowTensor, scomplex_val, 9, PACKED, FLOAT),
    PROTO_FIELD(TensorflowTensor, int64_val, 10, PACKED, INT),
    PROTO_FIELD(TensorflowTensor, bool_val, 11, PACKED, BOOL),
    PROTO_FIELD(TensorflowTensor, dcomplex_val, 12, PACKED, DOUBLE),
    PROTO_FIELD(TensorflowTensor, half_val, 13, PACKED, INT),
    PROTO_FIELD(TensorflowTensor, variant_val, 15, REPEATED, MESSAGE, &variant_schema),
    PROTO_FIELD(TensorflowTensor, uint32_val, 16, PACKED, INT, .is_unsigned = true),
    PROTO_FIELD(TensorflowTensor, uint64_val, 17, PACKED, INT, .is_unsigned = true),
    PROTO_FIELD(TensorflowTensor, float8_val, 18, SINGLE, BYTES),
};
const ProtoSchema tensorflow_tensor_schema = PROTO_SCHEMA("TensorProto", TensorflowTensor, tensor_fields);

static const ProtoField callee_fields[] = {
    PROTO_FIELD(TensorflowCallee, name, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowCallee, attr, 2, REPEATED, MESSAGE, &tensorflow_attribute_entry_schema),
};
const ProtoSchema tensorflow_callee_schema = PROTO_SCHEMA("NameAttrList", TensorflowCallee, callee_fields);

static const ProtoField list_fields[] = {
    PROTO_FIELD(TensorflowList, s, 2, REPEATED, BYTES),
    PROTO_FIELD(TensorflowList, i, 3, REPEATED, INT),
    PROTO_FIELD(TensorflowList, f, 4, REPEATED, FLOAT),
    PROTO_FIELD(TensorflowList, b, 5, REPEATED, BOOL),
    PROTO_FIELD(TensorflowList, type, 6, REPEATED, DATA_TYPE),
    PROTO_FIELD(TensorflowList, shape, 7, REPEATED, MESSAGE, &tensorflow_shape_schema),
    PROTO_FIELD(TensorflowList, tensor, 8, REPEATED, MESSAGE, &tensorflow_tensor_schema),
    PROTO_FIELD(TensorflowList, func, 9, REPEATED, MESSAGE, &tensorflow_callee_schema),
};
const ProtoSchema tensorflow_list_schema = PROTO_SCHEMA("ListValue", TensorflowList, list_fields);

static const ProtoField attribute_fields[] = {
    PROTO_FIELD(TensorflowAttribute, list, 1, SINGLE, MESSAGE, &tensorflow_list_schema),
    PROTO_FIELD(TensorflowAttribute, s, 2, SINGLE, BYTES),
    PROTO_FIELD(TensorflowAttribute, i, 3, SINGLE, INT),
    PROTO_FIELD(TensorflowAttribute, f, 4, SINGLE, FLOAT),
    PROTO_FIELD(TensorflowAttribute, b, 5, SINGLE, BOOL),
    PROTO_FIELD(TensorflowAttribute, type, 6, SINGLE, DATA_TYPE),
    PROTO_FIELD(TensorflowAttribute, shape, 7, SINGLE, MESSAGE, &tensorflow_shape_schema),
    PROTO_FIELD(TensorflowAttribute, tensor, 8, SINGLE, MESSAGE, &tensorflow_tensor_schema),
    PROTO_FIELD(TensorflowAttribute, placeholder, 9, SINGLE, TEXT),
    PROTO_FIELD(TensorflowAttribute, func, 10, SINGLE, MESSAGE, &tensorflow_callee_schema),
};
const ProtoSchema tensorflow_attribute_schema =
    PROTO_SCHEMA("AttrValue", TensorflowAttribute, attribute_fields);

static const ProtoField attribute_entry_fields[] = {
    PROTO_FIELD(TensorflowAttributeEntry, key, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowAttributeEntry, value, 2, SINGLE, MESSAGE, &tensorflow_attribute_schema),
};
const ProtoSchema tensorflow_attribute_entry_schema =
    PROTO_SCHEMA("AttrEntry", TensorflowAttributeEntry, attribute_entry_fields);

static const ProtoField full_type_fields[] = {
    PROTO_FIELD(TensorflowFullType, type_id, 1, SINGLE, INT, .far_names = full_type_names),
    PROTO_FIELD(TensorflowFullType, args, 2, REPEATED, MESSAGE, &full_type_schema),
    PROTO_FIELD(TensorflowFullType, s, 3, SINGLE, BYTES),
    PROTO_FIELD(TensorflowFullType, i, 4, SINGLE, INT),
};
static const ProtoSchema full_type_schema = PROTO_SCHEMA("FullTypeDef", TensorflowFullType, full_type_fields);

static const ProtoField origin_fields[] = {
    PROTO_FIELD(TensorflowOrigin, original_node_names, 1, REPEATED, TEXT),
    PROTO_FIELD(TensorflowOrigin, original_func_names, 2, REPEATED, TEXT),
};
static const ProtoSchema origin_schema =
    PROTO_SCHEMA("ExperimentalDebugInfo", TensorflowOrigin, origin_fields);

static const ProtoField node_fields[] = {
    PROTO_FIELD(TensorflowNode, name, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowNode, op, 2, SINGLE, TEXT),
    PROTO_FIELD(TensorflowNode, input, 3, REPEATED, TEXT),
    PROTO_FIELD(TensorflowNode, device, 4, SINGLE, TEXT),
    PROTO_FIELD(TensorflowNode, attr, 5, REPEATED, MESSAGE, &tensorflow_attribute_entry_schema),
    PROTO_FIELD(TensorflowNode, experimental_debug_info, 6, SINGLE, MESSAGE, &origin_schema),
    PROTO_FIELD(TensorflowNode, experimental_type, 7, SINGLE, MESSAGE, &full_type_schema),
};
const ProtoSchema tensorflow_node_schema = PROTO_SCHEMA("NodeDef", TensorflowNode, node_fields);

static const ProtoField handle_fields[] = {
    PROTO_FIELD(TensorflowHandle, dtype, 1, SINGLE, DATA_TYPE),
    PROTO_FIELD(TensorflowHandle, shape, 2, SINGLE, MESSAGE, &tensorflow_shape_schema),
};
static const ProtoSchema handle_schema = PROTO_SCHEMA("DtypeAndShape", TensorflowHandle, handle_fields);

static const ProtoField argument_fields[] = {
    PROTO_FIELD(TensorflowArgument, name, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowArgument, description, 2, SINGLE, TEXT),
    PROTO_FIELD(TensorflowArgument, type, 3, SINGLE, DATA_TYPE),
    PROTO_FIELD(TensorflowArgument, type_attr, 4, SINGLE, TEXT),
    PROTO_FIELD(TensorflowArgument, number_attr, 5, SINGLE, TEXT),
    PROTO_FIELD(TensorflowArgument, type_list_attr, 6, SINGLE, TEXT),
    PROTO_FIELD(TensorflowArgument, handle_data, 7, REPEATED, MESSAGE, &handle_schema),
    PROTO_FIELD(TensorflowArgument, is_ref, 16, SINGLE, BOOL),
    PROTO_FIELD(TensorflowArgument, experimental_full_type, 17, SINGLE, MESSAGE, &full_type_schema),
};
static const ProtoSchema argument_schema = PROTO_SCHEMA("ArgDef", TensorflowArgument, argument_fields);

static const ProtoField parameter_fields[] = {
    PROTO_FIELD(TensorflowParameter, name, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowParameter, type, 2, SINGLE, TEXT),
    PROTO_FIELD(TensorflowParameter, default_value, 3, SINGLE, MESSAGE, &tensorflow_attribute_schema),
    PROTO_FIELD(TensorflowParameter, description, 4, SINGLE, TEXT),
    PROTO_FIELD(TensorflowParameter, has_minimum, 5, SINGLE, BOOL),
    PROTO_FIELD(TensorflowParameter, minimum, 6, SINGLE, INT),
    PROTO_FIELD(TensorflowParameter, allowed_values, 7, SINGLE, MESSAGE, &tensorflow_attribute_schema),
};
static const ProtoSchema parameter_schema = PROTO_SCHEMA("AttrDef", TensorflowParameter, parameter_fields);

static const ProtoField op_fields[] = {
    PROTO_FIELD(TensorflowOp, name, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowOp, input_arg, 2, REPEATED, MESSAGE, &argument_schema),
    PROTO_FIELD(TensorflowOp, output_arg, 3, REPEATED, MESSAGE, &argument_schema),
    PROTO_FIELD(TensorflowOp, attr, 4, REPEATED, MESSAGE, &parameter_schema),
    PROTO_FIELD(TensorflowOp, summary, 5, SINGLE, TEXT),
    PROTO_FIELD(TensorflowOp, description, 6, SINGLE, TEXT),
    PROTO_FIELD(TensorflowOp, is_stateful, 17, SINGLE, BOOL),
    PROTO_FIELD(TensorflowOp, control_output, 20, REPEATED, TEXT),
    PROTO_FIELD(TensorflowOp, is_distributed_communication, 21, SINGLE, BOOL),
};
static const ProtoSchema op_schema = PARTIAL_SCHEMA("OpDef", TensorflowOp, op_fields);

static const ProtoField name_entry_fields[] = {
    PROTO_FIELD(TensorflowNameEntry, key, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowNameEntry, value, 2, SINGLE, TEXT),
};
static const ProtoSchema name_entry_schema =
    PROTO_SCHEMA("NameEntry", TensorflowNameEntry, name_entry_fields);

static const ProtoField number_entry_fields[] = {
    PROTO_FIELD(TensorflowNumberEntry, key, 1, SINGLE, INT),
    PROTO_FIELD(TensorflowNumberEntry, value, 2, SINGLE, INT),
};
static const ProtoSchema number_entry_schema =
    PROTO_SCHEMA("NumberEntry", TensorflowNumberEntry, number_entry_fields);

static const ProtoField argument_attributes_fields[] = {
    PROTO_FIELD(TensorflowArgumentAttributes, attr, 1, REPEATED, MESSAGE, &tensorflow_attribute_entry_schema),
};
static const ProtoSchema argument_attributes_schema =
    PROTO_SCHEMA("ArgAttrs", TensorflowArgumentAttributes, argument_attributes_fields);

static const ProtoField argument_entry_fields[] = {
    PROTO_FIELD(TensorflowArgumentEntry, key, 1, SINGLE, INT),
    PROTO_FIELD(TensorflowArgumentEntry, value, 2, SINGLE, MESSAGE, &argument_attributes_schema),
};
static const ProtoSchema argument_entry_schema =
    PROTO_SCHEMA("ArgAttrEntry", TensorflowArgumentEntry, argument_entry_fields);

static const ProtoField function_fields[] = {
    PROTO_FIELD(TensorflowFunction, signature, 1, SINGLE, MESSAGE, &op_schema),
    PROTO_FIELD(TensorflowFunction, node_def, 3, REPEATED, MESSAGE, &tensorflow_node_schema),
    PROTO_FIELD(TensorflowFunction, ret, 4, REPEATED, MESSAGE, &name_entry_schema),
    PROTO_FIELD(TensorflowFunction, attr, 5, REPEATED, MESSAGE, &tensorflow_attribute_entry_schema),
    PROTO_FIELD(TensorflowFunction, control_ret, 6, REPEATED, MESSAGE, &name_entry_schema),
    PROTO_FIELD(TensorflowFunction, arg_attr, 7, REPEATED, MESSAGE, &argument_entry_schema),
    PROTO_FIELD(TensorflowFunction, resource_arg_unique_id, 8, REPEATED, MESSAGE, &number_entry_schema),
};
const ProtoSchema tensorflow_function_schema =
    PROTO_SCHEMA("FunctionDef", TensorflowFunction, function_fields);

static const ProtoField gradient_fields[] = {
    PROTO_FIELD(TensorflowGradient, function_name, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowGradient, gradient_func, 2, SINGLE, TEXT),
};
static const ProtoSchema gradient_schema = PROTO_SCHEMA("GradientDef", TensorflowGradient, gradient_fields);

static const ProtoField registration_fields[] = {
    PROTO_FIELD(TensorflowRegistration, gradient_func, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowRegistration, registered_op_type, 2, SINGLE, TEXT),
};
static const ProtoSchema registration_schema =
    PROTO_SCHEMA("RegisteredGradient", TensorflowRegistration, registration_fields);

static const ProtoField library_fields[] = {
    PROTO_FIELD(TensorflowLibrary, function, 1, REPEATED, MESSAGE, &tensorflow_function_schema),
    PROTO_FIELD(TensorflowLibrary, gradient, 2, REPEATED, MESSAGE, &gradient_schema),
    PROTO_FIELD(TensorflowLibrary, registered_gradients, 3, REPEATED, MESSAGE, &registration_schema),
};
const ProtoSchema tensorflow_library_schema =
    PROTO_SCHEMA("FunctionDefLibrary", TensorflowLibrary, library_fields);

static const ProtoField versions_fields[] = {
    PROTO_FIELD(TensorflowVersions, producer, 1, SINGLE, INT),
    PROTO_FIELD(TensorflowVersions, min_consumer, 2, SINGLE, INT),
    PROTO_FIELD(TensorflowVersions, bad_consumers, 3, REPEATED, INT),
};
static const ProtoSchema versions_schema = PROTO_SCHEMA("VersionDef", TensorflowVersions, versions_fields);

static const ProtoField debug_info_fields[] = {
    PROTO_FIELD(TensorflowDebugInfo, files, 1, REPEATED, BYTES),
};
static const ProtoSchema debug_info_schema =
    PARTIAL_SCHEMA("GraphDebugInfo", TensorflowDebugInfo, debug_info_fields);

static const ProtoField graph_fields[] = {
    PROTO_FIELD(TensorflowGraph, node, 1, REPEATED, MESSAGE, &tensorflow_node_schema),
    PROTO_FIELD(TensorflowGraph, library, 2, SINGLE, MESSAGE, &tensorflow_library_schema),
    PROTO_FIELD(TensorflowGraph, version, 3, SINGLE, INT),
    PROTO_FIELD(TensorflowGraph, versions, 4, SINGLE, MESSAGE, &versions_schema),
    PROTO_FIELD(TensorflowGraph, debug_info, 5, SINGLE, MESSAGE, &debug_info_schema),
};
const ProtoSchema tensorflow_graph_schema = PROTO_SCHEMA("GraphDef", TensorflowGraph, graph_fields);

// ---- SavedModels ----

static const ProtoField op_list_fields[] = {
    PROTO_FIELD(TensorflowOpList, op, 1, REPEATED, MESSAGE, &op_schema),
};
static const ProtoSchema op_list_schema = PROTO_SCHEMA("OpList", TensorflowOpList, op_list_fields);

static const ProtoField meta_info_fields[] = {
    PROTO_FIELD(TensorflowMetaInfo, stripped_op_list, 2, SINGLE, MESSAGE, &op_list_schema),
    PROTO_FIELD(TensorflowMetaInfo, tags, 4, REPEATED, TEXT),
};
static const ProtoSchema meta_info_schema =
    PARTIAL_SCHEMA("MetaInfoDef", TensorflowMetaInfo, meta_info_fields);

static const ProtoField saver_fields[] = {
    PROTO_FIELD(TensorflowSaver, restore_op_name, 3, SINGLE, TEXT),
};
static const ProtoSchema saver_schema = PARTIAL_SCHEMA("SaverDef", TensorflowSaver, saver_fields);

static const ProtoField node_list_fields[] = {
    PROTO_FIELD(TensorflowNodeList, value, 1, REPEATED, TEXT),
};
static const ProtoSchema node_list_schema = PROTO_SCHEMA("NodeList", TensorflowNodeList, node_list_fields);

static const ProtoField collection_fields[] = {
    PROTO_FIELD(TensorflowCollection, node_list, 1, SINGLE, MESSAGE, &node_list_schema),
};
static const ProtoSchema collection_schema =
    PARTIAL_SCHEMA("CollectionDef", TensorflowCollection, collection_fields);

static const ProtoField collection_entry_fields[] = {
    PROTO_FIELD(TensorflowCollectionEntry, key, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowCollectionEntry, value, 2, SINGLE, MESSAGE, &collection_schema),
};
static const ProtoSchema collection_entry_schema =
    PROTO_SCHEMA("CollectionDefEntry", TensorflowCollectionEntry, collection_entry_fields);

static const ProtoField end_fields[] = {
    PROTO_FIELD(TensorflowEnd, name, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowEnd, dtype, 2, SINGLE, DATA_TYPE),
    PROTO_FIELD(TensorflowEnd, tensor_shape, 3, SINGLE, MESSAGE, &tensorflow_shape_schema),
};
static const ProtoSchema end_schema = PARTIAL_SCHEMA("TensorInfo", TensorflowEnd, end_fields);

static const ProtoField end_entry_fields[] = {
    PROTO_FIELD(TensorflowEndEntry, key, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowEndEntry, value, 2, SINGLE, MESSAGE, &end_schema),
};
static const ProtoSchema end_entry_schema =
    PROTO_SCHEMA("TensorInfoEntry", TensorflowEndEntry, end_entry_fields);

static const ProtoField signature_fields[] = {
    PROTO_FIELD(TensorflowSignature, inputs, 1, REPEATED, MESSAGE, &end_entry_schema),
    PROTO_FIELD(TensorflowSignature, outputs, 2, REPEATED, MESSAGE, &end_entry_schema),
};
static const ProtoSchema signature_schema =
    PARTIAL_SCHEMA("SignatureDef", TensorflowSignature, signature_fields);

static const ProtoField signature_entry_fields[] = {
    PROTO_FIELD(TensorflowSignatureEntry, key, 1, SINGLE, TEXT),
    PROTO_FIELD(TensorflowSignatureEntry, value, 2, SINGLE, MESSAGE, &signature_schema),
};
static const ProtoSchema signature_entry_schema =
    PROTO_SCHEMA("SignatureDefEntry", TensorflowSignatureEntry, signature_entry_fields);

static const ProtoField meta_graph_fields[] = {
    PROTO_FIELD(TensorflowMetaGraph, meta_info_def, 1, SINGLE, MESSAGE, &meta_info_schema),
    PROTO_FIELD(TensorflowMetaGraph, graph_def, 2, SINGLE, MESSAGE, &tensorflow_graph_schema),
    PROTO_FIELD(TensorflowMetaGraph, saver_def, 3, SINGLE, MESSAGE, &saver_schema),
    PROTO_FIELD(TensorflowMetaGraph, collection_def, 4, REPEATED, MESSAGE, &collection_entry_schema),
    PROTO_FIELD(TensorflowMetaGraph, signature_def, 5, REPEATED, MESSAGE, &signature_entry_schema),
};
const ProtoSchema tensorflow_meta_graph_schema =
    PARTIAL_SCHEMA("MetaGraphDef", TensorflowMetaGraph, meta_graph_fields);

static const ProtoField saved_model_fields[] = {
    PROTO_FIELD(TensorflowSavedModel, saved_model_schema_version, 1, SINGLE, INT),
    PROTO_FIELD(TensorflowSavedModel, meta_graphs, 2, REPEATED, MESSAGE, &tensorflow_meta_graph_schema),
};
const ProtoSchema tensorflow_saved_model_schema =
    PROTO_SCHEMA("SavedModel", TensorflowSavedModel, saved_model_fields);

// ---- Checkpoints ----

static const ProtoField bundle_header_fields[] = {
    PROTO_FIELD(TensorflowBundleHeader, num_shards, 1, SINGLE, INT),
    PROTO_FIELD(TensorflowBundleHeader, endianness, 2, SINGLE, INT),
};
const ProtoSchema tensorflow_bundle_header_schema =
    PROTO_SCHEMA("BundleHeaderProto", TensorflowBundleHeader, bundle_header_fields);

static const ProtoField extent_fields[] = {
    PROTO_FIELD(TensorflowExtent, start, 1, SINGLE, INT),
    PROTO_FIELD(TensorflowExtent, length, 2, SINGLE, INT),
};
static const ProtoSchema extent_schema = PROTO_SCHEMA("Extent", TensorflowExtent, extent_fields);

static const ProtoField slice_fields[] = {
    PROTO_FIELD(TensorflowSlice, extent, 1, REPEATED, MESSAGE, &extent_schema),
};
static const ProtoSchema slice_schema = PROTO_SCHEMA("TensorSliceProto", TensorflowSlice, slice_fields);

static const ProtoField bundle_entry_fields[] = {
    PROTO_FIELD(TensorflowBundleEntry, dtype, 1, SINGLE, DATA_TYPE),
    PROTO_FIELD(TensorflowBundleEntry, shape, 2, SINGLE, MESSAGE, &tensorflow_shape_schema),
    PROTO_FIELD(TensorflowBundleEntry, shard_id, 3, SINGLE, INT),
    PROTO_FIELD(TensorflowBundleEntry, offset, 4, SINGLE, INT),
    PROTO_FIELD(TensorflowBundleEntry, size, 5, SINGLE, INT),
    PROTO_FIELD(TensorflowBundleEntry, crc32c, 6, SINGLE, FLOAT),
    PROTO_FIELD(TensorflowBundleEntry, slices, 7, REPEATED, MESSAGE, &slice_schema),
};
const ProtoSchema tensorflow_bundle_entry_schema =
    PROTO_SCHEMA("BundleEntryProto", TensorflowBundleEntry, bundle_entry_fields);

const TensorflowAttribute *tensorflow_find_attribute(const TensorflowNode *node, const char *name) {
    for (int i = node->attr.count - 1; i >= 0; i--) {
        if (text_equal(node->attr.items[i]->key, name))
            return node->attr.items[i]->value;
    }
    return NULL;
}

// By the numbers of DataType.
static const DType dtypes[] = {[1] = RABBET_FLOAT32,
                               [2] = RABBET_FLOAT64,
                               [3] = RABBET_INT32,
                               [4] = RABBET_UINT8,
                               [5] = RABBET_INT16,
                               [6] = RABBET_INT8,
                               [7] = RABBET_STRING,
                               [8] = RABBET_COMPLEX64,
                               [9] = RABBET_INT64,
                               [10] = RABBET_BOOL,
                               [11] = RABBET_INT8,
                               [12] = RABBET_UINT8,
                               [13] = RABBET_INT32,
                               [14] = RABBET_BFLOAT16,
                               [15] = RABBET_INT16,
                               [16] = RABBET_UINT16,
                               [17] = RABBET_UINT16,
                               [18] = RABBET_COMPLEX128,
                               [19] = RABBET_FLOAT16,
                               [21] = RABBET_LIST,
                               [22] = RABBET_UINT32,
                               [23] = RABBET_UINT64,
                               [24] = RABBET_FLOAT8_E5M2,
                               [25] = RABBET_FLOAT8_E4M3FN,
                               [26] = RABBET_FLOAT8_E4M3FNUZ,
                               [28] = RABBET_FLOAT8_E5M2FNUZ};

DType tensorflow_dtype(int64_t data_type) {
    int64_t plain = data_type > TENSORFLOW_REFERENCE ? data_type - TENSORFLOW_REFERENCE : data_type;
    return plain >= 0 && plain < COUNT_OF(dtypes) ? dtypes[plain] : RABBET_UNDEFINED;
}

int64_t tensorflow_data_type(DType dtype) {
    for (int data_type = 0; data_type < COUNT_OF(dtypes); data_type++) {
        if (dtypes[data_type] == dtype && type_names[data_type][strlen("DT_")] != 'Q')
            return data_type;
    }
    return 0;
}
