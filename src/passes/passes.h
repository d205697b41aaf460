// Rewrites of the core graph: a file each, listed in one table in passes.c.
#pragma once

#include "graph/graph.h"

// A bit for each pass.
typedef uint64_t PassSet;

typedef struct PassOptions {
    bool channels_last; // the layout that convolution, pooling and normalization are left in
    bool widens_halves; // float16 layers are computed in float32
    bool is_for_file;   // so folding must not make the constants larger
    PassSet skipped;    // dead code goes, and the layout is set, whatever this says
} PassOptions;

// Empty if there is no such pass.
PassSet passes_named(const char *name);
// NULL past the end.
const char *passes_name(int index);

// Runs the passes on a root graph and its regions. The result is swept, and has no dead code, no unread
// constants, and shapes as exact as they can be. Its inputs and outputs are as they were.
Error *passes_optimize(Graph *graph, const PassOptions *options);
