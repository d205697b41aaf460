// Reads an ONNX file into a graph in ONNX's own dialect.
//
// The record of a graph is its OnnxGraph, of a node its OnnxNode, and of an attribute its OnnxAttribute.
// The domain "ai.onnx" is spelled "". A sparse tensor becomes a dense one, and an attribute that the graph
// has no kind for is opaque.
#pragma once

#include "formats/format.h"
#include "formats/onnx/external.h"

// What a function amounts to when the calls in it are expanded in turn.
typedef struct Expansion {
    int64_t size; // in nodes; 0 until it is surveyed
    int depth;    // of calls and regions
    bool has_unsupported_op;
} Expansion;

// One of the model's own functions. Its body is a root graph, with the function's key for a name.
typedef struct OnnxFunctionRecord {
    const OnnxFunction *proto;
    Graph *body;
    Map opsets;
    VECTOR(Attribute) defaults;
    Expansion expansion;
} OnnxFunctionRecord;

// A model's record.
typedef struct OnnxModelRecord {
    const OnnxModel *proto;
    Map opsets; // from domains to OnnxOpset
    ExternalFiles external;
    VECTOR(OnnxFunctionRecord *) functions;
    Map functions_by_key;
} OnnxModelRecord;

// The record of each value but a region's captures. Any member may be NULL.
typedef struct OnnxValueRecord {
    const OnnxValueInfo *info;
    const OnnxTensor *initializer;
    const OnnxSparseTensor *sparse_initializer;
} OnnxValueRecord;

Error *onnx_read(Model *model, const ModelFile *file);

// The version of a domain that the model imports, or 0.
int64_t onnx_opset(const Model *model, const char *domain);
// The same for a node's domain, where a function's own imports come first.
int64_t onnx_node_opset(const Model *model, const Node *node);
// The function that the node names, or NULL.
OnnxFunctionRecord *onnx_function(const Model *model, const Node *node);
