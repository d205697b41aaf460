// Divides a routine's graph into stages, and finds the arithmetic on shapes.
#pragma once

#include "runtime/program.h"

// Fills in the node roles, and each stage's nodes, keys and planned values.
void stages_assign(Routine *routine, Arena *arena);

// Whether only running the node tells the shapes of its results.
static inline bool node_ends_stage(const Node *node) {
    return op_has(node->op, OP_DATA_DEPENDENT | OP_CONTROL_FLOW);
}

// Whether a plan holds the value's contents.
static inline bool value_is_planned(const Routine *routine, const Value *value) {
    return value->producer && routine->nodes[value->producer->index].is_planned;
}
