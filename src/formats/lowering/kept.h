// Nodes that stay whole while a model is lowered only to be raised to its own dialect again. Their expansions
// would make it larger and slower, or have no way back. The passes know nothing of such a node but its types.
#pragma once

#include "formats/lowering/lowering.h"

typedef struct Kept {
    Op op;
    const Node *source;
    int opset; // of the source's domain
    AttributeList attributes;
    Tensor *types;
} Kept;

// Runs `lower` to learn the types, and keeps the node in the place of what that built, unless it is constant.
Error *lower_keeping(Lowering *lowering, Error *(*lower)(Lowering *lowering));
// A rule that only gives the outputs the types and ranks that the file declares.
Error *lower_declared(Lowering *lowering);

// Builds a node that is raised as this op of ONNX's own domain, which has no attributes.
void build_kept(Builder *builder, const char *op_name, ValueList inputs, const Tensor *types,
                int output_count, Value **out_outputs);

// NULL for any other core node.
const Kept *kept_of(const Node *node);
