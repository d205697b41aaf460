// Copying boxes of elements between strided layouts, on every thread: the work of Transpose, Concat, Slice
// and their like.
#pragma once

#include "backends/cpu/axes.h"
#include "backends/cpu/step.h"

// One side of a copy. Its offset and strides count elements, and a stride may be 0 or negative.
typedef struct BoxSide {
    const Value *value;
    int64_t offset;
    int64_t strides[MAX_RANK];
} BoxSide;

typedef struct Boxes {
    const Kernels *kernels;
    VECTOR(struct Box *) boxes;
    int64_t bytes;
    double cycles;
    int64_t tasks;
} Boxes;

// The whole of a value, with the strides that its shape gives it.
BoxSide box_side(const Planner *planner, const Value *value);

Boxes *boxes_create(Planner *planner);
// Adds a copy whose target overlaps no other's. A source without a value is zeros.
void boxes_add(Planner *planner, Boxes *boxes, const Shape *shape, const BoxSide *from, const BoxSide *to);
// Likewise, to fill a whole value. If that is a stretch of the source as it lies, it becomes a view instead.
void boxes_add_or_view(Planner *planner, Boxes *boxes, const BoxSide *from, const Value *result);
// Adds the job, if there is anything to copy.
void boxes_plan(Planner *planner, Boxes *boxes, const char *name);
