// The ops that copy boxes of elements, of any type that fills whole bytes.
#include "backends/cpu/boxes.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "ops/slice.h"
#include "ops/walk.h"

static void add_transpose(Planner *planner, Boxes *boxes, const Node *node) {
    BoxSide from = {node->inputs[0]};
    transposed_strides(node, plan_shape(planner, from.value), from.strides);
    boxes_add_or_view(planner, boxes, &from, node->outputs[0]);
}

static void add_concat(Planner *planner, Boxes *boxes, const Node *node) {
    int axis = node_axis(node, plan_shape(planner, node->outputs[0])->rank);
    BoxSide to = box_side(planner, node->outputs[0]);
    for (int slot = 0; slot < node->input_count; slot++) {
        const Shape *shape = plan_shape(planner, node->inputs[slot]);
        BoxSide from = box_side(planner, node->inputs[slot]);
        boxes_add(planner, boxes, shape, &from, &to);
        to.offset += shape->dims[axis] * to.strides[axis];
    }
}

static void add_split(Planner *planner, Boxes *boxes, const Node *node) {
    int axis = node_axis(node, plan_shape(planner, node->inputs[0])->rank);
    BoxSide from = box_side(planner, node->inputs[0]);
    for (int port = 0; port < node->output_count; port++) {
        boxes_add_or_view(planner, boxes, &from, node->outputs[port]);
        from.offset += plan_shape(planner, node->outputs[port])->dims[axis] * from.strides[axis];
    }
}

static void add_slice(Planner *planner, Boxes *boxes, const Node *node) {
    OpCall call = plan_op_call(planner, node);
    Span spans[MAX_RANK] = {{0}};
    // The shape rule has passed this very call.
    error_free(slice_resolve(&call, spans));
    BoxSide from = box_side(planner, node->inputs[0]);
    for (int axis = 0; axis < call.inputs[0]->shape.rank; axis++) {
        from.offset += spans[axis].first * from.strides[axis];
        from.strides[axis] *= spans[axis].step;
    }
    boxes_add_or_view(planner, boxes, &from, node->outputs[0]);
}

static void add_expand(Planner *planner, Boxes *boxes, const Node *node) {
    BoxSide from = {node->inputs[0]};
    broadcast_strides(plan_shape(planner, from.value), plan_shape(planner, node->outputs[0])->rank,
                      from.strides);
    boxes_add_or_view(planner, boxes, &from, node->outputs[0]);
}

typedef struct Movement {
    const char *op_name;
    const char *job_name;
    void (*add)(Planner *planner, Boxes *boxes, const Node *node);
} Movement;

static const Movement movements[] = {
    {"Transpose", "transpose", add_transpose},
    {"Concat", "concat", add_concat},
    {"Split", "split", add_split},
    {"Slice", "slice", add_slice},
    {"Expand", "expand", add_expand},
};

static const Movement *find_movement(const Node *node) {
    for (int i = 0; i < COUNT_OF(movements); i++) {
        if (node_is(node, movements[i].op_name))
            return &movements[i];
    }
    return NULL;
}

static bool supports(const Node *node, const char **out_reason) {
    return find_movement(node) && step_takes_whole_bytes(node->inputs[0], out_reason);
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    const Movement *movement = find_movement(node);
    Boxes *boxes = boxes_create(planner);
    movement->add(planner, boxes, node);
    boxes_plan(planner, boxes, movement->job_name);
}

const StepKind movement_step = {supports, NULL, plan};
