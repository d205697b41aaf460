// What a pass is made of. Most are a rule that is offered each node in turn; a few need the whole graph.
#pragma once

#include "passes/passes.h"

// Rewrites what ends at the node, and says whether it did. The shapes are up to date as far as the node.
typedef bool (*Rule)(Node *node);
// Works on one graph, without its regions, and says whether it changed anything.
typedef bool (*GraphRule)(Graph *graph, const PassOptions *options);

bool fold_constants(Node *node);
bool remove_dead_code(Graph *graph, const PassOptions *options);
bool merge_common_subexpressions(Graph *graph, const PassOptions *options);
