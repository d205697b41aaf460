// The functions that TensorFlow's nodes call.
#pragma once

#include "graph/graph.h"

// NULL unless the attribute is a function.
const Graph *tensorflow_function(const Node *node, const char *attribute);
// Whether the node's op is itself a function of the library.
bool tensorflow_calls_by_name(const Node *node);
// Gives a While its condition and body, an If its branches for false and true, or a Case its branches.
void tensorflow_set_functions(Node *node, Graph *const *functions, int count);
