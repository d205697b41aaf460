// The layout of an engine file, which docs/engine-files.md describes: a header, blobs, and then the manifest,
// a protobuf message. Fields may be added, but those here keep their numbers and meanings for ever.
#pragma once

#include "wire/protobuf.h"

#define ENGINE_MAGIC "\x89RABBET\n"

enum {
    ENGINE_VERSION = 1,
    BLOB_ALIGNMENT = 64,
    MOST_INLINE_BYTES = 8 << 10, // larger constants are blobs
};

// Little-endian, as is all else.
typedef struct EngineHeader {
    char magic[8];
    uint64_t version;
    uint64_t file_size;
    uint64_t manifest_offset;
    uint64_t manifest_size;
    uint64_t manifest_checksum;
    uint64_t reserved;
    uint64_t checksum; // of the above
} EngineHeader;

typedef VECTOR(int64_t) IntVector;
typedef VECTOR(const char *) TextVector;

typedef struct EngineBlob {
    ProtoHeader header;
    int64_t offset;
    int64_t size;
    int64_t checksum;
    int64_t key;
} EngineBlob;

// A value, or the tensor of an attribute.
typedef struct EngineTensor {
    ProtoHeader header;
    const char *name;
    const char *alias;
    int64_t dtype;
    int64_t lacks_rank;
    IntVector dims;       // -1 where open
    TextVector dim_names; // none, or one for each
    Bytes data;
    int64_t weight; // counted from 1, in the place of `data`
    int64_t item_dtype;
    int64_t list_kind;
    int64_t item_rank;
} EngineTensor;

typedef struct EngineAttribute {
    ProtoHeader header;
    const char *name;
    const char *kind;
    IntVector ints; // a scalar is a list of one
    VECTOR(float) floats;
    TextVector strings;
    EngineTensor *tensor;
} EngineAttribute;

typedef VECTOR(EngineTensor *) EngineTensors;
typedef VECTOR(EngineAttribute *) EngineAttributes;
typedef struct EngineGraph EngineGraph;

// A graph's values are counted from 1: its inputs, its constants, and then its nodes' outputs. 0 is omitted.
typedef struct EngineNode {
    ProtoHeader header;
    const char *op;
    const char *domain;
    int64_t is_custom;
    IntVector inputs;
    EngineTensors outputs;
    EngineAttributes attributes;
    VECTOR(EngineGraph *) regions;
    int64_t capture_count;
    IntVector sources; // counted from 1
} EngineNode;

typedef struct EngineOutput {
    ProtoHeader header;
    const char *name;
    const char *alias;
    int64_t value;
} EngineOutput;

struct EngineGraph {
    ProtoHeader header;
    const char *name;
    EngineTensors inputs;
    EngineTensors constants;
    VECTOR(EngineNode *) nodes;
    VECTOR(EngineOutput *) outputs;
};

// A node of the model that the file was built from.
typedef struct EngineSource {
    ProtoHeader header;
    const char *name;
    const char *op;
    const char *domain;
    int64_t nature;
    IntVector producers;         // of its inputs, counted from 1
    EngineAttributes attributes; // only the integers
} EngineSource;

typedef struct EngineRule {
    ProtoHeader header;
    int64_t match;
    const char *pattern;
    const char *backend;
} EngineRule;

typedef struct EngineManifest {
    ProtoHeader header;
    const char *release;
    EngineGraph *graph;
    EngineTensors initial_state;
    VECTOR(EngineSource *) sources;
    VECTOR(EngineBlob *) weights;
    VECTOR(EngineBlob *) packed;
    int64_t channels_last;
    int64_t widens_halves;
    TextVector backends;
    VECTOR(EngineRule *) selection;
    int64_t precision;
    int64_t workspace_limit;
} EngineManifest;

extern const ProtoSchema engine_attribute_schema;
extern const ProtoSchema engine_blob_schema;
extern const ProtoSchema engine_graph_schema;
extern const ProtoSchema engine_manifest_schema;
extern const ProtoSchema engine_node_schema;
extern const ProtoSchema engine_output_schema;
extern const ProtoSchema engine_rule_schema;
extern const ProtoSchema engine_source_schema;
extern const ProtoSchema engine_tensor_schema;

// By AttributeKind. NULL for a kind that files do not hold.
const char *engine_kind_name(int kind);
