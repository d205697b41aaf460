// A list that is filled only to be concatenated may have items of different lengths, which a stack cannot
// hold. It is a sequence instead, which is as long as its last written item needs.
#pragma once

#include "formats/lowering/lowering.h"

// For a node that makes a TensorList or a TensorArray. A NULL length is 0.
bool tensorflow_is_ragged(const Lowering *lowering, const Value *item_shape, const Value *length);
Value *build_ragged_empty(Builder *builder, DType dtype);

// Whether the node is one that works on such a list, and the rule if it is.
bool tensorflow_takes_ragged(const Lowering *lowering);
Error *tensorflow_lower_ragged(Lowering *lowering);
