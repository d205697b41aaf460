// A copy of a core graph that can be edited apart from it.
#pragma once

#include "graph/graph.h"

// Fills the empty root `to`. It borrows the constants' data, so the original must outlive it. The map, which
// lives in `scratch`, leads from the address of each node and value to its copy.
Map graph_copy(const Graph *from, Graph *to, Arena *scratch);
