// Checks the invariants of graph.h. Debug builds do so after every pass.
#pragma once

#include "graph/graph.h"

// Regions too. A failure is a fault of whatever last edited the graph.
Error *graph_verify(const Graph *graph);
