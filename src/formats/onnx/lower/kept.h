// Which nodes stay whole while a model is lowered only to be raised to ONNX again.
#pragma once

#include "formats/lowering/kept.h"
#include "formats/onnx/lower/rule.h"

// Whether a node that has no lowering can be kept: the file must declare its types.
bool kept_is_declared(const Model *model, const Node *node);
// Runs the rule, and keeps the node in the place of its expansion where that is better.
Error *lower_or_keep(Lowering *lowering, const LoweringRule *rule);
