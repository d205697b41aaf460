// Writes an engine file: first the optimized graph's weights, then packed weights as compiling makes them.
#pragma once

#include "formats/engine/engine.h"

typedef struct EngineWriter EngineWriter;

// The graph has not been compiled, so it has all its weights. The file is discarded with the arena unless it
// is finished.
Error *engine_writer_begin(Arena *arena, const char *path, const Model *model, const Graph *core,
                           const EngineSettings *settings, EngineWriter **out_writer);
// For PackCache.keep. A failure is reported when the file is finished.
void engine_writer_keep(void *context, uint64_t key, Bytes packed);
Error *engine_writer_finish(EngineWriter *writer);
