// Pad. The input is copied into the middle of the result. Constant borders are filled in the same job, and
// the other kinds are then copied from what the result already holds, an axis at a time.
#include "backends/cpu/boxes.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "ops/slice.h"

static bool supports(const Node *node, const char **out_reason) {
    return node_is(node, "Pad") && step_takes_whole_bytes(node->inputs[0], out_reason);
}

// Part of the result.
typedef struct Region {
    Shape shape;
    BoxSide side;
} Region;

// Where the input lies along an axis of the result.
static Range kept_range(const Padding *padding, int axis, int64_t whole) {
    int64_t begin = CLAMP(padding->before[axis], 0, whole);
    return (Range){begin, CLAMP(whole - padding->after[axis], begin, whole)};
}

// Indices count from the region's own start, and may lie outside it.
static Region slab(Region region, int axis, int64_t first, int64_t count) {
    region.shape.dims[axis] = count;
    region.side.offset += first * region.side.strides[axis];
    return region;
}

static void fill_borders(Planner *planner, Boxes *boxes, const BoxSide *filler, Region region, int axis,
                         Range kept) {
    Region before = slab(region, axis, 0, kept.begin);
    Region after = slab(region, axis, kept.end, region.shape.dims[axis] - kept.end);
    boxes_add(planner, boxes, &before.shape, filler, &before.side);
    boxes_add(planner, boxes, &after.shape, filler, &after.side);
}

// One border, going in the direction 1 or -1. A border longer than the input repeats what there is of
// itself, so each job doubles it.
static void copy_border(Planner *planner, PadMode mode, Region middle, int axis, int direction,
                        int64_t width) {
    int64_t size = middle.shape.dims[axis];
    mode = size == 1 ? PAD_EDGE : mode;
    for (int64_t done = 0; done < width;) {
        int64_t at_hand = mode == PAD_EDGE ? width : done + size - (mode == PAD_REFLECT);
        int64_t count = MIN(width - done, at_hand);
        int64_t edge = direction > 0 ? size - 1 + done : -done;
        int64_t first = direction > 0 ? edge + 1 : edge - count;
        int64_t sources[] = {
            [PAD_EDGE] = edge, [PAD_REFLECT] = 2 * edge - first, [PAD_WRAP] = first - direction * at_hand};
        Region to = slab(middle, axis, first, count);
        Region from = slab(middle, axis, sources[mode], count);
        from.side.strides[axis] *= mode == PAD_WRAP ? 1 : mode == PAD_REFLECT ? -1 : 0;
        Boxes *boxes = boxes_create(planner);
        boxes_add(planner, boxes, &to.shape, &from.side, &to.side);
        boxes_plan(planner, boxes, "pad");
        done += count;
    }
}

static void copy_borders(Planner *planner, const Padding *padding, const Shape *whole, Region filled) {
    for (int axis = whole->rank - 1; axis >= 0; axis--) {
        Range kept = kept_range(padding, axis, whole->dims[axis]);
        copy_border(planner, padding->mode, filled, axis, -1, kept.begin);
        copy_border(planner, padding->mode, filled, axis, 1, whole->dims[axis] - kept.end);
        filled = slab(filled, axis, -kept.begin, whole->dims[axis]);
    }
}

static Error *refuse_axis(void *axis, Pool *pool) {
    (void)pool;
    return pad_empty_axis_error(*(const int *)axis);
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    OpCall call = plan_op_call(planner, node);
    Padding padding;
    // The shape rule has passed this very call.
    error_free(pad_resolve(&call, &padding));
    const Tensor *value = op_input(&call, PAD_VALUE);
    BoxSide filler = {value && tensor_count(value) > 0 ? node->inputs[PAD_VALUE] : NULL};
    BoxSide from = box_side(planner, node->inputs[0]);
    const Shape *whole = plan_shape(planner, node->outputs[0]);
    Region middle = {*whole, box_side(planner, node->outputs[0])};
    Boxes *boxes = boxes_create(planner);
    for (int axis = 0; axis < whole->rank; axis++) {
        Range kept = kept_range(&padding, axis, whole->dims[axis]);
        if (padding.mode == PAD_CONSTANT) {
            fill_borders(planner, boxes, &filler, middle, axis, kept);
        } else if (kept.begin == kept.end) {
            plan_call(planner, "pad", refuse_axis, arena_copy(planner->arena, &axis, sizeof axis));
            return;
        }
        middle = slab(middle, axis, kept.begin, kept.end - kept.begin);
        from.offset += CLAMP(-padding.before[axis], 0, call.inputs[0]->shape.dims[axis]) * from.strides[axis];
    }
    boxes_add(planner, boxes, &middle.shape, &from, &middle.side);
    boxes_plan(planner, boxes, "pad");
    if (padding.mode != PAD_CONSTANT)
        copy_borders(planner, &padding, whole, middle);
}

const StepKind pad_step = {supports, NULL, plan};
