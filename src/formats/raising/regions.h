// Edits to the regions of If and Loop that raising to any format needs.
#pragma once

#include "graph/graph.h"

// Makes a value of the node's own graph a capture, and returns what stands for it in that region.
Value *region_capture_one(Node *node, Value *outer, const Graph *region);
// Replaces the Fail nodes of a failing region by ordinary ops that fail when they run.
Error *region_spell_failure(Node *node, Graph *region);
