// What a user has asked for. The pipelines in this folder read it.
#pragma once

#include "base/text.h"
#include "graph/selection.h"
#include "ops/custom.h"
#include "passes/passes.h"
#include "quantize/request.h"
#include "runtime/program.h"

typedef struct InputOption {
    const char *name;
    DType dtype;
} InputOption;

typedef struct ShapeOption {
    const char *input;
    Shape shape;
} ShapeOption;

typedef struct ConstantOption {
    const char *input;
    Tensor value; // whose data is the user's
} ConstantOption;

typedef struct DimOption {
    const char *name;
    int64_t size;
} DimOption;

// Changes a core graph between lowering and optimizing. It may be called again, on the same graph made anew.
typedef struct CoreEditor {
    void (*edit)(const void *context, Graph *core);
    const void *context;
} CoreEditor;

typedef struct rabbet_options {
    Arena *arena;
    VECTOR(InputOption) inputs;
    StringVector outputs;
    VECTOR(ShapeOption) shapes;
    VECTOR(DimOption) dims;
    VECTOR(ConstantOption) constants;
    const char *signature;
    CustomKernels kernels;
    bool copies_files;

    StringVector backends;
    Selection selection;
    int min_engine_nodes;
    int max_engines;
    rabbet_precision precision;
    bool has_precision; // the user chose it
    size_t workspace_limit;
    size_t memory_limit;
    int threads;
    Pool *pool;
    Warnings warnings;
    CoreEditor editor; // the driver's own, which users cannot set

    bool simplifies;
    PassSet passes; // those asked for by name
    int opset;      // 0 if the user has not chosen
    bool has_channels_last_ends;
    const char *extension; // in the place of the path's, or NULL
    bool is_portable;

    Request quantizing;
} Options;

static inline const Options *options_or_defaults(const Options *options) {
    static const Options defaults = {0};
    return options ? options : &defaults;
}
