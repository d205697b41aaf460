// Ops that read a shape, or give the same elements another one.
#include "ops/families.h"

// Finds the size that -1 stands for. Open dimensions on both sides cancel where they are the same symbol.
// So do zeros, which lets an empty batch be flattened as in TensorFlow.
static Error *solve_open_dim(const Shape *input, Shape *target, int open_axis) {
    Shape rest = *input;
    Dim divisor = 1;
    for (int axis = 0; axis < target->rank; axis++) {
        Dim dim = axis == open_axis ? 1 : target->dims[axis];
        for (int i = 0; i < rest.rank && (!dim_is_known(dim) || dim == 0); i++) {
            if (dim_same(rest.dims[i], dim))
                rest.dims[i] = dim = 1;
        }
        divisor = dim_multiply(divisor, dim);
    }
    target->dims[open_axis] = DIM_UNKNOWN;
    if (!dim_is_known(divisor) || rest.rank == RANK_UNKNOWN)
        return NULL;
    REQUIRE(divisor > 0, "the size of -1 is ambiguous in the empty shape %s", shape_text(target).text);

    Dim known = 1;
    Dim open = 1;
    for (int axis = 0; axis < rest.rank; axis++) {
        Dim *part = dim_is_known(rest.dims[axis]) ? &known : &open;
        *part = dim_multiply(*part, rest.dims[axis]);
    }
    REQUIRE(open != 1 || known % divisor == 0, "%s cannot be reshaped to %s", shape_text(input).text,
            shape_text(target).text);
    if (known % divisor == 0)
        target->dims[open_axis] = dim_multiply(open, known / divisor);
    return NULL;
}

static Error *infer_reshape(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Shape *target = &call->outputs[0]->shape;
    TRY(op_int_list(call, 1, target));
    int open_axis = -1;
    for (int axis = 0; axis < target->rank; axis++) {
        if (target->dims[axis] == -1) {
            REQUIRE(open_axis < 0, "the new shape has -1 twice");
            open_axis = axis;
        } else if (target->dims[axis] == 0 && !node_int(call->node, "allowzero")) {
            REQUIRE(input->rank == RANK_UNKNOWN || axis < input->rank,
                    "the new shape copies dimension %d, which %s lacks", axis, shape_text(input).text);
            target->dims[axis] = shape_dim(input, axis);
        }
    }
    if (open_axis >= 0)
        return solve_open_dim(input, target, open_axis);
    REQUIRE(!dim_differs(shape_count(input), shape_count(target)), "%s cannot be reshaped to %s",
            shape_text(input).text, shape_text(target).text);
    return NULL;
}

static Error *infer_flatten(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    call->outputs[0]->shape = shape_of_rank(2);
    if (input->rank == RANK_UNKNOWN)
        return NULL;
    int axis = input->rank;
    if (node_int(call->node, "axis") != input->rank)
        TRY(op_axis(call, "axis", input->rank, &axis));
    call->outputs[0]->shape = SHAPE(shape_product(input, 0, axis), shape_product(input, axis, input->rank));
    return NULL;
}

static Error *infer_squeeze(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Shape *output = &call->outputs[0]->shape;
    Shape axes;
    TRY(op_int_list(call, 1, &axes));
    // With no axes it drops every 1, and an open dimension may be one.
    bool drops_all = axes.rank == 0;
    if (input->rank == RANK_UNKNOWN || !shape_is_static(drops_all ? input : &axes))
        return NULL;
    unsigned named = 0;
    TRY(op_axis_mask(&axes, input->rank, &named));
    output->rank = 0;
    for (int axis = 0; axis < input->rank; axis++) {
        bool is_dropped = drops_all ? input->dims[axis] == 1 : named >> axis & 1;
        REQUIRE(!is_dropped || !dim_differs(input->dims[axis], 1), "axis %d of %s is not of size 1", axis,
                shape_text(input).text);
        if (!is_dropped)
            output->dims[output->rank++] = input->dims[axis];
    }
    return NULL;
}

static Error *infer_unsqueeze(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Shape *output = &call->outputs[0]->shape;
    Shape axes;
    TRY(op_int_list(call, 1, &axes));
    if (input->rank == RANK_UNKNOWN || axes.rank == RANK_UNKNOWN)
        return NULL;
    TRY(shape_check_rank(input->rank + axes.rank));
    *output = shape_of_rank(input->rank + axes.rank);
    if (!shape_is_static(&axes))
        return NULL;
    unsigned added = 0;
    TRY(op_axis_mask(&axes, output->rank, &added));
    for (int axis = 0, next = 0; axis < output->rank; axis++)
        output->dims[axis] = added >> axis & 1 ? 1 : input->dims[next++];
    return NULL;
}

static int clamp_bound(int64_t bound, int rank) {
    return (int)CLAMP(bound < 0 ? bound + rank : bound, 0, rank);
}

static Error *infer_shape(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Tensor *output = call->outputs[0];
    *output = (Tensor){.dtype = RABBET_INT64, .shape = shape_of_rank(1)};
    if (input->rank == RANK_UNKNOWN)
        return NULL;
    int start = clamp_bound(node_int(call->node, "start"), input->rank);
    int end = clamp_bound(node_int_or(call->node, "end", input->rank), input->rank);
    output->shape = SHAPE(MAX(end - start, 0));
    output->partial = input->dims + start;
    return NULL;
}

static Error *run_shape(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    int start = clamp_bound(node_int(call->node, "start"), input->rank);
    memcpy(call->outputs[0]->data, input->dims + start, tensor_bytes(call->outputs[0]));
    return NULL;
}

static Error *infer_size(const OpCall *call) {
    Dim count = tensor_count(call->inputs[0]);
    *call->outputs[0] = (Tensor){.dtype = RABBET_INT64, .shape = SHAPE_SCALAR};
    call->outputs[0]->partial = arena_copy(call->scratch, &count, sizeof count);
    return NULL;
}

static Error *run_size(const OpCall *call) {
    *(int64_t *)call->outputs[0]->data = tensor_count(call->inputs[0]);
    return NULL;
}

static const Op ops[] = {
    {"Identity", 1, 1, .traits = OP_VIEW},
    {"Reshape", 2, 2, .attributes = RULES(INT_RULE("allowzero", 0)), .traits = OP_VIEW,
     .shape_inputs = INPUT_BIT(1), .accepts = DTYPES_ALL, .infer = infer_reshape},
    {"Flatten", 1, 1, .attributes = RULES(INT_RULE("axis", 1)), .traits = OP_VIEW, .accepts = DTYPES_ALL,
     .infer = infer_flatten},
    {"Squeeze", 1, 2, .traits = OP_VIEW, .shape_inputs = INPUT_BIT(1), .accepts = DTYPES_ALL,
     .infer = infer_squeeze},
    {"Unsqueeze", 2, 2, .traits = OP_VIEW, .shape_inputs = INPUT_BIT(1), .accepts = DTYPES_ALL,
     .infer = infer_unsqueeze},
    {"Shape", 1, 1, .attributes = RULES(INT_RULE("start", 0), OPTIONAL_RULE("end", INT)),
     .traits = OP_READS_SHAPE_ONLY, .accepts = DTYPES_ALL, .infer = infer_shape, .run = run_shape},
    {"Size", 1, 1, .traits = OP_READS_SHAPE_ONLY, .accepts = DTYPES_ALL, .infer = infer_size,
     .run = run_size},
};

const OpFamily reshape_ops = {ops, COUNT_OF(ops)};
