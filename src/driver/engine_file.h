// What compiling does for engine files: those that it is given, and those that it builds.
#pragma once

#include "driver/load.h"
#include "formats/engine/write.h"

// The options, with what the file was built with wherever the user has chosen nothing. `file` may be NULL.
Options engine_file_options(Arena *arena, const EngineFile *file, const Options *options);

// Whether the model is an engine file that these passes would leave as it is.
bool engine_file_is_optimized(const Model *model, const PassOptions *passes);

// Begins a file, to be compiled with these options unless others are given.
Error *engine_file_begin(Arena *arena, const char *path, const Model *model, const Graph *core,
                         const Options *options, const PassOptions *passes, EngineWriter **out_writer);
