// Lowers a graph in ONNX's dialect, at any opset, to the core.
#pragma once

#include "formats/format.h"

bool onnx_supports(const Model *model, const Node *node);
const Graph *onnx_callee(const Model *model, const Node *node);
Error *onnx_lower(const Model *model, Graph *core);
