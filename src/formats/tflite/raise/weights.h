// Weights that are stored narrow: quantized, or in float16. They stay so in the file.
#pragma once

#include "formats/tflite/raise/raising.h"

// Whether it is a Cast of float16 constants to float32.
bool tflite_widens_weights(const Node *node);
// Whether it is a constant, or is unpacked from one by a core node.
bool tflite_is_weights(const Value *value);
// If the node is a Transpose or a view of narrow weights, has it work on what is stored, and says so.
bool tflite_rearrange_weights(Raising *raising);
