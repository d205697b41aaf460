#include "ops/contents.h"

#include "ops/walk.h"

static bool has_partial_input(const OpCall *call) {
    for (int slot = 0; slot < call->input_count; slot++) {
        if (call->inputs[slot]->partial && !call->inputs[slot]->data)
            return true;
    }
    return false;
}

// A number in the band of symbols cannot be written as a Dim, so it counts as unknown.
static Dim exact_element(const Tensor *tensor, int64_t index) {
    Dim element = tensor_element(tensor, index);
    return tensor->data && element != tensor_int(tensor, index) ? DIM_UNKNOWN : element;
}

void op_derive_contents(const OpCall *call, ElementRule rule) {
    Tensor *output = call->outputs[0];
    if (!has_partial_input(call) || !tensor_can_be_partial(output))
        return;
    const Shape *shapes[WALK_MAX_OPERANDS] = {0};
    for (int slot = 0; slot < call->input_count; slot++) {
        shapes[slot] = &call->inputs[slot]->shape;
        if (!shape_is_static(shapes[slot]))
            return;
    }
    Dim *next = ARENA_ARRAY(call->scratch, Dim, tensor_count(output));
    output->partial = next;
    for (Walk walk = walk_broadcast(&output->shape, call->input_count, shapes); walk.rows_left > 0;
         walk_next(&walk)) {
        for (int64_t i = 0; i < walk.length; i++) {
            Dim operands[WALK_MAX_OPERANDS] = {0};
            for (int slot = 0; slot < call->input_count; slot++)
                operands[slot] = exact_element(call->inputs[slot], walk.offsets[slot] + i * walk.steps[slot]);
            Dim element = rule(call, operands);
            *next++ = output->dtype == RABBET_INT32 && dim_is_known(element) ? (int32_t)element : element;
        }
    }
}
