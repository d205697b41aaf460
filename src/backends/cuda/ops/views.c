// Ops that only change strides, and Concat, which has each operand written straight to its place.
#include "ops/operators.h"

static Tensor input_tensor(Planner *planner) {
    return settle(planner, input_term(planner, 0));
}

static void plan_reshape(Planner *planner) {
    Tensor reshaped = settle_reshaped(planner, input_term(planner, 0), result_shape(planner, 0));
    define_result(planner, 0, leaf(planner, reshaped));
}

static void plan_transpose(Planner *planner) {
    Tensor input = input_tensor(planner);
    int rank = input.shape.rank;
    int order[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis_from_front(node_item(planner->node, "perm", axis, rank - 1 - axis), rank);
    define_result(planner, 0, leaf(planner, tensor_permute(input, order)));
}

static void plan_expand(Planner *planner) {
    Shape shape = result_shape(planner, 0);
    define_result(planner, 0, leaf(planner, tensor_broadcast(input_tensor(planner), &shape)));
}

static void plan_slice(Planner *planner) {
    enum { STARTS = 1, AXES = 3, STEPS };
    Tensor tensor = input_tensor(planner);
    Shape shape = result_shape(planner, 0);
    for (int64_t i = 0; i < input_length(planner, STARTS); i++) {
        int axis =
            axis_from_front(input_length(planner, AXES) ? input_integer(planner, AXES, i) : i, shape.rank);
        int64_t size = tensor.shape.dims[axis];
        int64_t start = input_integer(planner, STARTS, i);
        start += start < 0 ? size : 0;
        tensor = tensor_slice(tensor, axis, CLAMP(start, 0, size - 1), shape.dims[axis]);
        // A step that takes one element may be long enough to overflow.
        if (input_length(planner, STEPS) && shape.dims[axis] > 1)
            tensor.strides[axis] *= input_integer(planner, STEPS, i);
    }
    define_result(planner, 0, leaf(planner, tensor));
}

static void plan_split(Planner *planner) {
    Tensor input = input_tensor(planner);
    int axis = axis_from_front(node_int(planner->node, "axis"), input.shape.rank);
    int64_t start = 0;
    for (int port = 0; port < host->node_output_count(planner->node); port++) {
        int64_t count = result_shape(planner, port).dims[axis];
        define_result(planner, port, leaf(planner, tensor_slice(input, axis, start, count)));
        start += count;
    }
}

static void plan_concat(Planner *planner) {
    int count = host->node_input_count(planner->node);
    Shape shape = result_shape(planner, 0);
    int axis = axis_from_front(node_int(planner->node, "axis"), shape.rank);
    DType dtype = result_dtype(planner);
    bool is_narrow = false;
    for (int slot = 0; slot < count; slot++)
        is_narrow |= input_term(planner, slot)->is_narrow;
    Tensor joined = scratch_tensor(planner, dtype, is_narrow ? working_type(planner, dtype) : dtype, shape);
    int64_t start = 0;
    for (int slot = 0; slot < count; slot++) {
        Term *part = input_term(planner, slot);
        if (shape_count(&part->shape) == 0)
            continue;
        assign(planner, tensor_slice(joined, axis, start, part->shape.dims[axis]), copy_of(planner, part));
        start += part->shape.dims[axis];
    }
    define_result(planner, 0, leaf(planner, joined));
}

const Operator view_operators[] = {
    {"Concat", plan_concat},
    {"Expand", plan_expand},
    {"Flatten", plan_reshape},
    {"Identity", plan_reshape},
    {"Reshape", plan_reshape},
    {"Slice", plan_slice},
    {"Split", plan_split},
    {"Squeeze", plan_reshape},
    {"Transpose", plan_transpose},
    {"Unsqueeze", plan_reshape},
    {0},
};
