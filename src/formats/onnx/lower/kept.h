// Nodes that stay whole while a model is lowered only to be raised to ONNX again. Their expansions would
// make it larger and slower, or have no way back. The passes know nothing of such a node but its types.
#pragma once

#include "formats/onnx/lower/rule.h"

typedef struct Kept {
    Op op;
    const Node *source;
    int opset; // of the source's domain
    AttributeList attributes;
    Tensor *types;
} Kept;

// Whether a node that has no lowering can be kept: the file must declare its types.
bool kept_is_declared(const Model *model, const Node *node);
// A rule that only gives the outputs those types.
Error *lower_declared(Lowering *lowering);

// Runs the rule, and keeps the node in the place of its expansion where that is better.
Error *lower_or_keep(Lowering *lowering, const LoweringRule *rule);

// NULL for any other core node.
const Kept *kept_of(const Node *node);
