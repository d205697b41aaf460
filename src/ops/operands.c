// What shape rules and kernels share for checking and reading their operands and attributes.
#include <inttypes.h>

#include "graph/convert.h"
#include "ops/op.h"

bool op_ranks_known(const OpCall *call) {
    for (int slot = 0; slot < call->input_count; slot++) {
        if (call->inputs[slot] && call->inputs[slot]->shape.rank == RANK_UNKNOWN)
            return false;
    }
    return true;
}

Error *op_check_dtype(const OpCall *call, int slot, DTypeSet allowed) {
    const Tensor *input = op_input(call, slot);
    REQUIRE(!input || dtype_in(input->dtype, allowed), "input %d cannot be %s", slot,
            dtype_name(input->dtype));
    return NULL;
}

Error *op_check_same_dtype(const OpCall *call, int slot, int other_slot) {
    const Tensor *input = op_input(call, slot);
    const Tensor *other = op_input(call, other_slot);
    REQUIRE(!input || !other || input->dtype == other->dtype, "input %d is %s, but input %d is %s", slot,
            dtype_name(input->dtype), other_slot, dtype_name(other->dtype));
    return NULL;
}

Error *op_check_scalar(const OpCall *call, int slot) {
    const Tensor *input = op_input(call, slot);
    REQUIRE(!input || !dim_differs(tensor_count(input), 1),
            "input %d must be one element, but has the shape %s", slot, shape_text(&input->shape).text);
    return NULL;
}

Error *op_check_list(const OpCall *call, int slot, Dim length) {
    const Tensor *input = op_input(call, slot);
    if (!input)
        return NULL;
    TRY(op_check_dtype(call, slot, DTYPES_INTEGER));
    REQUIRE(input->shape.rank <= 1, "input %d must be a list, but has the shape %s", slot,
            shape_text(&input->shape).text);
    REQUIRE(!dim_differs(tensor_count(input), length),
            "input %d must have %" PRId64 " elements, but has %" PRId64, slot, length, tensor_count(input));
    return NULL;
}

Error *op_check_shape(const OpCall *call, int slot, const Shape *expected) {
    const Tensor *input = op_input(call, slot);
    REQUIRE(!input || !shape_differs(&input->shape, expected), "input %d must have the shape %s, but has %s",
            slot, shape_text(expected).text, shape_text(&input->shape).text);
    return NULL;
}

Error *op_check_broadcasts_to(const OpCall *call, int slot, const Shape *target) {
    const Tensor *input = op_input(call, slot);
    if (!input || target->rank == RANK_UNKNOWN)
        return NULL;
    const Shape *shape = &input->shape;
    bool fits = shape->rank <= target->rank;
    for (int axis = -1; axis >= -shape->rank; axis--)
        fits &= shape_dim(shape, axis) == 1 || !dim_differs(shape_dim(shape, axis), shape_dim(target, axis));
    REQUIRE(fits, "input %d has the shape %s, which does not broadcast to %s", slot, shape_text(shape).text,
            shape_text(target).text);
    return NULL;
}

Error *op_axis(const OpCall *call, const char *attribute, int rank, int *out_axis) {
    return shape_axis(node_int(call->node, attribute), rank, out_axis);
}

Error *op_choice(const OpCall *call, const char *attribute, const char *const *choices, int *out_index) {
    const char *given = node_string(call->node, attribute);
    for (int i = 0; choices[i]; i++) {
        if (text_equal(choices[i], given)) {
            *out_index = i;
            return NULL;
        }
    }
    return error_invalid("the attribute %s cannot be '%s'", attribute, given);
}

Error *op_int_list(const OpCall *call, int slot, Shape *out_list) {
    const Tensor *input = op_input(call, slot);
    *out_list = input ? SHAPE_UNKNOWN : SHAPE_SCALAR;
    if (!input)
        return NULL;
    TRY(op_check_list(call, slot, DIM_UNKNOWN));
    Dim count = tensor_count(input);
    if (!dim_is_known(count))
        return NULL;
    TRY(shape_check_rank(count));
    out_list->rank = (int)count;
    for (int i = 0; i < count; i++)
        out_list->dims[i] = tensor_element(input, i);
    return NULL;
}

Error *op_axis_mask(const Shape *axes, int rank, unsigned *out_mask) {
    *out_mask = 0;
    for (int i = 0; i < axes->rank; i++) {
        int axis = 0;
        TRY(shape_axis(axes->dims[i], rank, &axis));
        REQUIRE(!(*out_mask >> axis & 1), "axis %" PRId64 " is given twice", axes->dims[i]);
        *out_mask |= 1U << axis;
    }
    return NULL;
}

const void *op_read_as(const OpCall *call, int slot, DType dtype) {
    const Tensor *input = op_input(call, slot);
    if (!input || input->dtype == dtype)
        return input ? input->data : NULL;
    void *converted = arena_buffer(call->scratch, dtype_bytes(dtype, tensor_count(input)));
    convert_elements(converted, dtype, input->data, input->dtype, tensor_count(input));
    return converted;
}

Error *op_allocate_output(const OpCall *call, int port, Shape shape) {
    TRY(shape_check(&shape));
    Tensor *output = call->outputs[port];
    output->shape = shape;
    output->data = call->allocate(call->allocate_context, port, tensor_bytes(output));
    return NULL;
}
