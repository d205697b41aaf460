// Raises a core graph to ONNX at one opset. The core is nearly ONNX already, so the graph is edited in place:
// each node is respelled, or expanded into other core nodes, which are then raised in their turn.
#pragma once

#include "formats/format.h"

Error *onnx_raise(const Model *source, Graph *core, Target *target, Model *out_model);
PassSet onnx_unwanted_passes(int opset);
int onnx_natural_opset(const Model *model);
