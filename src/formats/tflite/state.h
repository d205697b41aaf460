// What must hold for a model with state to be cut into parts.
#pragma once

#include "formats/format.h"

// A CALL_ONCE, as LiteRT allows it.
bool tflite_is_initializer(const Node *node);
// Whether anything but an initializer makes a handle to a variable or a hash table.
bool tflite_has_resources(const Graph *graph);
// Each part has state of its own, so the nodes that share a changing variable must be in one.
Error *tflite_check_part(const Model *whole, const NodeVector *nodes, Arena *scratch);
