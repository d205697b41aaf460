// The layout of one node, for those that are built after the pass has run.
#pragma once

#include "graph/graph.h"

// Replaces a node that has the other layout by one between two Transposes, and says whether it could.
bool node_change_layout(Node *node, bool channels_last);
