// From ONNX's tensors and types to the graph's.
#pragma once

#include "formats/onnx/external.h"
#include "graph/graph.h"

// Where the data of a file's tensors comes from.
typedef struct TensorSource {
    Arena *arena;
    bool is_mapped; // the file itself
    ExternalFiles external;
} TensorSource;

// RABBET_UNDEFINED for a number that is none of ONNX's types.
DType onnx_dtype(int64_t number);

// The data is a view of the file wherever the file holds the elements as they lie in memory. Strings and
// unknown types get data of no bytes.
Error *onnx_tensor(TensorSource *source, const OnnxTensor *proto, Tensor *out_tensor);
Error *onnx_sparse_tensor(TensorSource *source, const OnnxSparseTensor *proto, Tensor *out_dense);

// A declared type, which may be NULL. On failure the shape is unknown, and the rest is still set.
Error *onnx_type(Graph *graph, const OnnxType *proto, Tensor *out_type);
