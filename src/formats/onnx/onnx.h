// The ONNX format.
#pragma once

#include "formats/format.h"

extern const Format onnx_format;

// Whether the bytes begin as a TensorProto, which is otherwise easily taken for a model.
bool onnx_is_tensor(Bytes bytes);
// Reads one TensorProto of numbers. Its data is a copy in the arena, and is aligned.
Error *onnx_read_tensor(Arena *arena, Bytes bytes, Tensor *out_tensor);

// Whether a user may ask for this one.
Error *onnx_check_opset(int opset);
