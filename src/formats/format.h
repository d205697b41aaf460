// What the rest of Rabbet needs of a file format.
#pragma once

#include "graph/nature.h"
#include "ops/custom.h"
#include "passes/passes.h"

typedef struct Format Format;

// A file's graph in its own dialect, with nothing lost.
typedef struct Model {
    Arena *arena; // holds the graph and the mapped files
    const Format *format;
    Graph *graph;
    CustomKernels kernels;     // the user's, which come before any lowering
    const void *record;        // the format's own
    bool is_as_read;           // the graph is all that the file holds, and no more
    bool has_other_signatures; // and the user did not choose among them
    bool has_stale_shapes; // an input's shape has changed since the file declared those of computed values
    // 0, unless the model is lowered only to be raised to its own format at this opset. Lowering may then
    // keep whole what it would expand.
    int target_opset;
    // Of an engine file: the nodes of the model that it was built from, which are its own nodes' sources.
    const Graph *origin;
    bool checks_weights_later; // so lowering need not read an engine file's
} Model;

// The graph whose nodes users know by name.
static inline const Graph *model_as_written(const Model *model) {
    return model->origin ? model->origin : model->graph;
}

typedef struct ModelFile {
    Bytes bytes;           // as long lived as the model
    const char *path;      // NULL if the bytes came from memory; otherwise they are mapped
    const char *signature; // the entry point that the user chose, or NULL
    bool is_copied;        // the files beside it must be opened by file_map_copy too
} ModelFile;

typedef struct Extension {
    const char *suffix;
    bool is_text;
} Extension;

// A version of a format's set of ops.
typedef struct Target {
    int opset;
    int better_opset;   // after a refusal: a later one that lacks less, or 0
    bool makes_hybrids; // TFLite's layers with quantized weights are to round their inputs as they run
} Target;

struct Format {
    const char *name;
    bool has_signatures;
    bool has_channels_last; // the layout of its convolutions and pools
    bool has_opsets;        // that users may choose among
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
    // The zone of each of a graph's nodes, by index. The member may be NULL.
    const int *(*find_zones)(const Graph *graph, Arena *arena);
    // Copies the graph into a form that is simpler to lower, which `lower` is then given in its place. The
    // member may be NULL.
    Error *(*restate)(const Model *model, Arena *arena, Graph **out_graph);
    // Builds the core graph, with the same inputs and outputs, in the empty graph `core`, which may borrow
    // from the model. The model does not change, so many threads may lower it at once.
    Error *(*lower)(const Model *model, Graph *core);
    // Fails if these nodes of the model's graph cannot be a model apart from the rest. The member may be
    // NULL.
    Error *(*check_part)(const Model *whole, const NodeVector *nodes, Arena *scratch);

    // Those of the files that it writes, ending with an empty one.
    const Extension *extensions;
    // Formats with one `lower` share a dialect. This fails if a model of another such format cannot be
    // written as it is. The member is NULL for a format that has its dialect to itself.
    Error *(*check_expressible)(const Model *model, Arena *scratch);
    // Writes a graph in this format's dialect, and what its records hold. Values have the names that they are
    // to have in the file. The file appears whole or not at all, with any others that it needs.
    Error *(*write)(const Model *model, Arena *scratch, const char *path, const Extension *extension);
    // Makes a model in this format from the core graph of `source`, which may be in any. The result has the
    // source's inputs and outputs, borrows from it, and takes over the core graph and its arena. What the
    // target cannot express is refused all at once.
    Error *(*raise)(const Model *source, Graph *core, Target *target, Model *out_model);
    // The opset that a model is raised to unless the user chooses: its own, if it has one.
    int (*natural_opset)(const Model *source);
    // The passes that would not make a file of this opset simpler.
    PassSet (*unwanted_passes)(int opset);
};
