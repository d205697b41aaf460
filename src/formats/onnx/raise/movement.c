// Ops that move elements, in the forms that they had before attributes became inputs.
#include "formats/onnx/raise/raising.h"
#include "ops/slice.h"

enum { SLICE_STARTS = 1, SLICE_ENDS, SLICE_AXES, SLICE_STEPS };

Error *raise_axes_attribute(Raising *raising) {
    const Node *node = raising->node;
    const Value *axes = node_input(node, 1);
    // As an attribute, an empty list would mean that there is none.
    if (axes && tensor_count(&axes->tensor) == 0 &&
        value_rank(node->inputs[0]) == value_rank(node->outputs[0]))
        return raise_to(raising, node->inputs[0]);
    return raising_move_to_attribute(raising, 1, "axes", 13);
}

Error *raise_slice_attributes(Raising *raising) {
    const Value *steps = node_input(raising->node, SLICE_STEPS);
    for (int64_t i = 0; steps && i < MAX(tensor_count(&steps->tensor), 1); i++) {
        if (!value_is_constant(steps) || tensor_count(&steps->tensor) == 0 ||
            tensor_int(&steps->tensor, i) != 1)
            return raising_refuse(raising, 10, "with steps");
    }
    raising_set_input(raising, SLICE_STEPS, NULL);
    TRY(raising_move_to_attribute(raising, SLICE_STARTS, "starts", 10));
    TRY(raising_move_to_attribute(raising, SLICE_ENDS, "ends", 10));
    return raising_move_to_attribute(raising, SLICE_AXES, "axes", 10);
}

Error *raise_whole_shape(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    if (node_int(node, "start") == 0 && !raising_has(raising, "end"))
        return NULL;
    Value *start = build_size(builder, node_int(node, "start"));
    Value *end = build_size(builder, node_int_or(node, "end", INT64_MAX));
    return raise_to(raising, build(builder, "Slice", build(builder, "Shape", node->inputs[0]), start, end));
}

// ---- Reshape: without allowzero, a 0 in the target stands for the input's size on that axis ----

static bool zeros_mean_the_same(const Shape *input, const Shape *output) {
    if (shape_is_static(input) && shape_count(input) > 0)
        return true;
    for (int axis = 0; axis < output->rank; axis++) {
        if (output->dims[axis] <= 0 && !dim_same(output->dims[axis], shape_dim(input, axis)))
            return false;
    }
    return output->rank != RANK_UNKNOWN;
}

static bool may_hold_zero(const Tensor *list) {
    for (int64_t i = 0; i < tensor_count(list); i++) {
        if (tensor_element(list, i) == 0 || !dim_is_known(tensor_element(list, i)))
            return true;
    }
    return !shape_is_static(&list->shape);
}

Error *raise_reshape_copying_zeros(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    Value *target = node->inputs[1];
    if (node_int(node, "allowzero") && may_hold_zero(&target->tensor) &&
        !zeros_mean_the_same(value_shape(x), value_shape(node->outputs[0]))) {
        // The input gets a leading axis for each of the target's, of size 0 where that has a 0, and else 1.
        Value *ones = build(builder, "Abs", build(builder, "Sign", target));
        Value *flat = build_flat(builder, x);
        raising_set_input(
            raising, 0,
            build(builder, "Expand", flat, build_joined(builder, 0, VALUES(ones, build_size(builder, 1)))));
    }
    raising_drop(raising, "allowzero");
    return NULL;
}

// ---- Split ----

// Only ONNX's own num_outputs allows a short last part.
static bool may_be_uneven(const Node *node) {
    Dim size = shape_dim(value_shape(node->inputs[0]), (int)node_int(node, "axis"));
    if (dim_is_known(size))
        return size % node->output_count != 0;
    for (int i = 0; i < node->sources.count; i++) {
        const Node *source = node->sources.items[i];
        if (!node_is(source, "Split") || attribute_find(node_attributes(source), "num_outputs"))
            return true;
    }
    return false;
}

Error *raise_split(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    if (!node_input(node, 1) && may_be_uneven(node)) {
        Value *others = build_size(builder, node->output_count - 1);
        Value *size = build_dim(builder, node->inputs[0], (int)node_int(node, "axis"));
        Value *part = build(builder, "Div", build(builder, "Add", size, others),
                            build_size(builder, node->output_count));
        Value *last = build(builder, "Sub", size, build(builder, "Mul", part, others));
        raising_set_input(raising, 1,
                          build_joined(builder, 0, VALUES(build(builder, "Tile", part, others), last)));
    }
    raising_drop(raising, "num_outputs");
    return raising->opset < 13 ? raising_move_to_attribute(raising, 1, "split", 13) : NULL;
}

// ---- Pad and Resize, whose parameters were for every axis before opset 18 ----

// Puts rows of numbers for some axes, which lie end to end, into copies of `defaults`.
static Value *build_for_every_axis(Builder *builder, Value *defaults, Value *axes, Value *numbers, int rows) {
    Value *shape = build_ints(builder, INTS(rows, -1));
    Value *copies = build_ints(builder, INTS(rows, 1));
    Value *filled =
        build_with(builder, "ScatterElements", ATTRIBUTES(int_attribute("axis", 1)),
                   build(builder, "Expand", defaults, copies), build(builder, "Expand", axes, copies),
                   build(builder, "Reshape", numbers, shape));
    return build_flat(builder, filled);
}

// The number, once for each axis of `x`.
static Value *build_repeated(Builder *builder, Value *x, DType dtype, double number) {
    Value *rank = build(builder, "Shape", build(builder, "Shape", x));
    return build_filled(builder, dtype, number, rank);
}

Error *raise_pad(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *axes = node_input(node, PAD_AXES);
    if (axes) {
        Value *zeros = build_repeated(builder, node->inputs[0], RABBET_INT64, 0);
        raising_set_input(raising, PAD_PADS,
                          build_for_every_axis(builder, zeros, axes, node->inputs[PAD_PADS], 2));
        raising_set_input(raising, PAD_AXES, NULL);
    }
    if (raising->opset >= 11)
        return NULL;
    TRY(raising_move_to_attribute(raising, PAD_PADS, "pads", 11));
    return raising_move_to_float(raising, PAD_VALUE, "value", 11);
}

enum { ROI = 1, SCALES, SIZES };

static void resize_every_axis(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    Value *axes = build_ints(builder, node_ints(node, "axes"));
    for (int slot = ROI; slot <= SIZES; slot++) {
        Value *given = node_input(node, slot);
        if (!given)
            continue;
        Value *defaults =
            slot == SIZES ? build(builder, "Shape", x) : build_repeated(builder, x, given->tensor.dtype, 1);
        if (slot == ROI) {
            Value *ends = build_cast(builder, build_ints(builder, INTS(0, 1)), given->tensor.dtype);
            defaults = build(builder, "Mul", build_unsqueezed(builder, ends, 1), defaults);
        }
        raising_set_input(raising, slot,
                          build_for_every_axis(builder, defaults, axes, given, slot == ROI ? 2 : 1));
    }
    raising_drop(raising, "axes");
}

Error *raise_resize(Raising *raising) {
    if (raising_has(raising, "axes"))
        resize_every_axis(raising);
    // Before opset 13 these could not be omitted, but only empty.
    for (int slot = ROI; slot <= SCALES && raising->opset < 13; slot++) {
        if (!node_input(raising->node, slot))
            raising_set_input(raising, slot, build_floats(raising->builder, (Floats){0}));
    }
    return NULL;
}
