// The geometry of convolutions and pools, for any number of spatial axes and for either layout.
//
// Along each axis, tap t of output position o lies at o * stride - pad_before + t * dilation in the input.
// In a transposed convolution the two change places: o is an input position, and the sum an output one.
#pragma once

#include "ops/op.h"

enum { MAX_SPATIAL_RANK = MAX_RANK - 2 };

#define CHANNELS_LAST_RULE INT_RULE("channels_last", 0)
// All but kernel_shape, which only pools require.
#define WINDOW_RULES                                                                                \
    STRING_RULE("auto_pad", "NOTSET"), OPTIONAL_RULE("pads", INTS), OPTIONAL_RULE("strides", INTS), \
        OPTIONAL_RULE("dilations", INTS), CHANNELS_LAST_RULE

// With static shapes, every field is a number of at most MAX_ELEMENTS, as is the dilated kernel's length.
typedef struct WindowAxis {
    Dim input;
    Dim output;
    Dim kernel;
    int64_t stride;
    int64_t dilation;
    Dim pad_before; // never negative
    // With ceil_mode the last window may reach past it. Negative only for a transposed convolution whose
    // output is longer than its taps reach.
    Dim pad_after;
} WindowAxis;

// Where a tap of an output position lies in the input, or in its padding.
static inline int64_t axis_position(const WindowAxis *axis, int64_t output, int64_t tap) {
    return output * axis->stride - axis->pad_before + tap * axis->dilation;
}

static inline bool axis_holds(const WindowAxis *axis, int64_t position) {
    return (uint64_t)position < (uint64_t)axis->input;
}

// How many of an output position's taps lie before a position in the input.
static inline int64_t axis_taps_before(const WindowAxis *axis, int64_t output, int64_t position) {
    int64_t distance = MAX(position - axis_position(axis, output, 0), 0);
    return MIN(axis->dilation == 1 ? distance : divide_up(distance, axis->dilation), axis->kernel);
}

typedef struct Window {
    int rank; // of the spatial axes; RANK_UNKNOWN if nothing tells it
    bool channels_last;
    Dim batch;
    Dim channels; // of the input
    WindowAxis axes[MAX_SPATIAL_RANK];
} Window;

// Checks and resolves the attributes of a Conv, a ConvTranspose or a pool. `weights` is NULL for a pool,
// and a pool with no kernel_shape is a global one. Shapes may be open.
Error *window_resolve(const Node *node, const Shape *input, const Shape *weights, Window *out_window);
// In the window's layout.
Shape window_output_shape(const Window *window, Dim channels);
// The size of the kernel. For static shapes; a double, since a pool's may be beyond any integer.
double window_taps(const Window *window);

// A static N C ... or N ... C tensor with its spatial axes taken as one. Steps count elements.
typedef struct Images {
    int64_t count;
    int64_t channels;
    int64_t positions;
    int64_t channel_step;
    int64_t position_step;
} Images;

// For a known rank of at least 2.
static inline int channel_axis(const Node *node, int rank) {
    return node_int(node, "channels_last") ? rank - 1 : 1;
}

// In the node's layout. A list is taken to have one channel.
Images images_of(const Node *node, const Shape *shape);

static inline int64_t images_offset(const Images *images, int64_t image, int64_t channel) {
    return image * images->channels * images->positions + channel * images->channel_step;
}
