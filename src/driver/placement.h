// Where each node of a file belongs: by a selection, or by what compiling the model does with it.
#pragma once

#include "driver/load.h"

typedef struct Placement {
    Verdict verdict;
    int group; // nodes of different groups cannot share an engine; 0 goes with any
} Placement;

typedef struct Placements {
    Arena *arena;
    const Model *model;
    const Selection *selection;
    StringVector backends; // in the order in which they claim
    Map by_node;
} Placements;

Error *placements_find(Arena *arena, rabbet_model *model, const Options *options, const rabbet_host *host,
                       Placements *out_placements);
Placement placement_of(const Placements *placements, const Node *node);
