// How If and Loop arrange their operands. Captures come last, among the node's inputs and its bodies'.
//
//     If:    condition                      ->  results
//       each branch:                        ->  results
//     Loop:  trip count, condition, carried ->  carried, stacked
//       its body:  trip, condition, carried ->  condition, carried, one item of each stack
//
// A Loop's trip count and condition may be omitted. The body's condition is always obeyed. The types of
// the body's carried inputs must hold on every trip, so what changes has to be open there.
#pragma once

#include "graph/graph.h"

enum { IF_THEN, IF_ELSE };
enum { LOOP_TRIP, LOOP_CONDITION, LOOP_FIRST_CARRIED };

static inline int loop_carried_count(const Node *loop) {
    return loop->input_count - loop->capture_count - LOOP_FIRST_CARRIED;
}
