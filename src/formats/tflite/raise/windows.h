// What convolutions and pools share. TFLite has them for two or three spatial axes, with the channels last,
// and pads them in two ways only.
#pragma once

#include "formats/tflite/raise/raising.h"
#include "ops/window.h"

typedef struct Layer {
    Window window; // of at least two axes
    Value *input;
    bool was_flat; // it had one spatial axis, and now has one of size 1 before that
} Layer;

static inline int64_t window_span(const WindowAxis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

// `weights` is NULL for a pool. Refuses a kernel of open size.
Error *layer_begin(Raising *raising, const Value *weights, Layer *out_layer);
// Replaces the node by a result that has the layer's axes.
Error *layer_finish(Raising *raising, const Layer *layer, Value *result);

// Whether TFLite's SAME pads it alike.
bool layer_is_same(const Raising *raising, const Layer *layer);
// The pads that make every window whole, as Pad takes them. Refuses those that depend on an open size.
Error *layer_pads(Raising *raising, const Layer *layer, Shape *out_before, Shape *out_after);
// The value itself if the pads are all zero.
Value *build_padded(Builder *builder, Value *value, const Shape *before, const Shape *after, double fill);
// Gives SAME, or else pads the input and gives VALID.
Error *layer_pad(Raising *raising, Layer *layer, double fill, int *out_padding);

// The axes between the batch and the channels, as a reduction takes them.
Value *build_spatial_axes(Builder *builder, int rank);
