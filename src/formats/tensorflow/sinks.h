// A GraphDef does not say what its outputs are, so they are guessed.
#pragma once

#include "formats/tensorflow/schema.h"
#include "graph/graph.h"

// Whether a node is there to save, restore, initialize, train or log.
bool tensorflow_is_housekeeping(const TensorflowNode *node);
// What no node reads, but for housekeeping and for what is left over.
ValueVector tensorflow_find_sinks(const Graph *graph, Arena *arena);
