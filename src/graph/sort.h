// Puts a graph's nodes in an order that can run.
#pragma once

#include "graph/graph.h"

// Producers and control inputs come first; an order that is already right is kept. A cycle is an error,
// unless one of its edges runs back. Regions are left alone.
Error *graph_sort(Graph *graph);
