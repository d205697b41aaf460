// A GraphDef does not say what its outputs are, so they are guessed.
#pragma once

#include "graph/graph.h"

// Makes outputs of what nothing reads, but for what saves, restores, initializes, logs or is left over.
void tensorflow_output_sinks(Graph *graph, Arena *scratch);
