#include "ops/op.h"

#include "graph/convert.h"

OpCall op_call_on_values(const Node *node, Arena *scratch) {
    const Tensor **inputs = ARENA_ARRAY(scratch, const Tensor *, node->input_count);
    for (int slot = 0; slot < node->input_count; slot++)
        inputs[slot] = node->inputs[slot] ? &node->inputs[slot]->tensor : NULL;
    Tensor **outputs = ARENA_ARRAY(scratch, Tensor *, node->output_count);
    for (int port = 0; port < node->output_count; port++)
        outputs[port] = &node->outputs[port]->tensor;
    return (OpCall){node, inputs, node->input_count, outputs, node->output_count, .scratch = scratch};
}

Error *op_infer(const OpCall *call) {
    const Op *op = call->node->op;
    const Tensor *first = op_input(call, 0);
    if (first && op->accepts && !dtype_in(first->dtype, op->accepts))
        return error_unsupported("%s does not take %s", op->name, dtype_name(first->dtype));
    for (int port = 0; port < call->output_count; port++) {
        *call->outputs[port] = first ? tensor_like(first, op->infer ? SHAPE_UNKNOWN : first->shape)
                                     : (Tensor){.shape = SHAPE_UNKNOWN};
    }
    if (op->infer)
        TRY(op->infer(call));
    for (int port = 0; port < call->output_count; port++)
        TRY(shape_check(&call->outputs[port]->shape));
    return NULL;
}

static bool can_hold(DType wide, DType narrow) {
    if (dtype_is_float(narrow))
        return dtype_is_float(wide) && dtype_bits(wide) > dtype_bits(narrow);
    return dtype_bits(wide) == 64 || (!dtype_is_float(wide) && dtype_bits(wide) > dtype_bits(narrow));
}

static DType working_dtype(const Op *op, DType dtype) {
    static const DType candidates[] = {RABBET_INT8, RABBET_INT32, RABBET_INT64, RABBET_FLOAT32,
                                       RABBET_FLOAT64};
    for (int i = 0; i < COUNT_OF(candidates); i++) {
        if (dtype_in(candidates[i], op->computes) && can_hold(candidates[i], dtype))
            return candidates[i];
    }
    return RABBET_UNDEFINED;
}

static Tensor *stand_in(const OpCall *call, const Tensor *tensor, DType dtype) {
    Tensor *wide = ARENA_NEW(call->scratch, Tensor);
    *wide = tensor_create(call->scratch, dtype, tensor->shape);
    return wide;
}

static Error *run_widened(const OpCall *call, DType narrow) {
    const Op *op = call->node->op;
    DType wide = working_dtype(op, narrow);
    if (wide == RABBET_UNDEFINED)
        return error_unsupported("%s has no kernel for %s", op->name, dtype_name(narrow));

    const Tensor **inputs = arena_copy(call->scratch, call->inputs, call->input_count * sizeof(Tensor *));
    for (int slot = 0; slot < call->input_count; slot++) {
        const Tensor *input = inputs[slot];
        if (input && input->dtype == narrow && !op_is_shape_input(op, slot)) {
            inputs[slot] = stand_in(call, input, wide);
            convert_elements(inputs[slot]->data, wide, input->data, narrow, tensor_count(input));
        }
    }
    Tensor **outputs = arena_copy(call->scratch, call->outputs, call->output_count * sizeof(Tensor *));
    for (int port = 0; port < call->output_count; port++) {
        if (outputs[port]->dtype == narrow && !op_has(op, OP_DATA_DEPENDENT))
            outputs[port] = stand_in(call, outputs[port], wide);
    }

    OpCall widened = *call;
    widened.inputs = inputs;
    widened.outputs = outputs;
    TRY(op->run(&widened));
    for (int port = 0; port < call->output_count; port++) {
        const Tensor *output = call->outputs[port];
        if (outputs[port] != output)
            convert_elements(output->data, narrow, outputs[port]->data, wide, tensor_count(output));
    }
    return NULL;
}

static double output_elements(const OpCall *call) {
    double count = 0;
    for (int port = 0; port < call->output_count; port++) {
        if (shape_is_static(&call->outputs[port]->shape))
            count += (double)tensor_count(call->outputs[port]);
    }
    return count;
}

Error *op_run(const OpCall *call) {
    const Op *op = call->node->op;
    if (!op_has(op, OP_DATA_DEPENDENT) && output_elements(call) == 0)
        return NULL;
    const Tensor *first = op_input(call, 0);
    if (first && op_has(op, OP_VIEW)) {
        memcpy(call->outputs[0]->data, first->data, tensor_bytes(first));
        return NULL;
    }
    if (first && op->computes && !dtype_in(first->dtype, op->computes))
        return run_widened(call, first->dtype);
    return op->run(call);
}

double op_flops(const OpCall *call) {
    const Op *op = call->node->op;
    if (op->flops)
        return op->flops(call);
    return op_has(op, OP_VIEW | OP_MOVES_DATA | OP_CONTROL_FLOW) ? 0 : output_elements(call);
}
