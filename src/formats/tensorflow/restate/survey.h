// What restating must know of a graph before it begins.
#pragma once

#include "formats/tensorflow/liveness.h"

// What becomes of a graph's output. A string of these has one for each.
enum { WISH_KEEP = 'k', WISH_DROP = 'd', WISH_HAND_ON = 'h' /* the input at its place stands in for it */ };

// Merges that close the same branches, and become one node so that no work is done twice.
typedef struct Join {
    struct Join *leader; // a union-find tree
    const Fork *fork;
    NodeVector merges; // of a root
} Join;

typedef struct Survey {
    const Graph *graph;
    const char *wishes;
    Liveness liveness;
    NodeVector roots;    // the nodes that run though nothing reads them
    bool *is_needed;     // by node
    bool *is_awaited;    // by node: it is a root or a control input
    bool *is_read;       // by value
    bool *is_reference;  // by value: it stands for a TensorFlow 1 variable
    const Node **arrays; // by node: the TensorArrayV2 whose flow a Const begins
    Join **joins;        // by node: the root, for a Merge of branches
} Survey;

Error *survey_graph(Arena *arena, const Graph *graph, const char *wishes, Survey *out_survey);

// Where `assumed` holds: the input that a Merge is certain to pass on. If there is none it gives NULL, and
// the fork that must be decided first, or NULL too if all are dead.
const Value *survey_merged(const Survey *survey, const Node *merge, const Condition *assumed, int *out_slot,
                           const Fork **out_open);
