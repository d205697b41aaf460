// What Slice and Pad do along each axis, for back ends that run them.
#pragma once

#include "ops/op.h"

// What is taken along one axis.
typedef struct Span {
    int64_t first;
    int64_t step;
    Dim count;
} Span;

enum { PAD_PADS = 1, PAD_VALUE, PAD_AXES };

typedef enum PadMode { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } PadMode;

typedef struct Padding {
    int mode;
    Dim before[MAX_RANK];
    Dim after[MAX_RANK];
} Padding;

// These check a call, and read what is known of it.
Error *slice_resolve(const OpCall *call, Span out_spans[MAX_RANK]);
Error *pad_resolve(const OpCall *call, Padding *out_padding);
// For a border that must be made from an axis that has been cropped away.
Error *pad_empty_axis_error(int axis);
