// Working out at compile time what a core node will give at run time.
#pragma once

#include "ops/op.h"

// Runs the shape rule on the node's values, and carries the contents of small integer tensors through it.
// A dimension that stays unknown gets a symbol of its own, so that it can be recognized further on.
Error *node_infer(Node *node);

// If the node's results are known and hold at most `max_bytes`, replaces them with constants, lists those
// in `out_constants` unless that is NULL, and removes the node. A kernel that fails is left to fail at run
// time, since the node may lie on a branch that is never taken.
bool node_fold(Node *node, size_t max_bytes, Value **out_constants);
