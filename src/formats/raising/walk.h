// The walk that raises a core graph to any format. A node that has been raised has no `op`.
#pragma once

#include "base/text.h"
#include "formats/raising/raising.h"

typedef struct RaisingWalk {
    Arena *scratch;
    int opset;
    // Finds the node's rule, and applies it.
    Error *(*apply_rule)(Raising *raising, void *context);
    void *context;
    // Whether a node is left for a later walk. It may be NULL.
    bool (*waits)(const Node *node);

    StringVector refusals;
    Map is_refused;
    int needed_opset; // the latest that a refusal has named
} RaisingWalk;

// Regions are left alone. Refusals are no failure: they are gathered, and the walk goes on.
Error *raise_nodes(RaisingWalk *walk, Graph *graph);
const char *refusals_text(const RaisingWalk *walk);

// Gives a root's inputs and outputs the types that the source declares, and perhaps its records.
void ends_declare(Graph *core, const Graph *source, bool has_records);
