// Ops that reorder, join, part or repeat whole tensors.
#include <inttypes.h>

#include "ops/families.h"
#include "ops/transpose.h"
#include "ops/walk.h"

// Fills a dense tensor from elements that lie at the given strides.
static void copy_to_dense(const Tensor *to, const void *from, const int64_t *from_strides) {
    int64_t strides[MAX_RANK];
    shape_strides(&to->shape, strides);
    copy_strided(to->data, strides, from, from_strides, &to->shape, dtype_size(to->dtype));
}

// Spreads a dense tensor out at the given strides.
static void copy_from_dense(void *to, const int64_t *to_strides, const Tensor *from) {
    int64_t strides[MAX_RANK];
    shape_strides(&from->shape, strides);
    copy_strided(to, to_strides, from->data, strides, &from->shape, dtype_size(from->dtype));
}

static Error *infer_transpose(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Ints perm = node_ints(call->node, "perm");
    int rank = perm.count > 0 ? perm.count : input->rank;
    REQUIRE(input->rank == RANK_UNKNOWN || input->rank == rank, "perm has %d axes, but the input is %s", rank,
            shape_text(input).text);
    TRY(shape_check_rank(rank));
    call->outputs[0]->shape.rank = rank;
    unsigned seen = 0;
    for (int axis = 0; axis < rank; axis++) {
        int64_t source = transposed_axis(call->node, rank, axis);
        REQUIRE(source >= 0 && source < rank && !(seen >> source & 1),
                "perm must name each of %d axes once, but its element %d is %" PRId64, rank, axis, source);
        seen |= 1U << source;
        call->outputs[0]->shape.dims[axis] = shape_dim(input, (int)source);
    }
    return NULL;
}

static Error *run_transpose(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    int64_t strides[MAX_RANK];
    transposed_strides(call->node, &input->shape, strides);
    copy_to_dense(call->outputs[0], input->data, strides);
    return NULL;
}

static Error *append_part(Shape *whole, const Shape *part, int axis) {
    bool fits = part->rank == RANK_UNKNOWN || part->rank == whole->rank;
    for (int other = 0; other < part->rank && fits; other++)
        fits = other == axis || !dim_differs(whole->dims[other], part->dims[other]);
    REQUIRE(fits, "%s cannot be joined to %s along axis %d", shape_text(part).text, shape_text(whole).text,
            axis);
    for (int other = 0; other < whole->rank; other++) {
        Dim dim = shape_dim(part, other);
        whole->dims[other] =
            other == axis ? dim_add(whole->dims[other], dim) : dim_merge(whole->dims[other], dim);
    }
    return NULL;
}

static Error *infer_concat(const OpCall *call) {
    Shape *output = &call->outputs[0]->shape;
    for (int slot = 0; slot < call->input_count; slot++) {
        TRY(op_check_same_dtype(call, slot, 0));
        if (output->rank == RANK_UNKNOWN)
            *output = shape_of_rank(call->inputs[slot]->shape.rank);
    }
    if (output->rank == RANK_UNKNOWN)
        return NULL;
    int axis = 0;
    TRY(op_axis(call, "axis", output->rank, &axis));
    output->dims[axis] = 0;
    for (int slot = 0; slot < call->input_count; slot++)
        TRY(append_part(output, &call->inputs[slot]->shape, axis));
    return NULL;
}

static Error *run_concat(const OpCall *call) {
    const Tensor *whole = call->outputs[0];
    int axis = 0;
    TRY(op_axis(call, "axis", whole->shape.rank, &axis));
    int64_t strides[MAX_RANK];
    shape_strides(&whole->shape, strides);
    uint8_t *next = whole->data;
    for (int slot = 0; slot < call->input_count; slot++) {
        const Tensor *part = call->inputs[slot];
        copy_from_dense(next, strides, part);
        next += dtype_bytes(part->dtype, part->shape.dims[axis] * strides[axis]);
    }
    return NULL;
}

// The last parts are smaller where the size does not divide.
static Dim even_part(Dim whole, int parts, int index) {
    if (!dim_is_known(whole))
        return parts == 1 ? whole : DIM_UNKNOWN;
    int64_t size = divide_up(whole, parts);
    return CLAMP(whole - index * size, 0, size);
}

static Error *check_split_count(const OpCall *call) {
    int64_t stated = node_int_or(call->node, "num_outputs", call->output_count);
    REQUIRE(stated == call->output_count, "num_outputs is %" PRId64 ", but there are %d outputs", stated,
            call->output_count);
    REQUIRE(!op_input(call, 1) || !attribute_find(node_attributes(call->node), "num_outputs"),
            "num_outputs and the input split cannot both be given");
    return op_check_list(call, 1, call->output_count);
}

static Error *infer_split(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    const Tensor *sizes = op_input(call, 1);
    TRY(check_split_count(call));
    if (input->rank == RANK_UNKNOWN)
        return NULL;
    int axis = 0;
    TRY(op_axis(call, "axis", input->rank, &axis));
    Dim total = 0;
    for (int port = 0; port < call->output_count; port++) {
        Dim size =
            sizes ? tensor_element(sizes, port) : even_part(input->dims[axis], call->output_count, port);
        call->outputs[port]->shape = *input;
        call->outputs[port]->shape.dims[axis] = size;
        total = dim_add(total, size);
    }
    REQUIRE(!dim_differs(total, input->dims[axis]),
            "the parts add up to %" PRId64 ", but axis %d of %s does not", total, axis,
            shape_text(input).text);
    return NULL;
}

static Error *run_split(const OpCall *call) {
    const Tensor *whole = call->inputs[0];
    int axis = 0;
    TRY(op_axis(call, "axis", whole->shape.rank, &axis));
    int64_t strides[MAX_RANK];
    shape_strides(&whole->shape, strides);
    const uint8_t *next = whole->data;
    for (int port = 0; port < call->output_count; port++) {
        const Tensor *part = call->outputs[port];
        copy_to_dense(part, next, strides);
        next += dtype_bytes(part->dtype, part->shape.dims[axis] * strides[axis]);
    }
    return NULL;
}

static Error *infer_expand(const OpCall *call) {
    Shape target;
    TRY(op_int_list(call, 1, &target));
    TRY(shape_check(&target));
    return shape_broadcast(&call->inputs[0]->shape, &target, &call->outputs[0]->shape);
}

static Error *run_expand(const OpCall *call) {
    int64_t strides[MAX_RANK];
    broadcast_strides(&call->inputs[0]->shape, call->outputs[0]->shape.rank, strides);
    copy_to_dense(call->outputs[0], call->inputs[0]->data, strides);
    return NULL;
}

static Error *infer_tile(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Shape *output = &call->outputs[0]->shape;
    Shape repeats;
    TRY(op_check_list(call, 1, input->rank == RANK_UNKNOWN ? DIM_UNKNOWN : input->rank));
    TRY(op_int_list(call, 1, &repeats));
    output->rank = MAX(input->rank, repeats.rank);
    for (int axis = 0; axis < output->rank; axis++) {
        Dim times = shape_dim(&repeats, axis);
        REQUIRE(times >= 0 || !dim_is_known(times), "axis %d cannot be repeated %" PRId64 " times", axis,
                times);
        output->dims[axis] = dim_multiply(shape_dim(input, axis), times);
    }
    return NULL;
}

// Puts the input in the output's first corner, and repeats what is there along each axis from the last.
static Error *run_tile(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    const Tensor *output = call->outputs[0];
    size_t size = dtype_size(input->dtype);
    int64_t strides[MAX_RANK];
    shape_strides(&output->shape, strides);
    copy_from_dense(output->data, strides, input);
    Shape outer = input->shape;
    while (outer.rank > 0) {
        int axis = --outer.rank;
        size_t filled = input->shape.dims[axis] * strides[axis] * size;
        size_t wanted = output->shape.dims[axis] * strides[axis] * size;
        if (filled == wanted)
            continue;
        for (Walk walk = walk_strided(&outer, 1, (const int64_t *[]){strides}); walk.rows_left > 0;
             walk_next(&walk)) {
            for (int64_t i = 0; i < walk.length; i++)
                repeat_bytes((uint8_t *)output->data + (walk.offsets[0] + i * walk.steps[0]) * size, filled,
                             wanted);
        }
    }
    return NULL;
}

static const Op ops[] = {
    {"Transpose", 1, 1, .attributes = RULES(OPTIONAL_RULE("perm", INTS)), .traits = OP_MOVES_DATA,
     MOVES_ANY_DTYPE, .infer = infer_transpose, .run = run_transpose},
    {"Concat", 1, VARIADIC, .attributes = RULES(REQUIRED_RULE("axis", INT)),
     .traits = OP_MOVES_DATA | OP_JOINS_INPUTS, MOVES_ANY_DTYPE, .infer = infer_concat, .run = run_concat},
    {"Split", 1, 2, VARIADIC, .attributes = RULES(INT_RULE("axis", 0), OPTIONAL_RULE("num_outputs", INT)),
     .traits = OP_MOVES_DATA, .shape_inputs = INPUT_BIT(1), MOVES_ANY_DTYPE, .infer = infer_split,
     .run = run_split},
    {"Expand", 2, 2, .traits = OP_MOVES_DATA, .shape_inputs = INPUT_BIT(1), MOVES_ANY_DTYPE,
     .infer = infer_expand, .run = run_expand},
    {"Tile", 2, 2, .traits = OP_MOVES_DATA, .shape_inputs = INPUT_BIT(1), MOVES_ANY_DTYPE,
     .infer = infer_tile, .run = run_tile},
};

const OpFamily rearrange_ops = {ops, COUNT_OF(ops)};
