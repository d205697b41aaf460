// How a TensorFlow graph looks as a graph of ours.
//
// - Nodes keep their ops and names, in the domain "". A value is named as its node, with ":N" for a port
//   above 0. A file does not say how many outputs a node has, so it has those that its op is known to have,
//   and any others up to the last that is read.
// - A NextIteration runs back: the Merge that reads it may come before it.
// - A Placeholder is an input. A Const is a node, whose attribute `value` is a tensor.
// - Attributes have no defaults filled in, since exporters strip them. A bool is an integer, and a type is a
//   DType. A shape is a tensor without data. A function is a region, and a list of functions is a list of
//   indices of regions. Regions capture nothing, and may be shared. What has no such form is opaque.
// - A node whose op is a function of the library has that function as the region `f`. A region has the name
//   of its function, whose control outputs are its effects.
// - A resource has no type, and a variant is a list. A quantized type, such as qint8, is its plain one.
#pragma once

#include "graph/graph.h"

// A variable that a checkpoint has restored.
typedef struct TensorflowVariable {
    const char *name; // unique in the model
    Tensor value;
} TensorflowVariable;

// The record of a node.
typedef struct TensorflowNodeRecord {
    const TensorflowVariable *variable; // of a node that stands for one, such as VarHandleOp or VariableV2
    const struct TensorflowNode *proto; // as it was read, or NULL
} TensorflowNodeRecord;

static inline const struct TensorflowNode *tensorflow_proto_of(const Node *node) {
    return ((const TensorflowNodeRecord *)node->record)->proto;
}
