// Opening the model that a call names, cut and fixed as its options and feeds say.
#pragma once

#include "command.h"
#include "feed.h"

typedef struct Loaded {
    rabbet_options *options;
    rabbet_model *model;
    Feeds feeds;
    double seconds; // that the library took to open it
} Loaded;

// Fails as a wrong call if the library has refused an option.
void check_option(rabbet_error *error);

// Fails as a wrong call if a model cannot be written under this name.
void check_extension(const char *path);

Loaded load_model(const Call *call);
void load_free(Loaded *loaded);

// The options alone, without the cuts. The caller frees them.
rabbet_options *load_options(const Call *call);
