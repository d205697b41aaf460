#include "formats/engine/schema.h"

#include "graph/attribute.h"

_Static_assert(sizeof(EngineHeader) == BLOB_ALIGNMENT, "the first blob follows the header");

const char *engine_kind_name(int kind) {
    static const char *const names[] = {
        [ATTRIBUTE_INT] = "int",       [ATTRIBUTE_FLOAT] = "float",   [ATTRIBUTE_STRING] = "string",
        [ATTRIBUTE_INTS] = "ints",     [ATTRIBUTE_FLOATS] = "floats", [ATTRIBUTE_STRINGS] = "strings",
        [ATTRIBUTE_TENSOR] = "tensor",
    };
    return kind < COUNT_OF(names) ? names[kind] : NULL;
}

static const ProtoField blob_fields[] = {
    PROTO_FIELD(EngineBlob, offset, 1, SINGLE, INT),
    PROTO_FIELD(EngineBlob, size, 2, SINGLE, INT),
    PROTO_FIELD(EngineBlob, checksum, 3, SINGLE, INT),
    PROTO_FIELD(EngineBlob, key, 4, SINGLE, INT),
};
const ProtoSchema engine_blob_schema = PROTO_SCHEMA("Blob", EngineBlob, blob_fields);

static const ProtoField tensor_fields[] = {
    PROTO_FIELD(EngineTensor, name, 1, SINGLE, TEXT),
    PROTO_FIELD(EngineTensor, alias, 2, SINGLE, TEXT),
    PROTO_FIELD(EngineTensor, dtype, 3, SINGLE, INT),
    PROTO_FIELD(EngineTensor, lacks_rank, 4, SINGLE, INT),
    PROTO_FIELD(EngineTensor, dims, 5, REPEATED, INT),
    PROTO_FIELD(EngineTensor, dim_names, 6, REPEATED, TEXT),
    PROTO_FIELD(EngineTensor, data, 7, SINGLE, BYTES),
    PROTO_FIELD(EngineTensor, weight, 8, SINGLE, INT),
    PROTO_FIELD(EngineTensor, item_dtype, 9, SINGLE, INT),
    PROTO_FIELD(EngineTensor, list_kind, 10, SINGLE, INT),
    PROTO_FIELD(EngineTensor, item_rank, 11, SINGLE, INT),
};
const ProtoSchema engine_tensor_schema = PROTO_SCHEMA("Tensor", EngineTensor, tensor_fields);

static const ProtoField attribute_fields[] = {
    PROTO_FIELD(EngineAttribute, name, 1, SINGLE, TEXT),
    PROTO_FIELD(EngineAttribute, kind, 2, SINGLE, TEXT),
    PROTO_FIELD(EngineAttribute, ints, 3, REPEATED, INT),
    PROTO_FIELD(EngineAttribute, floats, 4, REPEATED, FLOAT),
    PROTO_FIELD(EngineAttribute, strings, 5, REPEATED, TEXT),
    PROTO_FIELD(EngineAttribute, tensor, 6, SINGLE, MESSAGE, &engine_tensor_schema),
};
const ProtoSchema engine_attribute_schema = PROTO_SCHEMA("Attribute", EngineAttribute, attribute_fields);

static const ProtoField node_fields[] = {
    PROTO_FIELD(EngineNode, op, 1, SINGLE, TEXT),
    PROTO_FIELD(EngineNode, domain, 2, SINGLE, TEXT),
    PROTO_FIELD(EngineNode, is_custom, 3, SINGLE, INT),
    PROTO_FIELD(EngineNode, inputs, 4, REPEATED, INT),
    PROTO_FIELD(EngineNode, outputs, 5, REPEATED, MESSAGE, &engine_tensor_schema),
    PROTO_FIELD(EngineNode, attributes, 6, REPEATED, MESSAGE, &engine_attribute_schema),
    PROTO_FIELD(EngineNode, regions, 7, REPEATED, MESSAGE, &engine_graph_schema),
    PROTO_FIELD(EngineNode, capture_count, 8, SINGLE, INT),
    PROTO_FIELD(EngineNode, sources, 9, REPEATED, INT),
};
const ProtoSchema engine_node_schema = PROTO_SCHEMA("Node", EngineNode, node_fields);

static const ProtoField output_fields[] = {
    PROTO_FIELD(EngineOutput, name, 1, SINGLE, TEXT),
    PROTO_FIELD(EngineOutput, alias, 2, SINGLE, TEXT),
    PROTO_FIELD(EngineOutput, value, 3, SINGLE, INT),
};
const ProtoSchema engine_output_schema = PROTO_SCHEMA("Output", EngineOutput, output_fields);

static const ProtoField graph_fields[] = {
    PROTO_FIELD(EngineGraph, name, 1, SINGLE, TEXT),
    PROTO_FIELD(EngineGraph, inputs, 2, REPEATED, MESSAGE, &engine_tensor_schema),
    PROTO_FIELD(EngineGraph, constants, 3, REPEATED, MESSAGE, &engine_tensor_schema),
    PROTO_FIELD(EngineGraph, nodes, 4, REPEATED, MESSAGE, &engine_node_schema),
    PROTO_FIELD(EngineGraph, outputs, 5, REPEATED, MESSAGE, &engine_output_schema),
};
const ProtoSchema engine_graph_schema = PROTO_SCHEMA("Graph", EngineGraph, graph_fields);

static const ProtoField source_fields[] = {
    PROTO_FIELD(EngineSource, name, 1, SINGLE, TEXT),
    PROTO_FIELD(EngineSource, op, 2, SINGLE, TEXT),
    PROTO_FIELD(EngineSource, domain, 3, SINGLE, TEXT),
    PROTO_FIELD(EngineSource, nature, 4, SINGLE, INT),
    PROTO_FIELD(EngineSource, producers, 5, REPEATED, INT),
    PROTO_FIELD(EngineSource, attributes, 6, REPEATED, MESSAGE, &engine_attribute_schema),
};
const ProtoSchema engine_source_schema = PROTO_SCHEMA("Source", EngineSource, source_fields);

static const ProtoField rule_fields[] = {
    PROTO_FIELD(EngineRule, match, 1, SINGLE, INT),
    PROTO_FIELD(EngineRule, pattern, 2, SINGLE, TEXT),
    PROTO_FIELD(EngineRule, backend, 3, SINGLE, TEXT),
};
const ProtoSchema engine_rule_schema = PROTO_SCHEMA("Rule", EngineRule, rule_fields);

static const ProtoField manifest_fields[] = {
    PROTO_FIELD(EngineManifest, release, 1, SINGLE, TEXT),
    PROTO_FIELD(EngineManifest, graph, 2, SINGLE, MESSAGE, &engine_graph_schema),
    PROTO_FIELD(EngineManifest, initial_state, 3, REPEATED, MESSAGE, &engine_tensor_schema),
    PROTO_FIELD(EngineManifest, sources, 4, REPEATED, MESSAGE, &engine_source_schema),
    PROTO_FIELD(EngineManifest, weights, 5, REPEATED, MESSAGE, &engine_blob_schema),
    PROTO_FIELD(EngineManifest, packed, 6, REPEATED, MESSAGE, &engine_blob_schema),
    PROTO_FIELD(EngineManifest, channels_last, 7, SINGLE, INT),
    PROTO_FIELD(EngineManifest, widens_halves, 8, SINGLE, INT),
    PROTO_FIELD(EngineManifest, backends, 9, REPEATED, TEXT),
    PROTO_FIELD(EngineManifest, selection, 10, REPEATED, MESSAGE, &engine_rule_schema),
    PROTO_FIELD(EngineManifest, precision, 11, SINGLE, INT),
    PROTO_FIELD(EngineManifest, workspace_limit, 12, SINGLE, INT),
};
const ProtoSchema engine_manifest_schema = PROTO_SCHEMA("Manifest", EngineManifest, manifest_fields);
