// TensorFlow's messages as C structs, whose members have the names of the fields. What is left out here stays
// among a message's unknown fields. A map is a list of entries, of which the last with a key holds.
#pragma once

#include "graph/dtype.h"
#include "wire/protobuf.h"

// Of the enum DataType. A reference to a type has that type's number above TENSORFLOW_REFERENCE.
enum { TENSORFLOW_INT32 = 3, TENSORFLOW_RESOURCE = 20, TENSORFLOW_REFERENCE = 100 };

typedef struct TensorflowAttributeEntry TensorflowAttributeEntry;
typedef struct TensorflowFullType TensorflowFullType;
typedef struct TensorflowNode TensorflowNode;
typedef struct TensorflowTensor TensorflowTensor;

typedef VECTOR(TensorflowAttributeEntry *) TensorflowAttributes;
typedef VECTOR(TensorflowNode *) TensorflowNodes;

// ---- Graphs ----

typedef struct TensorflowDim {
    ProtoHeader header;
    int64_t size;
    const char *name;
} TensorflowDim;

typedef struct TensorflowShape {
    ProtoHeader header;
    VECTOR(TensorflowDim *) dim;
    int64_t unknown_rank;
} TensorflowShape;

typedef struct TensorflowVariant {
    ProtoHeader header;
    const char *type_name;
    Bytes metadata;
    VECTOR(TensorflowTensor *) tensors;
} TensorflowVariant;

struct TensorflowTensor {
    ProtoHeader header;
    int64_t dtype;
    TensorflowShape *tensor_shape;
    int64_t version_number;
    Bytes tensor_content;
    ProtoPacked float_val;
    ProtoPacked double_val;
    ProtoPacked int_val;
    VECTOR(Bytes) string_val;
    ProtoPacked scomplex_val;
    ProtoPacked int64_val;
    ProtoPacked bool_val;
    ProtoPacked dcomplex_val;
    ProtoPacked half_val;
    VECTOR(TensorflowVariant *) variant_val;
    ProtoPacked uint32_val;
    ProtoPacked uint64_val;
    Bytes float8_val;
};

typedef struct TensorflowCallee {
    ProtoHeader header;
    const char *name;
    TensorflowAttributes attr;
} TensorflowCallee;

typedef struct TensorflowList {
    ProtoHeader header;
    VECTOR(Bytes) s;
    VECTOR(int64_t) i;
    VECTOR(float) f;
    VECTOR(int64_t) b;
    VECTOR(int64_t) type;
    VECTOR(TensorflowShape *) shape;
    VECTOR(TensorflowTensor *) tensor;
    VECTOR(TensorflowCallee *) func;
} TensorflowList;

typedef struct TensorflowAttribute {
    ProtoHeader header;
    TensorflowList *list;
    Bytes s;
    int64_t i;
    float f;
    int64_t b;
    int64_t type;
    TensorflowShape *shape;
    TensorflowTensor *tensor;
    const char *placeholder;
    TensorflowCallee *func;
} TensorflowAttribute;

struct TensorflowAttributeEntry {
    ProtoHeader header;
    const char *key;
    TensorflowAttribute *value;
};

struct TensorflowFullType {
    ProtoHeader header;
    int64_t type_id;
    VECTOR(TensorflowFullType *) args;
    Bytes s;
    int64_t i;
};

typedef struct TensorflowOrigin {
    ProtoHeader header;
    VECTOR(const char *) original_node_names;
    VECTOR(const char *) original_func_names;
} TensorflowOrigin;

struct TensorflowNode {
    ProtoHeader header;
    const char *name;
    const char *op;
    VECTOR(const char *) input;
    const char *device;
    TensorflowAttributes attr;
    TensorflowOrigin *experimental_debug_info;
    TensorflowFullType *experimental_type;
};

typedef struct TensorflowHandle {
    ProtoHeader header;
    int64_t dtype;
    TensorflowShape *shape;
} TensorflowHandle;

typedef struct TensorflowArgument {
    ProtoHeader header;
    const char *name;
    const char *description;
    int64_t type;
    const char *type_attr;
    const char *number_attr;
    const char *type_list_attr;
    VECTOR(TensorflowHandle *) handle_data;
    int64_t is_ref;
    TensorflowFullType *experimental_full_type;
} TensorflowArgument;

typedef struct TensorflowParameter {
    ProtoHeader header;
    const char *name;
    const char *type;
    TensorflowAttribute *default_value;
    const char *description;
    int64_t has_minimum;
    int64_t minimum;
    TensorflowAttribute *allowed_values;
} TensorflowParameter;

typedef struct TensorflowOp {
    ProtoHeader header;
    const char *name;
    VECTOR(TensorflowArgument *) input_arg;
    VECTOR(TensorflowArgument *) output_arg;
    VECTOR(TensorflowParameter *) attr;
    const char *summary;
    const char *description;
    int64_t is_stateful;
    VECTOR(const char *) control_output;
    int64_t is_distributed_communication;
} TensorflowOp;

typedef struct TensorflowNameEntry {
    ProtoHeader header;
    const char *key;
    const char *value;
} TensorflowNameEntry;

typedef struct TensorflowNumberEntry {
    ProtoHeader header;
    int64_t key;
    int64_t value;
} TensorflowNumberEntry;

typedef struct TensorflowArgumentAttributes {
    ProtoHeader header;
    TensorflowAttributes attr;
} TensorflowArgumentAttributes;

typedef struct TensorflowArgumentEntry {
    ProtoHeader header;
    int64_t key;
    TensorflowArgumentAttributes *value;
} TensorflowArgumentEntry;

typedef struct TensorflowFunction {
    ProtoHeader header;
    TensorflowOp *signature;
    TensorflowNodes node_def;
    VECTOR(TensorflowNameEntry *) ret;
    TensorflowAttributes attr;
    VECTOR(TensorflowNameEntry *) control_ret;
    VECTOR(TensorflowArgumentEntry *) arg_attr;
    VECTOR(TensorflowNumberEntry *) resource_arg_unique_id;
} TensorflowFunction;

typedef struct TensorflowGradient {
    ProtoHeader header;
    const char *function_name;
    const char *gradient_func;
} TensorflowGradient;

typedef struct TensorflowRegistration {
    ProtoHeader header;
    const char *gradient_func;
    const char *registered_op_type;
} TensorflowRegistration;

typedef struct TensorflowLibrary {
    ProtoHeader header;
    VECTOR(TensorflowFunction *) function;
    VECTOR(TensorflowGradient *) gradient;
    VECTOR(TensorflowRegistration *) registered_gradients;
} TensorflowLibrary;

typedef struct TensorflowVersions {
    ProtoHeader header;
    int64_t producer;
    int64_t min_consumer;
    VECTOR(int64_t) bad_consumers;
} TensorflowVersions;

typedef struct TensorflowDebugInfo {
    ProtoHeader header;
    VECTOR(Bytes) files;
} TensorflowDebugInfo;

typedef struct TensorflowGraph {
    ProtoHeader header;
    TensorflowNodes node;
    TensorflowLibrary *library;
    int64_t version;
    TensorflowVersions *versions;
    TensorflowDebugInfo *debug_info;
} TensorflowGraph;

// ---- SavedModels ----

typedef struct TensorflowOpList {
    ProtoHeader header;
    VECTOR(TensorflowOp *) op;
} TensorflowOpList;

typedef struct TensorflowMetaInfo {
    ProtoHeader header;
    TensorflowOpList *stripped_op_list;
    VECTOR(const char *) tags;
} TensorflowMetaInfo;

typedef struct TensorflowSaver {
    ProtoHeader header;
    const char *restore_op_name;
} TensorflowSaver;

typedef struct TensorflowNodeList {
    ProtoHeader header;
    VECTOR(const char *) value;
} TensorflowNodeList;

typedef struct TensorflowCollection {
    ProtoHeader header;
    TensorflowNodeList *node_list;
} TensorflowCollection;

typedef struct TensorflowCollectionEntry {
    ProtoHeader header;
    const char *key;
    TensorflowCollection *value;
} TensorflowCollectionEntry;

typedef struct TensorflowEnd {
    ProtoHeader header;
    const char *name;
    int64_t dtype;
    TensorflowShape *tensor_shape;
} TensorflowEnd;

typedef struct TensorflowEndEntry {
    ProtoHeader header;
    const char *key;
    TensorflowEnd *value;
} TensorflowEndEntry;

typedef VECTOR(TensorflowEndEntry *) TensorflowEnds;

typedef struct TensorflowSignature {
    ProtoHeader header;
    TensorflowEnds inputs;
    TensorflowEnds outputs;
} TensorflowSignature;

typedef struct TensorflowSignatureEntry {
    ProtoHeader header;
    const char *key;
    TensorflowSignature *value;
} TensorflowSignatureEntry;

typedef struct TensorflowMetaGraph {
    ProtoHeader header;
    TensorflowMetaInfo *meta_info_def;
    TensorflowGraph *graph_def;
    TensorflowSaver *saver_def;
    VECTOR(TensorflowCollectionEntry *) collection_def;
    VECTOR(TensorflowSignatureEntry *) signature_def;
} TensorflowMetaGraph;

typedef struct TensorflowSavedModel {
    ProtoHeader header;
    int64_t saved_model_schema_version;
    VECTOR(TensorflowMetaGraph *) meta_graphs;
} TensorflowSavedModel;

// ---- Checkpoints ----

typedef struct TensorflowBundleHeader {
    ProtoHeader header;
    int64_t num_shards;
    int64_t endianness;
} TensorflowBundleHeader;

typedef struct TensorflowExtent {
    ProtoHeader header;
    int64_t start;
    int64_t length;
} TensorflowExtent;

typedef struct TensorflowSlice {
    ProtoHeader header;
    VECTOR(TensorflowExtent *) extent;
} TensorflowSlice;

typedef struct TensorflowBundleEntry {
    ProtoHeader header;
    int64_t dtype;
    TensorflowShape *shape;
    int64_t shard_id;
    int64_t offset;
    int64_t size;
    float crc32c; // 32 bits that are no float, but are encoded as one
    VECTOR(TensorflowSlice *) slices;
} TensorflowBundleEntry;

extern const ProtoSchema tensorflow_dim_schema;
extern const ProtoSchema tensorflow_shape_schema;
extern const ProtoSchema tensorflow_tensor_schema;
extern const ProtoSchema tensorflow_callee_schema;
extern const ProtoSchema tensorflow_list_schema;
extern const ProtoSchema tensorflow_attribute_schema;
extern const ProtoSchema tensorflow_attribute_entry_schema;
extern const ProtoSchema tensorflow_node_schema;
extern const ProtoSchema tensorflow_function_schema;
extern const ProtoSchema tensorflow_library_schema;
extern const ProtoSchema tensorflow_graph_schema;
extern const ProtoSchema tensorflow_meta_graph_schema;
extern const ProtoSchema tensorflow_saved_model_schema;
extern const ProtoSchema tensorflow_bundle_header_schema;
extern const ProtoSchema tensorflow_bundle_entry_schema;

// NULL if it is absent.
const TensorflowAttribute *tensorflow_find_attribute(const TensorflowNode *node, const char *name);
// For a number of the enum DataType. RABBET_UNDEFINED if there is no such type here.
DType tensorflow_dtype(int64_t data_type);
// The other way. 0 if TensorFlow has no such type.
int64_t tensorflow_data_type(DType dtype);
