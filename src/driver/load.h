// From a file to a model, cut and fixed as the options ask.
#pragma once

#include "driver/options.h"
#include "formats/format.h"

struct rabbet_model {
    Model model;      // its arena is a root, which holds this struct
    const char *path; // NULL for a model from memory
    atomic_int references;
};

// Reads the file if `path` is not NULL, and otherwise a copy of the bytes.
Error *model_load(const char *path, Bytes bytes, const Options *options, rabbet_model **out_model);
// Keeps the model alive as long as the arena.
void model_keep(Arena *arena, rabbet_model *model);
// The same, but takes over the caller's reference. Accepts NULL.
void model_adopt(Arena *arena, rabbet_model *model);
// A handle in a new root for a model made from another, which it keeps alive. The caller gives it its graph.
rabbet_model *model_derive(Arena *root, rabbet_model *original);
void model_release(rabbet_model *model);

// Puts the model's path before the message. NULL stays NULL.
Error *model_error(const rabbet_model *model, Error *error);
