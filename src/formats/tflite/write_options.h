// From a node's attributes to an operator's options and version.
#pragma once

#include "formats/tflite/operators.h"
#include "graph/graph.h"

// `subgraphs` has the index of each of the node's regions. Options that it lacks keep their defaults.
void tflite_write_options(Arena *arena, const Node *node, const TfliteOp *op, const int64_t *subgraphs,
                          TfliteOperator *table);
// A FlexBuffers map of the attributes that are one number or text.
Bytes tflite_write_custom_options(Arena *arena, const Node *node);
// The version that the node's types and options call for, unless its attribute "version" says otherwise.
int64_t tflite_op_version(const Node *node, const TfliteOp *op);
