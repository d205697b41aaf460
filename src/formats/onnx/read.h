// Reads an ONNX file into a graph in ONNX's own dialect.
//
// The record of a graph is its OnnxGraph, of a node its OnnxNode, and of an attribute its OnnxAttribute.
// The domain "ai.onnx" is spelled "". A sparse tensor becomes a dense one, and an attribute that the graph
// has no kind for is opaque.
#pragma once

#include "formats/format.h"
#include "formats/onnx/external.h"

// A model's record.
typedef struct OnnxModelRecord {
    const OnnxModel *proto;
    Map opsets; // from domains to OnnxOpset
    ExternalFiles external;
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
