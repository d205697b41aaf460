// Bringing shapes up to date after rewrites, with as few distinct symbols as can be justified: patterns
// know that two dimensions are equal only by their symbols.
#pragma once

#include "graph/graph.h"

// For one walk over a graph, in order.
typedef struct Inference {
    Arena *scratch;
    Map reshapes;
} Inference;

// On failure the outputs keep their types and lose their shapes.
Error *infer_again(Inference *inference, Node *node);
