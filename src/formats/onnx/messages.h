// From a graph in ONNX's dialect back to ONNX's messages. Whatever has a record starts from it, so that what
// the graph has no place for is kept. Weights are borrowed.
#pragma once

#include "formats/format.h"
#include "formats/onnx/schema.h"

const OnnxModel *onnx_model_message(const Model *model, Arena *arena);
const OnnxType *onnx_shapeless_type(Arena *arena, const Tensor *tensor);
