// How If and Loop arrange their operands. Captures come last, among the node's inputs and its bodies'.
//
//     If:    condition                      ->  results
//       each branch:                        ->  results
//     Loop:  trip count, condition, carried ->  carried, stacked
//       its body:  trip, condition, carried ->  condition, carried, one item of each stack
//
// A Loop's trip count and condition may be omitted. The body takes both as scalars, and its own
// condition is always obeyed. The types of the body's carried inputs must hold on every trip, so what changes
// has to be open there.
//
// A region that is invalid for the known shapes holds only Fail nodes, which give the error if it is run.
#pragma once

#include "graph/graph.h"

enum { IF_THEN, IF_ELSE };
enum { LOOP_TRIP, LOOP_CONDITION, LOOP_FIRST_CARRIED };

static inline int loop_carried_count(const Node *loop) {
    return loop->input_count - loop->capture_count - LOOP_FIRST_CARRIED;
}

// For the two things that an output may be.
Error *check_same_type(const Tensor *one, const Tensor *other, int port);

// Whether the error may be put off until the code that caused it runs.
static inline bool error_blames_the_model(const Error *error) {
    return error->status == RABBET_INVALID || error->status == RABBET_UNSUPPORTED;
}

// Replaces the region's work by the error, which it consumes. The outputs get the types of those of `like`,
// which may be the region itself. `source` is a node of the file, or NULL.
void region_make_failing(Graph *region, const Graph *like, const Node *source, Error *error);
bool region_fails(const Graph *region);
