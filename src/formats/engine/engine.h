// Engine files: an optimized core graph, its weights, and a cache of packed weights.
//
// The dialect is the core's, and lowering only builds each node again, which checks it. Three ops are added.
// ReadState gives a state's value as a run begins, and WriteState takes the next, so that such a model is cut
// like any other. Output gives an output a name that its value does not have.
#pragma once

#include "base/text.h"
#include "formats/format.h"
#include "graph/selection.h"
#include "graph/store.h"

#define ENGINE_DOMAIN "rabbet"
#define STATE_NUMBER "state"
#define STATE_INITIAL "initial"
#define SOURCE_NATURE "rabbet.nature"

// What the file was built with.
typedef struct EngineSettings {
    PassOptions passes;
    StringVector backends;
    Selection selection;
    rabbet_precision precision;
    size_t workspace_limit;
} EngineSettings;

typedef struct EngineFile {
    Store store;
    EngineSettings settings;
    bool is_of_this_release;
    int state_count;
} EngineFile;

extern const Format engine_format;

// NULL for a model in another format.
static inline const EngineFile *engine_file_of(const Model *model) {
    return model->format == &engine_format ? model->record : NULL;
}

static inline bool node_is_engine_op(const Node *node, const char *op_name) {
    return node_is(node, op_name) && text_equal(node->domain, ENGINE_DOMAIN);
}

// A file must not choose what code is loaded, so it names no back end by its path.
bool engine_can_name_backend(const char *name);

Error *engine_read(Model *model, const ModelFile *file);
Error *engine_lower(const Model *model, Graph *core);
