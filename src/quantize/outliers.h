// In transformers, a few channels of a product's input can be many times larger than the rest, and would take
// most of its grid. Those channels are scaled down before they are rounded, and their weights up.
#pragma once

#include "graph/graph.h"

typedef struct Outliers {
    int64_t channels; // along the last axis; 0 if they are not watched
    float *peaks;     // the largest magnitude in each
    float bound;      // to which higher peaks are brought down, or 0 if none stands out
} Outliers;

Outliers outliers_create(Arena *arena, int64_t channels);
// Takes in whole rows of channels. Values that are not finite are passed over.
void outliers_watch(Outliers *outliers, const float *values, int64_t count);
// Sets the bound, once the peaks are in.
void outliers_settle(Outliers *outliers);

// What a channel is multiplied by. `outliers` may have no bound.
static inline float outliers_factor(const Outliers *outliers, int64_t channel) {
    return outliers->bound > 0 && outliers->peaks[channel] > outliers->bound
               ? outliers->bound / outliers->peaks[channel]
               : 1;
}

// A new constant with every channel's factor.
Value *outliers_factors(const Outliers *outliers, Graph *graph);
// A new matrix of weights that undoes them, with its channels along that axis.
Value *outliers_weights(const Outliers *outliers, Graph *graph, const Value *weights, int axis);
