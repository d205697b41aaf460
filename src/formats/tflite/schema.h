// The tables of a TFLite or Circle file. Circle began as a copy of TFLite, so one schema describes both.
#pragma once

#include "graph/dtype.h"
#include "wire/flatbuffer.h"

typedef enum TfliteVariant { VARIANT_TFLITE = 1, VARIANT_CIRCLE = 2 } TfliteVariant;

#define TFLITE_IDENTIFIER "TFL3"
#define CIRCLE_IDENTIFIER "CIR0"
#define DEFAULT_SIGNATURE "serving_default"

static inline TfliteVariant tflite_variant_of(Bytes file) {
    return flat_has_identifier(file, CIRCLE_IDENTIFIER) ? VARIANT_CIRCLE : VARIANT_TFLITE;
}

static inline int tflite_file_version(TfliteVariant variant) {
    return variant == VARIANT_CIRCLE ? 0 : 3;
}

enum { TFLITE_OMITTED = -1 };
enum { TFLITE_TYPE_RESOURCE = 13, TFLITE_TYPE_VARIANT = 14, TFLITE_NO_TYPE = INT8_MIN };
enum { TFLITE_CODE_CUSTOM = 32, TFLITE_CODE_EXTENDED = 127 };
enum { TFLITE_DETAILS_BLOCKWISE = 2, CIRCLE_DETAILS_BLOCKWISE = 3 };

// The scales and zero points are tensors. A multi-axis table has this form too.
typedef struct TfliteBlockwise {
    const FlatSchema *schema;
    int64_t scales;
    int64_t zero_points;
    int64_t block_size;
    FlatArray block_shape;
} TfliteBlockwise;

typedef struct TfliteQuantization {
    const FlatSchema *schema;
    FlatArray min;
    FlatArray max;
    FlatArray scale;
    FlatArray zero_point;
    FlatUnion details;
    int64_t quantized_dimension;
} TfliteQuantization;

typedef struct TfliteIndices {
    const FlatSchema *schema;
    FlatArray values;
} TfliteIndices;

typedef struct TfliteDimension {
    const FlatSchema *schema;
    int64_t format; // 0 if it is dense
    int64_t dense_size;
    FlatUnion array_segments;
    FlatUnion array_indices;
} TfliteDimension;

typedef struct TfliteSparsity {
    const FlatSchema *schema;
    FlatArray traversal_order;
    FlatArray block_map;
    VECTOR(TfliteDimension *) dim_metadata;
} TfliteSparsity;

typedef struct TfliteItemType {
    const FlatSchema *schema;
    FlatArray shape;
    int64_t type;
    int64_t has_rank;
} TfliteItemType;

typedef struct TfliteTensor {
    const FlatSchema *schema;
    FlatArray shape;
    int64_t type;
    int64_t buffer;
    const char *name;
    TfliteQuantization *quantization;
    int64_t is_variable;
    TfliteSparsity *sparsity;
    FlatArray shape_signature;
    int64_t has_rank;
    VECTOR(TfliteItemType *) variant_tensors;
    int64_t external_buffer;
    int64_t compression_type;
} TfliteTensor;

typedef struct TfliteOperatorCode {
    const FlatSchema *schema;
    int64_t deprecated_builtin_code;
    const char *custom_code;
    int64_t version;
    int64_t builtin_code;
} TfliteOperatorCode;

// Its options are FlatRecords.
typedef struct TfliteOperator {
    const FlatSchema *schema;
    int64_t opcode_index;
    FlatArray inputs;
    FlatArray outputs;
    FlatUnion builtin_options;
    FlatArray custom_options;
    int64_t custom_options_format;
    FlatArray mutating_variable_inputs;
    FlatArray intermediates;
    int64_t large_custom_options_offset;
    int64_t large_custom_options_size;
    FlatUnion builtin_options_2;
    int64_t debug_metadata_index;
} TfliteOperator;

typedef struct TfliteSubgraph {
    const FlatSchema *schema;
    VECTOR(TfliteTensor *) tensors;
    FlatArray inputs;
    FlatArray outputs;
    VECTOR(TfliteOperator *) operators;
    const char *name;
    int64_t data_format;
    int64_t debug_metadata_index;
} TfliteSubgraph;

typedef struct TfliteBuffer {
    const FlatSchema *schema;
    FlatArray data;
    int64_t offset; // above 1, the data lies there in the file
    int64_t size;
} TfliteBuffer;

typedef struct TfliteMetadata {
    const FlatSchema *schema;
    const char *name;
    int64_t buffer;
} TfliteMetadata;

typedef struct TfliteTensorMap {
    const FlatSchema *schema;
    const char *name;
    int64_t tensor_index;
} TfliteTensorMap;

typedef VECTOR(TfliteTensorMap *) TfliteTensorMaps;

typedef struct TfliteSignature {
    const FlatSchema *schema;
    TfliteTensorMaps inputs;
    TfliteTensorMaps outputs;
    const char *signature_key;
    int64_t subgraph_index;
} TfliteSignature;

typedef struct TfliteModel {
    const FlatSchema *schema;
    int64_t version;
    VECTOR(TfliteOperatorCode *) operator_codes;
    VECTOR(TfliteSubgraph *) subgraphs;
    const char *description;
    VECTOR(TfliteBuffer *) buffers;
    FlatArray metadata_buffer;
    VECTOR(TfliteMetadata *) metadata;
    VECTOR(TfliteSignature *) signature_defs;
    VECTOR(FlatRecord *) external_buffer_groups;
    VECTOR(FlatRecord *) external_buffers;
} TfliteModel;

extern const FlatSchema tflite_model_schema, tflite_signature_schema, tflite_tensor_map_schema,
    tflite_metadata_schema, tflite_buffer_schema, tflite_subgraph_schema, tflite_operator_schema,
    tflite_operator_code_schema, tflite_tensor_schema, tflite_item_type_schema, tflite_quantization_schema;

int tflite_blockwise_tag(TfliteVariant variant);
const FlatSchema *tflite_blockwise_schema(TfliteVariant variant);
// NULL unless the tensor is quantized in blocks.
const TfliteBlockwise *tflite_blockwise(const TfliteTensor *tensor);

// RABBET_UNDEFINED for a resource, and for a type that Rabbet lacks.
DType tflite_dtype(int64_t type);
// TFLITE_NO_TYPE if the variant lacks it.
int tflite_type_in(TfliteVariant variant, DType dtype);
// For options that name a type, such as a cast's.
#define tflite_type_of(dtype) tflite_type_in(VARIANT_TFLITE, dtype)

int64_t tflite_builtin_code(const TfliteOperatorCode *code);

// The members of a FlatRecord.
// clang-format off
#define RECORD_FIELD(slot, name, label, ...) {#name, FLAT_MEMBER_OFFSET(slot), slot, FLAT_##label, FLAT_##__VA_ARGS__}
#define RECORD_SCHEMA(name, slot_count, ...) \
    {name, FLAT_MEMBER_OFFSET(slot_count), (const FlatField[]){__VA_ARGS__}, COUNT_OF(((FlatField[]){__VA_ARGS__}))}
// clang-format on
