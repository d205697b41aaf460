// The shape rules of If and Loop. The runtime runs them.
#include "ops/control_flow.h"

#include "ops/builder.h"
#include "ops/families.h"

static const Tensor *result_of(const Graph *region, int index) {
    return &region->outputs.items[index].value->tensor;
}

// ---- Regions that fail ----

static void free_error(void *error) {
    error_free(error);
}

void region_make_failing(Graph *region, const Graph *like, const Node *source, Error *error) {
    Arena *scratch = arena_child(region->arena);
    arena_defer(scratch, free_error, error);
    int count = like->outputs.count;
    Tensor *types = ARENA_ARRAY(scratch, Tensor, count);
    for (int i = 0; i < count; i++)
        types[i] = tensor_like(result_of(like, i), result_of(like, i)->shape);
    graph_clear_outputs(region);
    FOR_EACH_NODE (node, region)
        node_remove(node);
    Builder builder = {.graph = region};
    if (source)
        builder_set_source(&builder, source);
    for (int i = 0; i < count; i++) {
        AttributeList attributes =
            ATTRIBUTES(tensor_attribute("type", &types[i]), int_attribute("status", error->status),
                       string_attribute("message", error->message));
        graph_add_output(region, "", build_value(&builder, "Fail", attributes, (ValueList){0}));
    }
    arena_destroy(scratch);
}

bool region_fails(const Graph *region) {
    return region->outputs.count > 0 && node_is(region->outputs.items[0].value->producer, "Fail");
}

static Error *infer_fail(const OpCall *call) {
    *call->outputs[0] = *node_tensor(call->node, "type");
    return NULL;
}

static Error *run_fail(const OpCall *call) {
    return error_create((rabbet_status)node_int(call->node, "status"), "%s",
                        node_string(call->node, "message"));
}

// ---- If and Loop ----

static bool is_in_an_input(const OpCall *call, Dim symbol) {
    for (int slot = 0; slot < call->input_count; slot++) {
        for (int axis = 0; call->inputs[slot] && axis < call->inputs[slot]->shape.rank; axis++) {
            if (call->inputs[slot]->shape.dims[axis] == symbol)
                return true;
        }
    }
    return false;
}

Error *check_same_type(const Tensor *one, const Tensor *other, int port) {
    REQUIRE(one->dtype == other->dtype, "output %d may be %s or %s", port, dtype_name(one->dtype),
            dtype_name(other->dtype));
    REQUIRE(one->item_dtype == other->item_dtype, "output %d may hold %s or %s", port,
            dtype_name(one->item_dtype), dtype_name(other->item_dtype));
    REQUIRE(tensor_is_sequence(one) == tensor_is_sequence(other),
            "output %d may be a sequence or an optional", port);
    return NULL;
}

// A symbol that was made in a body stands for one size only during one run of the body.
static Error *join(const OpCall *call, const Tensor *one, const Tensor *other, int port) {
    TRY(check_same_type(one, other, port));
    *call->outputs[port] = tensor_either(one, other);
    Shape *shape = &call->outputs[port]->shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (dim_is_symbol(shape->dims[axis]) && !is_in_an_input(call, shape->dims[axis]))
            shape->dims[axis] = DIM_UNKNOWN;
    }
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
    TRY(op_check_scalar(call, 0));
    REQUIRE(node->regions.count == 2, "If needs two branches");
    REQUIRE(call->input_count - node->capture_count == 1, "If needs one condition before its captures");
    const Graph *then_branch = node->regions.items[IF_THEN];
    const Graph *else_branch = node->regions.items[IF_ELSE];
    TRY(check_body(then_branch, node->capture_count, call->output_count));
    TRY(check_body(else_branch, node->capture_count, call->output_count));
    const Graph *one = region_fails(then_branch) ? else_branch : then_branch;
    const Graph *other = region_fails(else_branch) ? then_branch : else_branch;
    for (int port = 0; port < call->output_count; port++)
        TRY(join(call, result_of(one, port), result_of(other, port), port));
    return NULL;
}

static bool is_true(const Tensor *condition) {
    return condition->data && tensor_count(condition) == 1 && tensor_int(condition, 0);
}

static Dim count_trips(const OpCall *call, const Graph *body) {
    const Tensor *count = call->inputs[LOOP_TRIP];
    const Tensor *condition = call->inputs[LOOP_CONDITION];
    if (!count || tensor_count(count) != 1 || (condition && !is_true(condition)) ||
        !is_true(result_of(body, 0)))
        return DIM_UNKNOWN;
    Dim trips = tensor_element(count, 0);
    return dim_is_known(trips) ? MAX(trips, 0) : trips;
}

// The items' symbols are dropped, since a stack without items has 0 for them.
static Error *infer_stack(const Tensor *item, Dim trips, Tensor *out_stack) {
    if (!dtype_in(item->dtype, DTYPES_WHOLE_BYTES))
        return error_unsupported("a loop cannot stack %s", dtype_name(item->dtype));
    TRY(shape_check_rank(item->shape.rank + 1));
    Shape shape = shape_of_rank(item->shape.rank == RANK_UNKNOWN ? RANK_UNKNOWN : item->shape.rank + 1);
    for (int axis = 1; axis < shape.rank; axis++)
        shape.dims[axis] =
            dim_is_known(item->shape.dims[axis - 1]) ? item->shape.dims[axis - 1] : DIM_UNKNOWN;
    shape.dims[0] = trips;
    *out_stack = tensor_like(item, shape);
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
        TRY(join(call, initial, region_fails(body) ? initial : result_of(body, 1 + port), port));
    }
    for (int port = carried_count; port < call->output_count; port++)
        TRY(infer_stack(result_of(body, 1 + port), count_trips(call, body), call->outputs[port]));
    return NULL;
}

static const Op ops[] = {
    {"If", 1, VARIADIC, VARIADIC, .traits = OP_CONTROL_FLOW, .infer = infer_if},
    {"Loop", 0, VARIADIC, VARIADIC, .traits = OP_CONTROL_FLOW, .infer = infer_loop},
    {"Fail", 0, 0,
     .attributes =
         RULES(REQUIRED_RULE("type", TENSOR), REQUIRED_RULE("status", INT), REQUIRED_RULE("message", STRING)),
     .traits = OP_DATA_DEPENDENT | OP_NEVER_FOLDED, .infer = infer_fail, .run = run_fail},
};

const OpFamily control_flow_ops = {ops, COUNT_OF(ops)};
