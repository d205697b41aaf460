// Layers: convolutions, and products with a constant matrix, which are convolutions of one tap.
#pragma once

#include "ops/window.h"

typedef struct Layer {
    Convolution geometry;
    Tensor input;  // plain
    Term *weights; // filters first, and channels last
} Layer;

Term *layer_head(Planner *planner, Layer layer, Shape shape);
// Plans one product for terms that are each a layer of the same matrix plus a bias, as attention's query,
// key and value usually are, and replaces them with views of it. Otherwise it leaves them alone.
void layers_merge(Planner *planner, Term **terms, int count);

// Adds the tiled kernel, in each size of tile that might suit. The weights are plain.
void add_tiled_methods(Planner *planner, Methods *methods, const Layer *layer, const Tensor *weights,
                       const Term *tail, const Tensor *destination);
