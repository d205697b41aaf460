// What the rest of Rabbet needs of a file format.
#pragma once

#include "graph/nature.h"
#include "ops/custom.h"

typedef struct Format Format;

// A file's graph in its own dialect, with nothing lost.
typedef struct Model {
    Arena *arena; // holds the graph and the mapped files
    const Format *format;
    Graph *graph;
    CustomKernels kernels; // the user's, which come before any lowering
    const void *record;    // the format's own
    bool is_as_read;       // the graph is all that the file holds, and no more
    bool has_stale_shapes; // an input's shape has changed since the file declared those of computed values
} Model;

typedef struct ModelFile {
    Bytes bytes;      // as long lived as the model
    const char *path; // NULL if the bytes came from memory; otherwise they are mapped
} ModelFile;

typedef struct Extension {
    const char *suffix;
    bool is_text;
} Extension;

struct Format {
    const char *name;
    // By a glance at the content. A damaged file of this format should still be claimed, for the sake of
    // the reader's message.
    bool (*recognizes)(Bytes bytes);
    // Fills in the graph and the record. An op that Rabbet does not know is no failure.
    Error *(*read)(Model *model, const ModelFile *file);
    // Whether there is a lowering for the node's op. Its regions are not looked at.
    bool (*supports)(const Model *model, const Node *node);
    // The body of the model's own function that the node calls, or NULL. The member may be NULL too.
    const Graph *(*callee)(const Model *model, const Node *node);
    NatureOf nature_of;
    // Builds the core graph, with the same inputs and outputs, in the empty graph `core`, which may borrow
    // from the model. The model does not change, so many threads may lower it at once.
    Error *(*lower)(const Model *model, Graph *core);

    // Those of the files that it writes, ending with an empty one.
    const Extension *extensions;
    // Writes a graph in this format's dialect, and what its records hold. Values have the names that they are
    // to have in the file. The file appears whole or not at all, with any others that it needs.
    Error *(*write)(const Model *model, Arena *scratch, const char *path, const Extension *extension);
};
