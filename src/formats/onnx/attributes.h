// From ONNX's attributes to the graph's.
#pragma once

#include "formats/onnx/tensors.h"

// The result borrows from the message and from `scratch`. A graph becomes an ATTRIBUTE_REGION, whose region
// and index are left to the caller.
Error *onnx_attribute(TensorSource *source, Arena *scratch, const OnnxAttribute *proto,
                      Attribute *out_attribute);
