// Names for a raised graph. Those of values are unique across all regions, since ONNX joins nodes by them.
#pragma once

#include "graph/graph.h"

// Gives every output a value that can bear its name, by way of an Identity if need be. Regions are left
// alone.
void outputs_separate(Graph *graph, int capture_count);

// The root's inputs and outputs keep their names. Other values and nodes keep theirs where they can.
void names_assign(Graph *root, Arena *scratch);
