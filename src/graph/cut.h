// Keeping part of a graph, in any dialect.
#pragma once

#include "graph/graph.h"

// By node index: whether an output depends on the node, through data edges, control edges or effects.
bool *graph_find_needed(const Graph *graph, Arena *arena);

// Every value that has a name: inputs, constants and the nodes' outputs. Regions are not searched.
ValueVector graph_named_values(const Graph *graph, Arena *arena);

void graph_set_outputs(Graph *graph, ValueList outputs);

// Makes `inputs` the first inputs, whatever they were, and drops the nodes, constants and other inputs that
// the outputs then no longer need.
void graph_cut(Graph *graph, ValueList inputs);

// A shallow copy with lists of its own for its inputs and outputs, whose entries may be replaced. All else is
// the graph's, and may only be read.
Graph *graph_view(const Graph *graph, Arena *arena);
