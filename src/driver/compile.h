// From a model to a program: lower, optimize, partition, and compile the engines.
#pragma once

#include "driver/load.h"
#include "runtime/session.h"

// `host` is what modules are given.
Error *model_compile(rabbet_model *model, const Options *options, const rabbet_host *host,
                     Program **out_program);
// Compiles the model for one session, which lasts as long as the arena.
Error *model_open_session(Arena *arena, rabbet_model *model, const Options *options, const rabbet_host *host,
                          Session **out_session);
// Writes the model as an engine file.
Error *model_build(rabbet_model *model, const char *path, const Options *options, const rabbet_host *host);

// The user's pool, or else a new one. It lasts as long as the arena.
Error *options_open_pool(Arena *arena, const Options *options, Pool **out_pool);
