// Engine nodes in a graph that TensorFlow is about to run: which nodes may be in one, and putting them in.
// The GraphDef is edited as it was read, so that whatever stays outside the engines stays exactly as it was.
#pragma once

#include "formats/format.h"

// Nodes that run as one. The constants that they read from outside are copied in.
typedef struct TensorflowSegment {
    NodeVector nodes;
    ValueVector inputs;
    ValueVector outputs;
} TensorflowSegment;

// Reads a binary GraphDef, but not the bodies of its functions, which TensorFlow optimizes by themselves.
// The graph has no outputs.
Error *tensorflow_read_outermost(Model *model, Bytes bytes);
// From an OpInfo.TensorProperties. The type is undefined unless a tensor of it can cross into an engine.
Tensor tensorflow_read_properties(Arena *scratch, Bytes properties);

const char *tensorflow_device(const Node *node);
// Why the node must stay with TensorFlow even if it can be lowered, or NULL.
const char *tensorflow_why_native(const Node *node);

// The GraphDef that the segment's engine node holds. `types` goes by the values' indices.
Bytes tensorflow_embed(Arena *arena, const Model *model, const TensorflowSegment *segment,
                       const Tensor *types);
// The model's GraphDef with an engine node in the place of each segment. The caller frees it.
Error *tensorflow_replace(Arena *arena, const Model *model, const TensorflowSegment *segments, int count,
                          const Tensor *types, rabbet_precision precision, Bytes *out_graph);
