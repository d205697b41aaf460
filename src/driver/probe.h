// Running one side of a comparison: as it is, or with inner values brought out and others put in their place.
#pragma once

#include "driver/load.h"
#include "driver/outline.h"

// A model, and how it is compiled.
typedef struct Subject {
    rabbet_model *model;
    const Options *options;
    const rabbet_host *host;
} Subject;

typedef struct Side {
    Subject subject;
    Outline outline;
    Tensor *inputs; // in order
} Side;

typedef struct Probe {
    ValueVector values;        // of the outlined graph
    const Tensor *substitutes; // what the readers of each get in its place; NULL to leave them be
} Probe;

// Compiles the model and runs it once. The results are its outputs, or the values of a probe that is not
// NULL, and last as long as the arena.
Error *side_run(Arena *arena, const Side *side, const Probe *probe, const Tensor **out_results);
