// When each node of a graph runs, in TensorFlow 1's control flow.
//
// A Switch sends its data one way, and all that hangs on its other outputs is dead, up to a Merge. An Enter
// takes a value into a frame, whose nodes run on each trip of a loop, and an Exit takes one out. So a node
// runs on a condition: the frames that it lies in, and the ways that must be taken.
#pragma once

#include "graph/graph.h"

typedef enum FlowRole {
    FLOW_NONE,
    FLOW_SWITCH,
    FLOW_MERGE,
    FLOW_ENTER,
    FLOW_EXIT,
    FLOW_NEXT_ITERATION,
    FLOW_LOOP_CONDITION,
} FlowRole;

FlowRole tensorflow_flow_role(const Node *node);

// What Switches choose by, or a frame, which has one way: in.
typedef struct Fork {
    int number;               // they are numbered as the graph's order meets them
    const Value *selector;    // NULL for a frame
    int indexed_ways;         // 0 if the selector is a boolean, for which way 1 is true
    const struct Fork *frame; // the innermost around it, or NULL
    // Of a frame:
    const struct Fork *trip; // the fork of its LoopCond
    NodeVector merges;       // one for each value that it carries
} Fork;

// A set of ways, the latest fork first. NULL is "always". Equal sets are one object.
typedef struct Condition {
    const Fork *fork;
    int way;
    const struct Condition *rest;
    int size;
    int number; // above 0
} Condition;

extern const Condition condition_never;

typedef struct Liveness {
    Arena *arena;
    const Condition **of_node; // by index
    const Condition **of_value;
    int64_t *known; // by value: a constant boolean or index, or else -1
    int fork_count;
    Map conditions;
} Liveness;

// With `trusts_defaults`, the ways that a constant or a PlaceholderWithDefault rules out are never taken.
Error *liveness_find(Arena *arena, const Graph *graph, bool trusts_defaults, Liveness *out_liveness);

// The condition with one more way.
const Condition *condition_with(Liveness *liveness, const Condition *condition, const Fork *fork, int way);
// -1 if the condition says nothing of the fork.
int condition_way(const Condition *condition, const Fork *fork);
// The innermost, or NULL.
const Fork *condition_frame(const Condition *condition);
// False if `assumed` rules the condition out. Otherwise it gives the earliest fork that is still open, or
// NULL if the condition is certain.
bool condition_may_hold(const Condition *condition, const Condition *assumed, const Fork **out_open);

// The slot in which a loop's Merge reads a NextIteration. It is -1 for any other node.
int tensorflow_back_slot(const Node *node);
