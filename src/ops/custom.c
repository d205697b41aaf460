#include "ops/custom.h"

typedef struct CustomOp {
    Op op;
    const CustomKernel *kernel;
    const Node *source;
} CustomOp;

void custom_kernels_add(Arena *arena, CustomKernels *kernels, CustomKernel kernel) {
    kernel.domain = arena_string(arena, kernel.domain);
    kernel.op_name = arena_string(arena, kernel.op_name);
    VECTOR_PUSH(arena, kernels, kernel);
}

const CustomKernel *custom_kernels_find(const CustomKernels *kernels, const Node *source) {
    for (int i = kernels->count - 1; i >= 0; i--) {
        if (node_is(source, kernels->items[i].op_name) &&
            text_equal(source->domain, kernels->items[i].domain))
            return &kernels->items[i];
    }
    return NULL;
}

static rabbet_operand operand_of(const OpCall *call, const Tensor *tensor, bool has_data) {
    rabbet_operand operand = {.rank = RANK_UNKNOWN, .dims = ARENA_ARRAY(call->scratch, int64_t, MAX_RANK)};
    if (!tensor)
        return operand;
    operand.dtype = tensor->dtype;
    operand.rank = tensor->shape.rank;
    operand.data = has_data ? tensor->data : NULL;
    for (int axis = 0; axis < operand.rank; axis++)
        operand.dims[axis] = MAX(tensor->shape.dims[axis], -1);
    return operand;
}

static Error *call_user(const OpCall *call, bool is_run, rabbet_operand **out_outputs) {
    const CustomOp *custom = call->node->op->detail;
    rabbet_operand *inputs = ARENA_ARRAY(call->scratch, rabbet_operand, custom->source->input_count);
    for (int slot = 0; slot < custom->source->input_count; slot++)
        inputs[slot] = operand_of(call, op_input(call, slot), is_run);
    rabbet_operand *outputs = *out_outputs = ARENA_ARRAY(call->scratch, rabbet_operand, call->output_count);
    for (int port = 0; port < call->output_count; port++)
        outputs[port] = operand_of(call, call->outputs[port], is_run);
    rabbet_kernel_function function = is_run ? custom->kernel->run : custom->kernel->infer;
    const char *complaint = function(custom->kernel->context, custom->source, inputs, outputs);
    REQUIRE(!complaint, "%s", complaint);
    return NULL;
}

static Error *infer_custom(const OpCall *call) {
    rabbet_operand *outputs = NULL;
    TRY(call_user(call, false, &outputs));
    for (int port = 0; port < call->output_count; port++) {
        const rabbet_operand *output = &outputs[port];
        REQUIRE(dtype_in(output->dtype, DTYPES_ALL), "its kernel gives output %d no usable type", port);
        TRY(shape_check_rank(output->rank));
        Shape shape = shape_of_rank(MAX(output->rank, RANK_UNKNOWN));
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = output->dims[axis] < 0 ? DIM_UNKNOWN : output->dims[axis];
        *call->outputs[port] = (Tensor){.dtype = output->dtype, .shape = shape};
    }
    return NULL;
}

static Error *run_custom(const OpCall *call) {
    rabbet_operand *outputs = NULL;
    return call_user(call, true, &outputs);
}

const Node *custom_source(const Node *node) {
    return node->op->run == run_custom ? ((const CustomOp *)node->op->detail)->source : NULL;
}

void build_custom(Builder *builder, const CustomKernel *kernel, const Node *source, ValueList inputs,
                  Value **out_outputs) {
    CustomOp *custom = ARENA_NEW(builder->graph->arena, CustomOp);
    // Nothing is known of what the kernel does, so it is treated as if each run could differ.
    Op op = {"Custom",          !kernel->infer,      VARIADIC,
             VARIADIC,          .traits = OP_RANDOM, .infer = kernel->infer ? infer_custom : NULL,
             .run = run_custom, .detail = custom};
    *custom = (CustomOp){op, kernel, source};
    build_op(builder, &custom->op, NO_ATTRIBUTES, inputs, source->output_count, out_outputs);
}
