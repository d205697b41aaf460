// Work on the regions of If and Loop that raisers need too.
#pragma once

#include "ops/builder.h"

// Gives the regions their own views of constant captures, and drops the captures that none reads. Says
// whether it dropped any.
bool share_captures(Node *node, Arena *scratch);
// Builds a copy of the region's work on these inputs, and returns its outputs. The builder's sources change.
Value **build_inlined(Builder *builder, const Graph *region, Value *const *inputs, Arena *scratch);
