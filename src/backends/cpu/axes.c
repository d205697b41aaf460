#include "backends/cpu/axes.h"

static bool continues(const Axis *inner, const Axis *outer) {
    for (int operand = 0; operand < AXES_MAX_OPERANDS; operand++) {
        if (outer->strides[operand] != inner->strides[operand] * inner->extent)
            return false;
    }
    return true;
}

Axes axes_merge(const Shape *shape, int operand_count, int64_t (*strides)[MAX_RANK]) {
    Axes axes = {operand_count};
    for (int i = shape->rank - 1; i >= 0; i--) {
        Axis axis = {shape->dims[i]};
        for (int operand = 0; operand < operand_count; operand++)
            axis.strides[operand] = strides[operand][i];
        if (axes.count > 0 && continues(&axes.items[axes.count - 1], &axis))
            axes.items[axes.count - 1].extent *= axis.extent;
        else if (axis.extent != 1)
            axes.items[axes.count++] = axis;
    }
    return axes;
}

Axis axes_take(Axes *axes, int index) {
    if (index >= axes->count)
        return (Axis){1};
    Axis axis = axes->items[index];
    axes->count--;
    memmove(&axes->items[index], &axes->items[index + 1], (axes->count - index) * sizeof(Axis));
    return axis;
}

int64_t axes_positions(const Axes *axes) {
    int64_t positions = 1;
    for (int i = 0; i < axes->count; i++)
        positions *= axes->items[i].extent;
    return positions;
}
