// State, which TFLite has in two kinds: resource variables, and the variable tensors of recurrent ops.
#include "formats/lowering/variables.h"

#include "formats/tflite/lower/families.h"
#include "formats/tflite/lower/kept.h"
#include "formats/tflite/lower/lower.h"
#include "formats/tflite/state.h"
#include "graph/constant.h"

// ---- Resource variables ----

static const char *resource_name(const Node *handle, Arena *arena) {
    const char *container = node_string(handle, "container");
    return arena_format(arena, "%s%s%s", container, *container ? "/" : "",
                        node_string(handle, "shared_name"));
}

static Error *lower_handle(Lowering *lowering) {
    const char *name = resource_name(lowering->node, lowering->scratch);
    return lower_to(lowering, build_handle(lowering->builder, variable_named(lowering->scope->memo, name)));
}

static Error *lower_read(Lowering *lowering) {
    Variable *variable = NULL;
    TRY(lowering_variable(lowering, 0, &variable));
    return lower_to(lowering, build_read(lowering->builder, variable));
}

static Error *lower_assign(Lowering *lowering) {
    Variable *variable = NULL;
    TRY(lowering_variable(lowering, 0, &variable));
    variable->current = lowering_input(lowering, 1);
    return NULL;
}

// tflite_initialize has done its work.
static Error *lower_call_once(Lowering *lowering) {
    (void)lowering;
    return NULL;
}

// ---- Variable tensors ----

static Variable *variable_of_tensor(Memo *memo, const Value *tensor) {
    Variable *variable = map_get_address(&memo->variables_by_tensor, tensor);
    if (variable)
        return variable;
    // Names are unique only within a subgraph.
    const char *name = tensor->name;
    while (map_get(&memo->variables_by_name, name))
        name = arena_format(memo->arena, "%s_%d", tensor->name, memo->variables.count + (int)strlen(name));
    variable = variable_named(memo, name);
    map_put_address(memo->arena, &memo->variables_by_tensor, tensor, variable);
    return variable;
}

Value *tflite_read_state(Lowering *lowering, int slot) {
    const Value *tensor = node_input(lowering->node, slot);
    if (!tflite_is_variable(tensor) || !value_is_constant(tensor))
        return lowering_input(lowering, slot);
    return build_read(lowering->builder, variable_of_tensor(lowering->scope->memo, tensor));
}

void tflite_write_state(Lowering *lowering, int slot, Value *value) {
    const Value *tensor = node_input(lowering->node, slot);
    // A node that is kept whole goes on minding its own state.
    if (tflite_is_variable(tensor) && value_is_constant(tensor) &&
        !tflite_is_kept(lowering->model, lowering->node))
        variable_of_tensor(lowering->scope->memo, tensor)->current = value;
}

Variable *tflite_stream_position(const CallScope *scope, const Node *node) {
    return variable_of_tensor(scope->memo, node->outputs[0]);
}

// ---- Before the first run ----

static Error *initialize_graph(const CallScope *scope, const Graph *graph, Graph *core) {
    for (int i = 0; i < graph->constants.count; i++) {
        const Value *tensor = graph->constants.items[i];
        if (tflite_is_variable(tensor) && dtype_in(tensor->tensor.dtype, DTYPES_WHOLE_BYTES))
            variable_of_tensor(scope->memo, tensor)->current =
                constant_view(core, tensor, *value_shape(tensor));
    }
    FOR_EACH_NODE (node, graph) {
        if (tflite_draws_from_seed(node))
            tflite_stream_position(scope, node)->current = build_int(&(Builder){.graph = core}, 0);
        for (int i = 0; i < node->regions.count; i++) {
            const Graph *region = node->regions.items[i];
            TRY(node_error(node, node_is(node, "CALL_ONCE")
                                     ? lower_body(scope, region, core, (ValueList){0}, 0, NULL)
                                     : initialize_graph(scope, region, core)));
        }
    }
    return NULL;
}

Error *tflite_initialize(const CallScope *scope, Graph *core) {
    const Graph *graph = scope->model->graph;
    const TfliteModelRecord *record = scope->model->record;
    // A part of a model has no CALL_ONCE of its own.
    for (int i = 0; record && i < record->initializers.count && tflite_has_resources(graph); i++) {
        const Node *node = record->initializers.items[i];
        if (node->graph->first != graph->first && node->regions.count > 0)
            TRY(lower_body(scope, node->regions.items[0], core, (ValueList){0}, 0, NULL));
    }
    return initialize_graph(scope, graph, core);
}

// ---- Effects ----

static bool touches_state(const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        if (tflite_is_variable(node->inputs[slot]))
            return true;
    }
    for (int i = 0; i < node->regions.count; i++) {
        FOR_EACH_NODE (inner, node->regions.items[i]) {
            if (touches_state(inner))
                return true;
        }
    }
    return node_is(node, "READ_VARIABLE") || node_is(node, "ASSIGN_VARIABLE") || tflite_draws_from_seed(node);
}

// NULL unless the node is an `op_name` on a handle from this graph.
static const char *accessed_name(const Node *node, const char *op_name, Arena *arena) {
    const Value *handle = node_is(node, op_name) ? node_input(node, 0) : NULL;
    return handle && node_is(handle->producer, "VAR_HANDLE") ? resource_name(handle->producer, arena) : NULL;
}

// An assignment matters if a read of its variable does. That is told only where each variable has one read,
// as streaming models have it; anything else that touches state is always kept.
void tflite_find_effects(Graph *graph) {
    Arena *scratch = arena_child(graph->arena);
    Map reads = {0};
    bool is_plain = graph == graph->root;
    FOR_EACH_NODE (node, graph) {
        const char *name = accessed_name(node, "READ_VARIABLE", scratch);
        if (name) {
            is_plain &= !map_get(&reads, name);
            map_put(scratch, &reads, name, node);
        }
        is_plain &= name || !node_is(node, "READ_VARIABLE");
        is_plain &= node->regions.count == 0 || node_is(node, "CALL_ONCE");
    }
    FOR_EACH_NODE (node, graph) {
        const char *name = is_plain ? accessed_name(node, "ASSIGN_VARIABLE", scratch) : NULL;
        if (node_is(node, "ASSIGN_VARIABLE") || (node->regions.count > 0 && touches_state(node)))
            VECTOR_PUSH(graph->arena, &graph->effects, (Effect){node, name ? map_get(&reads, name) : NULL});
    }
    arena_destroy(scratch);
}

static const TfliteRule rules[] = {
    {"ASSIGN_VARIABLE", lower_assign, .operands = AS_STORED, .takes_complex = true},
    {"CALL_ONCE", lower_call_once, .operands = AS_STORED},
    {"READ_VARIABLE", lower_read, .operands = AS_STORED, .takes_complex = true},
    {"VAR_HANDLE", lower_handle, .operands = AS_STORED},
};

const TfliteFamily tflite_variable_lowerings = {"", rules, COUNT_OF(rules)};
