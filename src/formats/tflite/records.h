// How a TFLite or Circle file looks as a graph.
//
// - A builtin op goes by its name in the schema, such as CONV_2D, in the domain "". A custom op goes by its
//   code, in the domain "custom". Nodes have no names of their own.
// - Options are attributes under the schema's names, with defaults filled in and enums as numbers. A node
//   without a table of options has none. Custom options that are a FlexBuffers map are attributes too.
//   An option that is an array of bytes is a uint8 tensor. An unknown op is called OP_ and its code.
// - An option that indexes a subgraph is a region attribute. Regions capture nothing, and may be shared.
// - A tensor is a value with a unique name. Sparse weights are dense. A variable tensor is a constant that
//   holds its initial value. A resource has no type, and a variant is a list.
#pragma once

#include "graph/graph.h"

#define CUSTOM_DOMAIN "custom"

enum { TFLITE_SAME, TFLITE_VALID };
enum { FUSED_NONE, FUSED_RELU, FUSED_RELU_N1_TO_1, FUSED_RELU6, FUSED_TANH, FUSED_SIGN_BIT };

// The scales and zero points are as many: one, or one for each place along the axis, or with a block size,
// one for each block of that axis in each row.
typedef struct Quantization {
    Floats scales; // none if the tensor is not quantized
    Ints zero_points;
    int axis;
    int block_size;
} Quantization;

// The record of a value.
typedef struct TfliteTensorRecord {
    Quantization quantization;
    bool is_variable;
    const struct TfliteTensor *table; // as it was read, or NULL
    Bytes stored;                     // a constant's bytes in that file, which may be sparse
    // The tensors that held the scales and zero points of blocks there. They are in no graph.
    const Value *block_scales;
    const Value *block_zero_points;
} TfliteTensorRecord;

// The record of a node.
typedef struct TfliteNodeRecord {
    Bytes custom_options;
    // Tensors that are in no graph, and only tell how the op quantizes within.
    const Value *const *intermediates;
    int intermediate_count;
    const struct TfliteOperator *table; // as it was read, or NULL
} TfliteNodeRecord;

// The record of a model.
typedef struct TfliteModelRecord {
    const struct TfliteModel *table;         // as it was read, or NULL
    const struct TfliteSignature *signature; // that the graph stands for, or NULL
    Bytes file;
    NodeVector initializers; // the graph's CALL_ONCE nodes, as it was read
    bool has_same_ends; // it was raised from the whole file, so what describes its inputs and outputs holds
} TfliteModelRecord;

// For a raised model, which is written with one signature, from the aliases or names of its inputs and
// outputs.
static inline const TfliteModelRecord *tflite_empty_record(Arena *arena) {
    return ARENA_NEW(arena, TfliteModelRecord);
}

// NULL if the value is NULL or is not quantized.
static inline const Quantization *tflite_quantization(const Value *value) {
    const TfliteTensorRecord *record = value ? value->record : NULL;
    return record && record->quantization.scales.count > 0 ? &record->quantization : NULL;
}

static inline bool tflite_is_variable(const Value *value) {
    return value && value->record && ((const TfliteTensorRecord *)value->record)->is_variable;
}
