// Makes one flat list of nodes from a GraphDef: only what some tensors or nodes need, with calls inlined. A
// function's nodes are named as TensorFlow's inliner names them, "call/node", and the call stays as a NoOp
// that waits for the function's effects.
#pragma once

#include "formats/tensorflow/ports.h"

typedef struct Flattener {
    Arena *arena;
    const Declarations *declarations;
    VECTOR(struct FlatNode *) nodes;
    Map by_name;
    Map by_original_name; // those of the outermost graph
    Map forwards;         // what stands for a tensor that is fed, or that an inlined call gave
    VECTOR(struct FlatNode *) pending;
    TensorflowNodes effects; // the NoOps of the inlined calls
    bool has_frames;         // or Switch nodes, among which inlined nodes would run when they should not
} Flattener;

// Adds a node that is kept in any case. Those added before the graph have the first choice of names.
TensorflowNode *flatten_add_node(Flattener *flattener, const char *name, const char *op);
Error *flatten_add_graph(Flattener *flattener, const TensorflowGraph *graph);
// These take the graph's names, such as "x:0" or "^init".
Error *flatten_feed(Flattener *flattener, const char *tensor, const TensorflowNode *placeholder);
Error *flatten_connect(Flattener *flattener, TensorflowNode *reader, const char *input);

// The nodes that the added ones need, and those themselves.
Error *flatten_finish(Flattener *flattener, TensorflowNodes *out_nodes);
// A node that is kept, by its name in the result or else in the graph. NULL if there is none.
TensorflowNode *flatten_find(const Flattener *flattener, const char *name);
TensorflowNode *flatten_find_original(const Flattener *flattener, const char *name);
