// What a Resize does along each axis, as tables of taps. Back ends can run the same tables.
#pragma once

#include "ops/op.h"

// These are in the order of their names in resize_taps.c.
typedef enum ResizeMode { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC } ResizeMode;

typedef enum ResizeRounding { RESIZE_TIES_DOWN, RESIZE_TIES_UP, RESIZE_FLOOR, RESIZE_CEIL } ResizeRounding;

typedef enum ResizeMapping {
    RESIZE_HALF_PIXEL,
    RESIZE_HALF_PIXEL_SYMMETRIC,
    RESIZE_PYTORCH_HALF_PIXEL,
    RESIZE_ALIGN_CORNERS,
    RESIZE_ASYMMETRIC,
    RESIZE_CROP,
} ResizeMapping;

typedef struct ResizeAxis {
    Dim input;
    Dim output;
    double scale;
    double start; // the region of interest, as fractions of the input
    double end;
} ResizeAxis;

typedef struct Resize {
    ResizeMode mode;
    ResizeRounding rounding;
    ResizeMapping mapping;
    double cubic_coefficient;
    bool excludes_outside;
    bool antialiases;
    // Coordinates are otherwise rounded to float at each step, as in the runtimes that models are made
    // with. That decides which way a nearest neighbour falls.
    bool is_precise;
    int rank; // may be unknown
    ResizeAxis axes[MAX_RANK];
} Resize;

// Checks a call and reads what is known of it. The region of interest is read only if it has data.
Error *resize_resolve(const OpCall *call, Resize *out_resize);

// Output i is the weighted sum of the taps from starts[i] up to starts[i + 1]. It has none if it is to be
// the extrapolation value, and otherwise just one in nearest mode.
typedef struct ResizeTaps {
    int64_t *starts;
    int64_t *sources;
    double *weights;
    bool is_identity;
} ResizeTaps;

// For a static axis that is not empty.
ResizeTaps resize_taps(Arena *arena, const Resize *resize, int axis);
// Lists the axes that change, in the order that costs least, and returns how many there are.
int resize_order_passes(const Resize *resize, const ResizeTaps *taps, int *out_axes);
