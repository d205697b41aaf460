// Builds a graph of ours from a GraphDef, with a region for each function that it uses.
#pragma once

#include "formats/tensorflow/ports.h"
#include "formats/tensorflow/records.h"
#include "formats/tensorflow/tensors.h"

enum { MAX_EXPANDED_NODES = 1 << 20 }; // with every use of a function written out

// A GraphDef, and what is known beside it.
typedef struct GraphSource {
    TensorflowGraph *proto;
    Declarations declarations;
    TensorDecoder decoder;
    Map variables; // TensorflowVariable, by the name of a node of the outermost graph
} GraphSource;

Error *tensorflow_read_graph(GraphSource *source, Graph *graph);
