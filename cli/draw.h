// Pictures of graphs, through Graphviz.
#pragma once

#include "common.h"

// Fails now if drawing to `path` would fail later. Returns the path to draw to.
const char *draw_check_destination(const char *path, const char *model);
// With a partition, which may be NULL, its engines are coloured clusters. Bodies are not opened.
void draw_graph(const rabbet_graph *graph, const rabbet_partition *partition, const char *path);
