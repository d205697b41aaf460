// The axes of a piece of work over several strided operands, merged where they can be. Unlike a Walk, it
// can be entered anywhere, as a task must.
#pragma once

#include "graph/shape.h"

enum { AXES_MAX_OPERANDS = 12 };

typedef struct Axis {
    int64_t extent;
    int64_t strides[AXES_MAX_OPERANDS];
} Axis;

// Innermost first. None has an extent of 1.
typedef struct Axes {
    int operand_count;
    int count;
    Axis items[MAX_RANK];
} Axes;

// For a shape that is not empty, with a stride along each axis for each operand.
Axes axes_merge(const Shape *shape, int operand_count, int64_t (*strides)[MAX_RANK]);
// Removes an axis and returns it. Past the last, that is one with an extent of 1 and strides of 0.
Axis axes_take(Axes *axes, int index);
int64_t axes_positions(const Axes *axes);

// Each operand's offset at a position, counted with the innermost axis fastest.
static inline void axes_locate(const Axes *axes, int64_t position, int64_t *out_offsets) {
    for (int operand = 0; operand < axes->operand_count; operand++)
        out_offsets[operand] = 0;
    for (int i = 0; i < axes->count; i++) {
        const Axis *axis = &axes->items[i];
        int64_t index = position;
        if (i + 1 < axes->count) {
            index = position % axis->extent;
            position /= axis->extent;
        }
        for (int operand = 0; operand < axes->operand_count; operand++)
            out_offsets[operand] += index * axis->strides[operand];
    }
}
