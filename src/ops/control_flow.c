// The shape rules of If and Loop. The runtime runs them.
#include "ops/control_flow.h"

#include "ops/families.h"

static const Tensor *result_of(const Graph *region, int index) {
    return &region->outputs.items[index].value->tensor;
}

// A symbol in a body stands for one size only during one run of the body.
static Tensor seen_from_outside(const Tensor *tensor, const Shape *shape) {
    Tensor outside = tensor_like(tensor, *shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!dim_is_known(shape->dims[axis]))
            outside.shape.dims[axis] = DIM_UNKNOWN;
    }
    return outside;
}

static Error *join(const Tensor *one, const Tensor *other, int port, Tensor *out_tensor) {
    REQUIRE(one->dtype == other->dtype, "output %d may be %s or %s", port, dtype_name(one->dtype),
            dtype_name(other->dtype));
    Shape shape = shape_either(&one->shape, &other->shape);
    *out_tensor = seen_from_outside(one, &shape);
    return NULL;
}

static Error *check_body(const Graph *body, int input_count, int output_count) {
    REQUIRE(body->inputs.count == input_count, "a body has %d inputs, where %d are expected",
            body->inputs.count, input_count);
    REQUIRE(body->outputs.count == output_count, "a body has %d outputs, where %d are expected",
            body->outputs.count, output_count);
    return NULL;
}

static Error *infer_if(const OpCall *call) {
    const Node *node = call->node;
    TRY(op_check_dtype(call, 0, DTYPE(BOOL)));
    REQUIRE(node->regions.count == 2, "If needs two branches");
    const Graph *then_branch = node->regions.items[IF_THEN];
    const Graph *else_branch = node->regions.items[IF_ELSE];
    TRY(check_body(then_branch, node->capture_count, call->output_count));
    TRY(check_body(else_branch, node->capture_count, call->output_count));
    for (int port = 0; port < call->output_count; port++)
        TRY(join(result_of(then_branch, port), result_of(else_branch, port), port, call->outputs[port]));
    return NULL;
}

static Error *infer_stack(const Tensor *item, Tensor *out_stack) {
    if (!dtype_in(item->dtype, DTYPES_WHOLE_BYTES))
        return error_unsupported("a loop cannot stack %s", dtype_name(item->dtype));
    TRY(shape_check_rank(item->shape.rank + 1));
    Shape shape = shape_of_rank(item->shape.rank == RANK_UNKNOWN ? RANK_UNKNOWN : item->shape.rank + 1);
    for (int axis = 1; axis < shape.rank; axis++)
        shape.dims[axis] = item->shape.dims[axis - 1];
    *out_stack = seen_from_outside(item, &shape);
    return NULL;
}

static Error *infer_loop(const OpCall *call) {
    const Node *node = call->node;
    int carried_count = loop_carried_count(node);
    REQUIRE(node->regions.count == 1 && carried_count >= 0, "Loop needs a body and two inputs");
    REQUIRE(call->output_count >= carried_count, "it carries %d values, but has %d outputs", carried_count,
            call->output_count);
    TRY(op_check_dtype(call, LOOP_TRIP, DTYPE(INT64)));
    TRY(op_check_dtype(call, LOOP_CONDITION, DTYPE(BOOL)));
    const Graph *body = node->regions.items[0];
    TRY(check_body(body, call->input_count, 1 + call->output_count));
    REQUIRE(body->inputs.items[LOOP_TRIP]->tensor.dtype == RABBET_INT64, "the trip number must be int64");
    REQUIRE(body->inputs.items[LOOP_CONDITION]->tensor.dtype == RABBET_BOOL &&
                result_of(body, 0)->dtype == RABBET_BOOL,
            "the body's condition must be bool");
    for (int port = 0; port < carried_count; port++) {
        const Tensor *initial = call->inputs[LOOP_FIRST_CARRIED + port];
        REQUIRE(initial, "carried value %d is omitted", port);
        TRY(join(initial, result_of(body, 1 + port), port, call->outputs[port]));
    }
    for (int port = carried_count; port < call->output_count; port++)
        TRY(infer_stack(result_of(body, 1 + port), call->outputs[port]));
    return NULL;
}

static const Op ops[] = {
    {"If", 1, VARIADIC, VARIADIC, .traits = OP_CONTROL_FLOW, .infer = infer_if},
    {"Loop", 0, VARIADIC, VARIADIC, .traits = OP_CONTROL_FLOW, .infer = infer_loop},
};

const OpFamily control_flow_ops = {ops, COUNT_OF(ops)};
