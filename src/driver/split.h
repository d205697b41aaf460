// From a model to its parts: the engines, and the nodes left between them.
#pragma once

#include "driver/load.h"
#include "partition/parts.h"

enum { DEFAULT_MIN_NODES = 3 };

typedef struct SplitPart {
    rabbet_part summary;
    Part part;
} SplitPart;

struct rabbet_partition {
    Arena *arena; // a root, which holds this struct
    rabbet_model *model;
    VECTOR(SplitPart) parts; // the main graph's first
    Tensor *types;           // by the index of a value of the main graph, for those that cross a boundary
};

Error *model_split(rabbet_model *model, const Options *options, const rabbet_host *host,
                   rabbet_partition **out_split);
// `backend` is NULL for nodes that are left out, whose reasons are then read by their indices.
void split_add_part(rabbet_partition *split, const Part *part, const char *backend, const Node *parent,
                    const char *const *reasons_by_node);
// The model keeps the whole one alive.
Error *split_extract(const rabbet_partition *split, int index, rabbet_model **out_model);
