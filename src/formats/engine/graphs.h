// A manifest's graphs, to and from their messages.
#pragma once

#include "formats/engine/engine.h"
#include "formats/engine/schema.h"

// Fills in the graph, its state and its sources. `add_weight` is given each large constant, and returns its
// number.
Error *engine_write_graphs(Arena *arena, const Model *model, const Graph *core, EngineManifest *manifest,
                           int (*add_weight)(void *context, const Tensor *tensor), void *context);

// Gives the model its graph and its origin. The messages may go afterwards.
Error *engine_read_graphs(Model *model, const EngineManifest *manifest, const Store *store, bool is_mapped,
                          Arena *scratch);
