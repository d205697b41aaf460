// What the two halves of restating share: nesting.c decides where in a graph's copy each node goes, and
// restate.c makes the nodes and copies the functions that they call.
#pragma once

#include "formats/format.h"
#include "formats/tensorflow/restate/survey.h"

typedef struct Restater {
    const Model *model;
    Arena *scratch;
    Graph *root;
    Map copies;     // of functions, by address and wishes
    Map summaries;  // by the copy's address
    Map is_met;     // by the original's address
    int64_t budget; // the nodes that may still be made
} Restater;

// Fills a graph that has its inputs, and nothing else.
Error *restate_nodes(Restater *restater, Survey *survey, Graph *copy);

// Appends a node with unnamed outputs, which does some of the source's work.
Node *restate_add(Restater *restater, Graph *graph, const Node *source, const char *op_name, ValueList inputs,
                  int output_count);
Value *restate_integer(Restater *restater, Graph *graph, const Node *source, int32_t integer);
// Appends the copy of a node that is not TensorFlow 1's control flow.
Error *restate_node(Restater *restater, const Survey *survey, const Node *node, Graph *graph,
                    ValueList inputs, Node **out_copy);
// For a node that has just been given complete regions. A While has `wishes` for its body, and others NULL.
Error *restate_settle(Restater *restater, Node *node, const char *wishes);
