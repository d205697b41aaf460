// A layer computes any block of a channels-last image from windows of another, and puts it wherever it is
// told. So the same convolution can run alone, in bands with its neighbours, or as a phase of a transposed
// one.
#pragma once

#include "backends/cpu/kernels/plane.h"
#include "backends/cpu/step.h"

typedef struct LayerTask {
    Range pixels;
    Range filters; // all of them, or what the layer's own split gives
    const float *input;
    // Both begin at the first of the pixels, and at filter 0.
    float *output;
    Epilogue epilogue;
    void *scratch;
} LayerTask;

// Each kind keeps the rest of its plan in a struct that begins with this.
typedef struct Layer Layer;
struct Layer {
    const char *name;
    void (*compute)(const Layer *layer, const LayerTask *task);
    Plane plane;
    int64_t filters; // the channels of the output
    const Kernels *kernels;
    size_t scratch_bytes;

    // How it shares its work between threads when it runs alone. Rows are pixels, and columns filters.
    int64_t tasks;
    Block (*block)(const Layer *layer, int64_t task);
    int64_t pixel_unit;
    int64_t filter_unit;
    int64_t filter_parts;
};

// Shares out the pixels, and the filters too if pixels are few. Does nothing for an empty output.
void layer_split(Layer *layer, const Planner *planner, double vector_cycles, int64_t pixel_unit,
                 int64_t filter_unit);

static inline bool layer_is_empty(const Layer *layer) {
    return plane_pixels(&layer->plane) == 0 || layer->filters == 0;
}

// ---- The layers that have no weights. Those that do are in filters.h. ----

// `node` is a pool, and the plane has no third axis.
Layer *pooling_layer(Planner *planner, const Node *node, Plane plane);
// Moves the channels of N C H W images to the end.
Layer *interleaving_layer(Planner *planner, const Shape *output);
// Multiplies N H W C images by a gate of N 1 1 C or 1 1 1 C.
Layer *gating_layer(Planner *planner, const Shape *output, const Value *gate);
// Writes each channel of the input of a convolution so many times.
Layer *repeating_layer(Planner *planner, const Plane *convolution, int64_t times);
