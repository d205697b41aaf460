#include "ops/fold.h"

#include "graph/constant.h"
#include "graph/convert.h"

// The tensor as int64 data in which symbols stand for themselves.
static Tensor *spell_out(Arena *scratch, const Tensor *tensor) {
    Dim *elements = ARENA_ARRAY(scratch, Dim, tensor_count(tensor));
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        elements[i] = tensor_element(tensor, i);
    Tensor *spelled = ARENA_NEW(scratch, Tensor);
    *spelled = (Tensor){.dtype = RABBET_INT64, .shape = tensor->shape, .data = elements};
    return spelled;
}

// An op that only moves elements moves symbols just as well, so its own kernel does the work.
static void move_partial_contents(const OpCall *call) {
    const Op *op = call->node->op;
    const Tensor **inputs = ARENA_ARRAY(call->scratch, const Tensor *, call->input_count);
    for (int slot = 0; slot < call->input_count; slot++) {
        const Tensor *input = call->inputs[slot];
        if (input && !(op_moves_input(op, slot) ? tensor_can_be_partial(input) : input->data != NULL))
            return;
        inputs[slot] = input && op_moves_input(op, slot) ? spell_out(call->scratch, input) : input;
    }
    Tensor **outputs = ARENA_ARRAY(call->scratch, Tensor *, call->output_count);
    for (int port = 0; port < call->output_count; port++) {
        if (!tensor_can_be_partial(call->outputs[port]))
            return;
        outputs[port] = spell_out(call->scratch, call->outputs[port]);
    }
    OpCall symbolic = *call;
    symbolic.inputs = inputs;
    symbolic.outputs = outputs;
    Error *error = op_run(&symbolic);
    for (int port = 0; port < call->output_count && !error; port++)
        call->outputs[port]->partial = outputs[port]->data;
    error_free(error);
}

static void keep_findings(Graph *graph, Tensor *tensor) {
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        if (tensor->shape.dims[axis] == DIM_UNKNOWN)
            tensor->shape.dims[axis] = graph_symbol(graph, NULL);
    }
    if (tensor->partial && tensor_can_be_partial(tensor))
        tensor->partial = arena_copy(graph->arena, tensor->partial, tensor_count(tensor) * sizeof(Dim));
    else
        tensor->partial = NULL;
}

Error *node_infer(Node *node) {
    Arena *scratch = arena_child(node->graph->arena);
    OpCall call = op_call_on_values(node, scratch);
    Error *error = op_infer(&call);
    if (!error && op_has(node->op, OP_VIEW | OP_MOVES_DATA) && !node_reads_constants(node, 0))
        move_partial_contents(&call);
    for (int port = 0; port < node->output_count && !error; port++)
        keep_findings(node->graph, call.outputs[port]);
    arena_destroy(scratch);
    return error;
}

static bool contents_are_known(const Tensor *tensor) {
    for (int64_t i = 0; tensor->partial && i < tensor_count(tensor); i++) {
        if (!dim_is_known(tensor->partial[i]))
            return false;
    }
    return tensor->partial != NULL;
}

static bool fold_from_contents(Node *node, Value **out_constants) {
    for (int port = 0; port < node->output_count; port++) {
        if (!contents_are_known(&node->outputs[port]->tensor))
            return false;
    }
    for (int port = 0; port < node->output_count; port++) {
        const Tensor *known = &node->outputs[port]->tensor;
        out_constants[port] = constant_create(node->graph, known->dtype, known->shape);
        convert_elements(out_constants[port]->tensor.data, known->dtype, known->partial, RABBET_INT64,
                         tensor_count(known));
    }
    return true;
}

static void *allocate_in_scratch(void *scratch, int port, size_t bytes) {
    (void)port;
    return arena_buffer(scratch, bytes);
}

static bool outputs_fit(const OpCall *call, size_t max_bytes) {
    size_t bytes = 0;
    for (int port = 0; port < call->output_count; port++) {
        if (!shape_is_static(&call->outputs[port]->shape))
            return false;
        bytes += tensor_bytes(call->outputs[port]);
    }
    return bytes <= max_bytes;
}

static bool fold_by_kernel(Node *node, size_t max_bytes, Arena *scratch, Value **out_constants) {
    OpCall call = op_call_on_values(node, scratch);
    bool sizes_itself = op_has(node->op, OP_DATA_DEPENDENT);
    if (!sizes_itself && !outputs_fit(&call, max_bytes))
        return false;
    for (int slot = 0; slot < node->input_count; slot++) {
        if (node->inputs[slot] && !op_moves_input(node->op, slot))
            constant_data(node->inputs[slot]);
    }
    Tensor **results = ARENA_ARRAY(scratch, Tensor *, node->output_count);
    for (int port = 0; port < node->output_count; port++) {
        if (!sizes_itself)
            out_constants[port] =
                constant_create(node->graph, call.outputs[port]->dtype, call.outputs[port]->shape);
        results[port] = sizes_itself ? arena_copy(scratch, call.outputs[port], sizeof(Tensor))
                                     : &out_constants[port]->tensor;
    }
    call.outputs = results;
    call.allocate = allocate_in_scratch;
    call.allocate_context = scratch;
    Error *error = op_run(&call);
    bool has_results = !error && outputs_fit(&call, max_bytes);
    error_free(error);
    for (int port = 0; port < node->output_count && has_results && sizes_itself; port++) {
        out_constants[port] = constant_create(node->graph, results[port]->dtype, results[port]->shape);
        memcpy(out_constants[port]->tensor.data, results[port]->data, tensor_bytes(results[port]));
    }
    return has_results;
}

static bool find_constants(Node *node, size_t max_bytes, Arena *scratch, Value **out_constants) {
    if (op_has(node->op, OP_CONTROL_FLOW | OP_RANDOM | OP_NEVER_FOLDED))
        return false;
    if (fold_from_contents(node, out_constants))
        return true;
    if (!node_reads_constants(node, 0))
        return false;
    if (op_has(node->op, OP_VIEW) && shape_is_static(value_shape(node->outputs[0]))) {
        out_constants[0] = constant_view(node->graph, node->inputs[0], *value_shape(node->outputs[0]));
        return true;
    }
    return fold_by_kernel(node, max_bytes, scratch, out_constants);
}

bool node_fold(Node *node, size_t max_bytes, Value **out_constants) {
    if (!node_reads_constants(node, 0) && !(node->output_count > 0 && node->outputs[0]->tensor.partial))
        return false;
    Arena *scratch = arena_child(node->graph->arena);
    Value **constants = ARENA_ARRAY(scratch, Value *, node->output_count);
    bool is_folded = find_constants(node, max_bytes, scratch, constants);
    for (int port = 0; port < node->output_count && is_folded; port++) {
        constants[port]->name = node->outputs[port]->name;
        value_replace(node->outputs[port], constants[port]);
        if (out_constants)
            out_constants[port] = constants[port];
    }
    if (is_folded)
        node_remove(node);
    arena_destroy(scratch);
    return is_folded;
}
