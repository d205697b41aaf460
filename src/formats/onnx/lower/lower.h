// Lowers a graph in ONNX's dialect, at any opset, to the core.
#pragma once

#include "formats/format.h"

bool onnx_supports(const Model *model, const Node *node);
Error *onnx_lower(const Model *model, Graph *core);

// Appends the work of one of the model's graphs to a core graph, whose `inputs` stand for that graph's own.
// So it can fill a region, or inline a body. Nodes on which no output depends are left out.
Error *onnx_lower_graph(const Model *model, const Graph *graph, Graph *core, ValueList inputs,
                        Value **out_outputs);
