#include "formats/tensorflow/lower/variables.h"

#include "formats/formulas/indexing.h"
#include "formats/lowering/variables.h"
#include "formats/tensorflow/lower/control_flow.h"
#include "formats/tensorflow/lower/families.h"
#include "graph/constant.h"
#include "graph/cut.h"

// The shared name by which TensorFlow asks for a variable that is shared with none.
#define ANONYMOUS "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

// ---- Handles ----

static bool is_reference_variable(const Node *node) {
    return node_is(node, "VariableV2") || node_is(node, "Variable");
}

static const TensorflowVariable *restored_by(const Node *handle) {
    const TensorflowNodeRecord *record = handle->record;
    return record ? record->variable : NULL;
}

static Variable *variable_of(Memo *memo, const Node *handle) {
    if (restored_by(handle))
        return variable_named(memo, restored_by(handle)->name);
    const char *container = node_string(handle, "container");
    const char *name = node_string(handle, "shared_name");
    name = *name && !text_equal(name, ANONYMOUS) ? name : handle->name;
    return variable_named(memo, *container ? arena_format(memo->arena, "%s/%s", container, name) : name);
}

static Error *lower_handle(Lowering *lowering) {
    return lower_to(lowering,
                    build_handle(lowering->builder, variable_of(lowering->scope->memo, lowering->node)));
}

// ---- Reading ----

static Error *read_variable(Lowering *lowering, int slot, Value **out_value) {
    Variable *variable = NULL;
    TRY(lowering_variable(lowering, slot, &variable));
    REQUIRE(variable->current,
            "the variable '%s' has no value; give a frozen graph, or a SavedModel with its variables folder",
            variable->name);
    *out_value = build_read(lowering->builder, variable);
    return NULL;
}

static Error *lower_read(Lowering *lowering) {
    for (int port = 0; port < lowering->output_count; port++)
        TRY(read_variable(lowering, port, &lowering->outputs[port]));
    return NULL;
}

static Error *lower_gather(Lowering *lowering) {
    Value *value = NULL;
    TRY(read_variable(lowering, 0, &value));
    Builder *builder = lowering->builder;
    Value *indices = lowering_input(lowering, 1);
    if (node_is(lowering->node, "ResourceGatherNd"))
        return lower_to(lowering, build_gather_tuples(builder, value, indices));
    int64_t batch_rank = lowering_take_int(lowering, "batch_dims", 0);
    batch_rank += batch_rank < 0 ? known_rank(builder, indices) : 0;
    return lower_to(lowering, build_batched_gather(builder, value, indices, batch_rank, batch_rank));
}

static Error *lower_shape(Lowering *lowering) {
    Value *value = NULL;
    TRY(read_variable(lowering, 0, &value));
    DType dtype = tensorflow_type_attribute(lowering, "out_type", RABBET_INT32);
    return lower_to(lowering, build_cast(lowering->builder, build(lowering->builder, "Shape", value), dtype));
}

static Error *lower_is_initialized(Lowering *lowering) {
    Variable *variable = NULL;
    TRY(lowering_variable(lowering, 0, &variable));
    return lower_to(lowering, build_scalar(lowering->builder, RABBET_BOOL, variable->current != NULL));
}

// It is a hint about memory.
static Error *lower_disable_copy(Lowering *lowering) {
    (void)lowering;
    return NULL;
}

// ---- Assigning. TensorFlow 1's ops give their reference back. ----

static Error *assign(Lowering *lowering, Value *value) {
    Variable *variable = NULL;
    TRY(lowering_variable(lowering, 0, &variable));
    if (variable->is_read_only)
        return error_unsupported("the variable '%s' is assigned through a handle that cannot be traced",
                                 variable->name);
    const Value *before = variable->current ? variable->current : value;
    REQUIRE(before->tensor.dtype == value->tensor.dtype, "the variable '%s' is %s, but is assigned %s",
            variable->name, dtype_name(before->tensor.dtype), dtype_name(value->tensor.dtype));
    variable->current = value;
    return lower_to(lowering, lowering_input(lowering, 0));
}

static Error *lower_assign(Lowering *lowering) {
    return assign(lowering, lowering_input(lowering, 1));
}

static Error *lower_update(Lowering *lowering) {
    Value *value = NULL;
    TRY(read_variable(lowering, 0, &value));
    Value *change = lowering_input(lowering, 1);
    REQUIRE(!shape_differs(value_shape(value), value_shape(change)),
            "the variable has the shape %s, but the update %s", shape_text(value_shape(value)).text,
            shape_text(value_shape(change)).text);
    return assign(lowering, build(lowering->builder, tensorflow_core_op(lowering), value, change));
}

// The rule's `core_op` is a reduction of ScatterND's, or "sub".
static Error *scatter(Lowering *lowering, Value *value, Value *tuples, Value *updates) {
    Builder *builder = lowering->builder;
    const char *reduction = tensorflow_core_op(lowering);
    if (text_equal(reduction, "sub")) {
        updates = build(builder, "Sub", build_scalar(builder, updates->tensor.dtype, 0), updates);
        reduction = "add";
    }
    return assign(lowering, build_scatter_tuples(builder, value, tuples, updates, reduction));
}

static Error *lower_scatter_tuples(Lowering *lowering) {
    Value *value = NULL;
    TRY(read_variable(lowering, 0, &value));
    return scatter(lowering, value, lowering_input(lowering, 1), lowering_input(lowering, 2));
}

// One number may serve for all the rows.
static Error *lower_scatter_rows(Lowering *lowering) {
    Value *value = NULL;
    TRY(read_variable(lowering, 0, &value));
    Builder *builder = lowering->builder;
    Value *indices = lowering_input(lowering, 1);
    Value *updates = lowering_input(lowering, 2);
    if (value_rank(updates) <= 0)
        updates = build(
            builder, "Expand", updates,
            build_joined(builder, 0,
                         VALUES(build(builder, "Shape", indices), build_dims(builder, value, 1, MAX_RANK))));
    return scatter(lowering, value, build_unsqueezed(builder, indices, -1), updates);
}

static const TensorflowRule handle_rules[] = {
    {"DisableCopyOnRead", lower_disable_copy},
    {"VarHandleOp", lower_handle, .takes_complex = true},
    {"Variable", lower_handle, .takes_complex = true},
    {"VariableV2", lower_handle, .takes_complex = true},
};

static const TensorflowRule reading_rules[] = {
    {"IsVariableInitialized", lower_is_initialized, .takes_complex = true},
    {"ReadVariableOp", lower_read, .takes_complex = true},
    {"ResourceGather", lower_gather},
    {"ResourceGatherNd", lower_gather},
    {"VarIsInitializedOp", lower_is_initialized},
    {"VariableShape", lower_shape},
    {"_ReadVariablesOp", lower_read},
};

#define SCATTER(suffix, rule, reduction)          \
    {"Scatter" suffix, rule, reduction}, {        \
        "ResourceScatter" suffix, rule, reduction \
    }

static const TensorflowRule assigning_rules[] = {
    {"Assign", lower_assign, .takes_complex = true},
    {"AssignAdd", lower_update, "Add", .takes_complex = true},
    {"AssignAddVariableOp", lower_update, "Add", .takes_complex = true},
    {"AssignSub", lower_update, "Sub", .takes_complex = true},
    {"AssignSubVariableOp", lower_update, "Sub", .takes_complex = true},
    {"AssignVariableOp", lower_assign, .takes_complex = true},
    SCATTER("Add", lower_scatter_rows, "add"),
    SCATTER("Max", lower_scatter_rows, "max"),
    SCATTER("Min", lower_scatter_rows, "min"),
    SCATTER("Mul", lower_scatter_rows, "mul"),
    SCATTER("NdAdd", lower_scatter_tuples, "add"),
    SCATTER("NdMax", lower_scatter_tuples, "max"),
    SCATTER("NdMin", lower_scatter_tuples, "min"),
    SCATTER("NdSub", lower_scatter_tuples, "sub"),
    SCATTER("NdUpdate", lower_scatter_tuples, "none"),
    SCATTER("Sub", lower_scatter_rows, "sub"),
    SCATTER("Update", lower_scatter_rows, "none"),
};

const TensorflowFamily tensorflow_variable_assigning_lowerings = {assigning_rules, COUNT_OF(assigning_rules)};
const TensorflowFamily tensorflow_variable_handle_lowerings = {handle_rules, COUNT_OF(handle_rules)};
const TensorflowFamily tensorflow_variable_reading_lowerings = {reading_rules, COUNT_OF(reading_rules)};

static bool is_in(const TensorflowFamily *family, const Node *node) {
    for (int i = 0; i < family->count; i++) {
        if (node_is(node, family->rules[i].op_name))
            return true;
    }
    return false;
}

Access tensorflow_access(const Node *node) {
    if (is_in(&tensorflow_variable_assigning_lowerings, node))
        return ACCESS_ASSIGNS;
    return is_in(&tensorflow_variable_reading_lowerings, node) ? ACCESS_READS : ACCESS_NONE;
}

bool tensorflow_gives_reference(const Node *node) {
    return is_reference_variable(node) || tensorflow_access(node) == ACCESS_ASSIGNS;
}

// ---- Before the first run: each handle is followed to the nodes that assign through it ----

typedef struct Tracer {
    const CallScope *scope;
    Graph *core;
    Arena *scratch;
} Tracer;

static Variable *declare(const Tracer *tracer, const Node *handle) {
    Memo *memo = tracer->scope->memo;
    int count = memo->variables.count;
    Variable *variable = variable_of(memo, handle);
    if (memo->variables.count == count)
        return variable;
    variable->is_read_only = true;
    if (!restored_by(handle))
        return variable;
    // One of a type that cannot be computed with, such as a string, does no harm unless it is read.
    Tensor value;
    Error *error = lowering_core_type(tracer->scope->dialect,
                                      &(Value){variable->name, .tensor = restored_by(handle)->value}, &value);
    if (!error && value.data)
        variable->current = constant_borrow(tracer->core, variable->name, &value);
    error_free(error);
    return variable;
}

static Variable **trace_graph(const Tracer *tracer, const Graph *graph, Variable *const *arguments,
                              int count);

static void trace_node(const Tracer *tracer, const Node *node, Variable **variables) {
    Variable **inputs = ARENA_ARRAY(tracer->scratch, Variable *, node->input_count + 1);
    for (int slot = 0; slot < node->input_count; slot++)
        inputs[slot] = node->inputs[slot] ? variables[node->inputs[slot]->index] : NULL;
    if (inputs[0] && tensorflow_access(node) == ACCESS_ASSIGNS)
        inputs[0]->is_read_only = false;
    // Any other node that gives a handle passes one on, port for port.
    Variable **results = inputs;
    int result_count = node->input_count;
    if (is_reference_variable(node) || node_is(node, "VarHandleOp")) {
        results[0] = declare(tracer, node);
        result_count = 1;
    }
    for (int i = 0; i < node->regions.count; i++) {
        Variable **given = trace_graph(tracer, node->regions.items[i], inputs, node->input_count);
        if (!tensorflow_function(node, "body")) {
            results = given;
            result_count = node->regions.items[i]->outputs.count;
        }
    }
    for (int port = 0; port < MIN(node->output_count, result_count); port++)
        variables[node->outputs[port]->index] =
            tensorflow_access(node) == ACCESS_READS ? NULL : results[port];
}

// The graph takes the last of the arguments. It gives the variables that its outputs stand for.
static Variable **trace_graph(const Tracer *tracer, const Graph *graph, Variable *const *arguments,
                              int count) {
    Variable **results = ARENA_ARRAY(tracer->scratch, Variable *, graph->outputs.count);
    Tracer inner = {tracer->scope, tracer->core, arena_child(tracer->scratch)};
    Variable **variables = ARENA_ARRAY(inner.scratch, Variable *, graph->value_count);
    for (int i = 0; i < graph->inputs.count && count >= graph->inputs.count; i++)
        variables[graph->inputs.items[i]->index] = arguments[count - graph->inputs.count + i];
    const bool *is_needed = graph_find_needed(graph, inner.scratch);
    FOR_EACH_NODE (node, graph) {
        if (is_needed[node->index])
            trace_node(&inner, node, variables);
    }
    for (int port = 0; port < graph->outputs.count; port++)
        results[port] = variables[graph->outputs.items[port].value->index];
    arena_destroy(inner.scratch);
    return results;
}

Error *tensorflow_initialize(const CallScope *scope, Graph *core) {
    trace_graph(&(Tracer){scope, core, scope->memo->arena}, scope->model->graph, NULL, 0);
    return NULL;
}
