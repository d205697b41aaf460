#include "formats/tflite/schema.h"

#include "formats/tflite/operators.h"

#define ONLY_TFLITE .variants = VARIANT_TFLITE
#define ONLY_CIRCLE .variants = VARIANT_CIRCLE
#define UNION_OF(schemas) .schema = (schemas), .tag_count = COUNT_OF(schemas)

// ---- Quantization ----

static const FlatField custom_details_fields[] = {RECORD_FIELD(0, custom, BULK, UINT8)};

static const FlatField blockwise_fields[] = {
    FLAT_FIELD(TfliteBlockwise, scales, 0, SINGLE, INT32),
    FLAT_FIELD(TfliteBlockwise, zero_points, 1, SINGLE, INT32),
    FLAT_FIELD(TfliteBlockwise, block_size, 2, SINGLE, INT32),
    FLAT_FIELD(TfliteBlockwise, block_shape, 3, REPEATED, INT32, ONLY_TFLITE),
};

static const FlatSchema tflite_details[] = {
    [1] = {"CustomQuantization", FLAT_MEMBER_OFFSET(1), custom_details_fields, 1},
    [TFLITE_DETAILS_BLOCKWISE] = FLAT_SCHEMA("BlockwiseQuantization", TfliteBlockwise, blockwise_fields),
    [3] = FLAT_SCHEMA("MultiAxisQuantization", TfliteBlockwise, blockwise_fields),
};

static const FlatSchema circle_details[] = {
    [1] = {"CustomQuantization", FLAT_MEMBER_OFFSET(1), custom_details_fields, 1},
    [2] = RECORD_SCHEMA("MXQuantization", 1, RECORD_FIELD(0, axis, SINGLE, INT32)),
    [CIRCLE_DETAILS_BLOCKWISE] = FLAT_SCHEMA("BlockwiseQuantization", TfliteBlockwise, blockwise_fields),
};

static const FlatField quantization_fields[] = {
    FLAT_FIELD(TfliteQuantization, min, 0, REPEATED, FLOAT),
    FLAT_FIELD(TfliteQuantization, max, 1, REPEATED, FLOAT),
    FLAT_FIELD(TfliteQuantization, scale, 2, REPEATED, FLOAT),
    FLAT_FIELD(TfliteQuantization, zero_point, 3, REPEATED, INT64),
    FLAT_FIELD(TfliteQuantization, details, 4, SINGLE, UNION, UNION_OF(tflite_details), ONLY_TFLITE),
    FLAT_FIELD(TfliteQuantization, details, 4, SINGLE, UNION, UNION_OF(circle_details), ONLY_CIRCLE),
    FLAT_FIELD(TfliteQuantization, quantized_dimension, 6, SINGLE, INT32),
};
const FlatSchema tflite_quantization_schema =
    FLAT_SCHEMA("QuantizationParameters", TfliteQuantization, quantization_fields);

int tflite_blockwise_tag(TfliteVariant variant) {
    return variant == VARIANT_CIRCLE ? CIRCLE_DETAILS_BLOCKWISE : TFLITE_DETAILS_BLOCKWISE;
}

const FlatSchema *tflite_blockwise_schema(TfliteVariant variant) {
    return (variant == VARIANT_CIRCLE ? circle_details : tflite_details) + tflite_blockwise_tag(variant);
}

const TfliteBlockwise *tflite_blockwise(const TfliteTensor *tensor) {
    const FlatRecord *details = tensor->quantization ? tensor->quantization->details.table : NULL;
    bool is_blockwise = details && (details->schema == tflite_blockwise_schema(VARIANT_TFLITE) ||
                                    details->schema == tflite_blockwise_schema(VARIANT_CIRCLE));
    return is_blockwise ? (const TfliteBlockwise *)details : NULL;
}

// ---- Tensors ----

static const FlatField indices_fields[] = {
    FLAT_FIELD(TfliteIndices, values, 0, REPEATED, INT32),
    FLAT_FIELD(TfliteIndices, values, 0, REPEATED, UINT16),
    FLAT_FIELD(TfliteIndices, values, 0, REPEATED, UINT8),
};

static const FlatSchema indices_schemas[] = {
    [1] = {"Int32Vector", sizeof(TfliteIndices), &indices_fields[0], 1},
    [2] = {"Uint16Vector", sizeof(TfliteIndices), &indices_fields[1], 1},
    [3] = {"Uint8Vector", sizeof(TfliteIndices), &indices_fields[2], 1},
};

static const FlatField dimension_fields[] = {
    FLAT_FIELD(TfliteDimension, format, 0, SINGLE, INT8),
    FLAT_FIELD(TfliteDimension, dense_size, 1, SINGLE, INT32),
    FLAT_FIELD(TfliteDimension, array_segments, 2, SINGLE, UNION, UNION_OF(indices_schemas)),
    FLAT_FIELD(TfliteDimension, array_indices, 4, SINGLE, UNION, UNION_OF(indices_schemas)),
};
static const FlatSchema dimension_schema =
    FLAT_SCHEMA("DimensionMetadata", TfliteDimension, dimension_fields);

static const FlatField sparsity_fields[] = {
    FLAT_FIELD(TfliteSparsity, traversal_order, 0, REPEATED, INT32),
    FLAT_FIELD(TfliteSparsity, block_map, 1, REPEATED, INT32),
    FLAT_FIELD(TfliteSparsity, dim_metadata, 2, REPEATED, TABLE, .schema = &dimension_schema),
};
static const FlatSchema sparsity_schema = FLAT_SCHEMA("SparsityParameters", TfliteSparsity, sparsity_fields);

static const FlatField item_type_fields[] = {
    FLAT_FIELD(TfliteItemType, shape, 0, REPEATED, INT32),
    FLAT_FIELD(TfliteItemType, type, 1, SINGLE, INT8),
    FLAT_FIELD(TfliteItemType, has_rank, 2, SINGLE, BOOL),
};
const FlatSchema tflite_item_type_schema = FLAT_SCHEMA("VariantSubType", TfliteItemType, item_type_fields);

static const FlatField tensor_fields[] = {
    FLAT_FIELD(TfliteTensor, shape, 0, REPEATED, INT32),
    FLAT_FIELD(TfliteTensor, type, 1, SINGLE, INT8),
    FLAT_FIELD(TfliteTensor, buffer, 2, SINGLE, UINT32),
    FLAT_FIELD(TfliteTensor, name, 3, SINGLE, TEXT),
    FLAT_FIELD(TfliteTensor, quantization, 4, SINGLE, TABLE, .schema = &tflite_quantization_schema),
    FLAT_FIELD(TfliteTensor, is_variable, 5, SINGLE, BOOL),
    FLAT_FIELD(TfliteTensor, sparsity, 6, SINGLE, TABLE, .schema = &sparsity_schema),
    FLAT_FIELD(TfliteTensor, shape_signature, 7, REPEATED, INT32),
    FLAT_FIELD(TfliteTensor, has_rank, 8, SINGLE, BOOL),
    FLAT_FIELD(TfliteTensor, variant_tensors, 9, REPEATED, TABLE, .schema = &tflite_item_type_schema),
    FLAT_FIELD(TfliteTensor, external_buffer, 10, SINGLE, UINT32, ONLY_TFLITE),
    FLAT_FIELD(TfliteTensor, compression_type, 10, SINGLE, INT8, ONLY_CIRCLE),
};
const FlatSchema tflite_tensor_schema = FLAT_SCHEMA("Tensor", TfliteTensor, tensor_fields);

static const struct {
    int type;
    DType dtype;
    int variants; // 0 for both
} types[] = {
    {0, RABBET_FLOAT32},
    {1, RABBET_FLOAT16},
    {2, RABBET_INT32},
    {3, RABBET_UINT8},
    {4, RABBET_INT64},
    {5, RABBET_STRING},
    {6, RABBET_BOOL},
    {7, RABBET_INT16},
    {8, RABBET_COMPLEX64},
    {9, RABBET_INT8},
    {10, RABBET_FLOAT64},
    {11, RABBET_COMPLEX128},
    {12, RABBET_UINT64},
    {TFLITE_TYPE_RESOURCE, RABBET_UNDEFINED},
    {TFLITE_TYPE_VARIANT, RABBET_LIST},
    {15, RABBET_UINT32},
    {16, RABBET_UINT16},
    {17, RABBET_INT4},
    {18, RABBET_BFLOAT16},
    {19, RABBET_INT2, VARIANT_TFLITE},
    {20, RABBET_UINT4, VARIANT_TFLITE},
    {21, RABBET_FLOAT8_E4M3FN, VARIANT_TFLITE},
    {22, RABBET_FLOAT8_E5M2, VARIANT_TFLITE},
    {-1, RABBET_UINT4, VARIANT_CIRCLE},
};

DType tflite_dtype(int64_t type) {
    for (int i = 0; i < COUNT_OF(types); i++) {
        if (types[i].type == type)
            return types[i].dtype;
    }
    return RABBET_UNDEFINED;
}

int tflite_type_in(TfliteVariant variant, DType dtype) {
    for (int i = 0; i < COUNT_OF(types); i++) {
        if (types[i].dtype == dtype && (types[i].variants == 0 || types[i].variants == (int)variant))
            return types[i].type;
    }
    return TFLITE_NO_TYPE;
}

// ---- Operators and subgraphs ----

static const FlatField operator_code_fields[] = {
    FLAT_FIELD(TfliteOperatorCode, deprecated_builtin_code, 0, SINGLE, INT8),
    FLAT_FIELD(TfliteOperatorCode, custom_code, 1, SINGLE, TEXT),
    FLAT_FIELD(TfliteOperatorCode, version, 2, SINGLE, INT32, .fallback = 1),
    FLAT_FIELD(TfliteOperatorCode, builtin_code, 3, SINGLE, INT32),
};
const FlatSchema tflite_operator_code_schema =
    FLAT_SCHEMA("OperatorCode", TfliteOperatorCode, operator_code_fields);

// Old files have only the byte, and some writers fill in only the other. Circle's own codes are negative.
int64_t tflite_builtin_code(const TfliteOperatorCode *code) {
    if (code->deprecated_builtin_code < 0)
        return code->deprecated_builtin_code;
    return code->builtin_code < 0 ? code->builtin_code
                                  : MAX(code->deprecated_builtin_code, code->builtin_code);
}

static const FlatField operator_fields[] = {
    FLAT_FIELD(TfliteOperator, opcode_index, 0, SINGLE, UINT32),
    FLAT_FIELD(TfliteOperator, inputs, 1, REPEATED, INT32),
    FLAT_FIELD(TfliteOperator, outputs, 2, REPEATED, INT32),
    FLAT_FIELD(TfliteOperator, builtin_options, 3, SINGLE, UNION, UNION_OF(tflite_options)),
    FLAT_FIELD(TfliteOperator, custom_options, 5, REPEATED, UINT8),
    FLAT_FIELD(TfliteOperator, custom_options_format, 6, SINGLE, INT8),
    FLAT_FIELD(TfliteOperator, mutating_variable_inputs, 7, REPEATED, BOOL),
    FLAT_FIELD(TfliteOperator, intermediates, 8, REPEATED, INT32),
    FLAT_FIELD(TfliteOperator, large_custom_options_offset, 9, SINGLE, UINT64),
    FLAT_FIELD(TfliteOperator, large_custom_options_size, 10, SINGLE, UINT64),
    FLAT_FIELD(TfliteOperator, builtin_options_2, 11, SINGLE, UNION, UNION_OF(tflite_options_2)),
    FLAT_FIELD(TfliteOperator, debug_metadata_index, 13, SINGLE, INT32, .fallback = -1),
};
const FlatSchema tflite_operator_schema = FLAT_SCHEMA("Operator", TfliteOperator, operator_fields);

static const FlatField subgraph_fields[] = {
    FLAT_FIELD(TfliteSubgraph, tensors, 0, REPEATED, TABLE, .schema = &tflite_tensor_schema),
    FLAT_FIELD(TfliteSubgraph, inputs, 1, REPEATED, INT32),
    FLAT_FIELD(TfliteSubgraph, outputs, 2, REPEATED, INT32),
    FLAT_FIELD(TfliteSubgraph, operators, 3, REPEATED, TABLE, .schema = &tflite_operator_schema),
    FLAT_FIELD(TfliteSubgraph, name, 4, SINGLE, TEXT),
    FLAT_FIELD(TfliteSubgraph, debug_metadata_index, 5, SINGLE, INT32, .fallback = -1, ONLY_TFLITE),
    FLAT_FIELD(TfliteSubgraph, data_format, 5, SINGLE, INT8, ONLY_CIRCLE),
    FLAT_FIELD(TfliteSubgraph, debug_metadata_index, 6, SINGLE, INT32, .fallback = -1, ONLY_CIRCLE),
};
const FlatSchema tflite_subgraph_schema = FLAT_SCHEMA("SubGraph", TfliteSubgraph, subgraph_fields);

// ---- The model ----

static const FlatField buffer_fields[] = {
    FLAT_FIELD(TfliteBuffer, data, 0, BULK, UINT8),
    FLAT_FIELD(TfliteBuffer, offset, 1, SINGLE, UINT64),
    FLAT_FIELD(TfliteBuffer, size, 2, SINGLE, UINT64),
};
const FlatSchema tflite_buffer_schema = FLAT_SCHEMA("Buffer", TfliteBuffer, buffer_fields);

static const FlatField metadata_fields[] = {
    FLAT_FIELD(TfliteMetadata, name, 0, SINGLE, TEXT),
    FLAT_FIELD(TfliteMetadata, buffer, 1, SINGLE, UINT32),
};
const FlatSchema tflite_metadata_schema = FLAT_SCHEMA("Metadata", TfliteMetadata, metadata_fields);

static const FlatField tensor_map_fields[] = {
    FLAT_FIELD(TfliteTensorMap, name, 0, SINGLE, TEXT),
    FLAT_FIELD(TfliteTensorMap, tensor_index, 1, SINGLE, UINT32),
};
const FlatSchema tflite_tensor_map_schema = FLAT_SCHEMA("TensorMap", TfliteTensorMap, tensor_map_fields);

static const FlatField signature_fields[] = {
    FLAT_FIELD(TfliteSignature, inputs, 0, REPEATED, TABLE, .schema = &tflite_tensor_map_schema),
    FLAT_FIELD(TfliteSignature, outputs, 1, REPEATED, TABLE, .schema = &tflite_tensor_map_schema),
    FLAT_FIELD(TfliteSignature, signature_key, 2, SINGLE, TEXT),
    FLAT_FIELD(TfliteSignature, subgraph_index, 4, SINGLE, UINT32),
};
const FlatSchema tflite_signature_schema = FLAT_SCHEMA("SignatureDef", TfliteSignature, signature_fields);

static const FlatSchema external_group_schema =
    RECORD_SCHEMA("ExternalBufferGroup", 1, RECORD_FIELD(0, name, SINGLE, TEXT));

static const FlatSchema external_buffer_schema =
    RECORD_SCHEMA("ExternalBuffer", 5, RECORD_FIELD(0, id, SINGLE, UINT32),
                  RECORD_FIELD(1, group, SINGLE, UINT32), RECORD_FIELD(2, offset, SINGLE, UINT64),
                  RECORD_FIELD(3, length, SINGLE, UINT64), RECORD_FIELD(4, packing, SINGLE, TEXT));

static const FlatField model_fields[] = {
    FLAT_FIELD(TfliteModel, version, 0, SINGLE, UINT32),
    FLAT_FIELD(TfliteModel, operator_codes, 1, REPEATED, TABLE, .schema = &tflite_operator_code_schema),
    FLAT_FIELD(TfliteModel, subgraphs, 2, REPEATED, TABLE, .schema = &tflite_subgraph_schema),
    FLAT_FIELD(TfliteModel, description, 3, SINGLE, TEXT),
    FLAT_FIELD(TfliteModel, buffers, 4, REPEATED, TABLE, .schema = &tflite_buffer_schema),
    FLAT_FIELD(TfliteModel, metadata_buffer, 5, REPEATED, INT32),
    FLAT_FIELD(TfliteModel, metadata, 6, REPEATED, TABLE, .schema = &tflite_metadata_schema),
    FLAT_FIELD(TfliteModel, signature_defs, 7, REPEATED, TABLE, .schema = &tflite_signature_schema),
    FLAT_FIELD(TfliteModel, external_buffer_groups, 8, REPEATED, TABLE, .schema = &external_group_schema,
               ONLY_TFLITE),
    FLAT_FIELD(TfliteModel, external_buffers, 9, REPEATED, TABLE, .schema = &external_buffer_schema,
               ONLY_TFLITE),
};
const FlatSchema tflite_model_schema = FLAT_SCHEMA("Model", TfliteModel, model_fields);
