// Rewrites of the core graph: a file each, listed in one table in passes.c.
#pragma once

#include "graph/graph.h"

typedef struct PassOptions {
    bool channels_last; // the layout that convolution, pooling and normalization are left in
    bool widens_halves; // float16 layers are computed in float32
} PassOptions;

// Runs the passes on a root graph and its regions. The result is swept, and has no dead code, no unread
// constants, and shapes as exact as they can be. Its inputs and outputs are as they were.
Error *passes_optimize(Graph *graph, const PassOptions *options);
