// What the rest of Rabbet needs of a file format.
#pragma once

#include "ops/custom.h"

typedef struct Format Format;

// A file's graph in its own dialect, with nothing lost.
typedef struct Model {
    Arena *arena; // holds the graph and the mapped files
    const Format *format;
    Graph *graph;
    CustomKernels kernels; // the user's, which come before any lowering
    const void *record;    // the format's own
} Model;

typedef struct ModelFile {
    Bytes bytes;      // as long lived as the model
    const char *path; // NULL if the bytes came from memory; otherwise they are mapped
} ModelFile;

struct Format {
    const char *name;
    // By a glance at the content. A damaged file of this format should still be claimed, for the sake of
    // the reader's message.
    bool (*recognizes)(Bytes bytes);
    // Fills in the graph and the record. An op that Rabbet does not know is no failure.
    Error *(*read)(Model *model, const ModelFile *file);
    // Whether there is a lowering for the node's op. Its regions are not looked at.
    bool (*supports)(const Model *model, const Node *node);
    // Builds the core graph, with the same inputs and outputs, in the empty graph `core`, which may borrow
    // from the model. The model does not change, so many threads may lower it at once.
    Error *(*lower)(const Model *model, Graph *core);
};
