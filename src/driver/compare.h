// Runs two models, or one model in two ways, on the same inputs, and measures how far apart they are.
#pragma once

#include "driver/probe.h"

struct rabbet_comparison {
    Arena *arena; // a root, which holds this struct
    Differences outputs;
    Differences layers;
    double tolerance;
};

// `inputs` are the reference's, in order.
Error *models_compare(Subject reference, Subject other, const rabbet_tensor *const *inputs, bool by_layer,
                      rabbet_comparison **out_comparison);
