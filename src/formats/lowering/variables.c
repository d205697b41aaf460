#include "formats/lowering/variables.h"

#include "formats/lowering/shaping.h"
#include "graph/cut.h"
#include "ops/fold.h"

#define MAX_INITIAL_BYTES ((size_t)1 << 30)

Variable *variable_named(Memo *memo, const char *name) {
    Variable *variable = map_get(&memo->variables_by_name, name);
    if (variable)
        return variable;
    variable = ARENA_NEW(memo->arena, Variable);
    *variable = (Variable){arena_string(memo->arena, name), memo->variables.count};
    VECTOR_PUSH(memo->arena, &memo->variables, variable);
    map_put(memo->arena, &memo->variables_by_name, variable->name, variable);
    return variable;
}

Value *build_handle(Builder *builder, const Variable *variable) {
    return build_int(builder, variable->index);
}

Error *lowering_variable(Lowering *lowering, int slot, Variable **out_variable) {
    const Memo *memo = lowering->scope->memo;
    const Tensor *handle = &lowering_input(lowering, slot)->tensor;
    if (!handle->data)
        return error_unsupported("which variable this is depends on the run");
    int64_t index = handle->dtype == RABBET_INT64 && handle->shape.rank == 0 ? tensor_int(handle, 0) : -1;
    REQUIRE(index >= 0 && index < memo->variables.count, "input %d is not a variable", slot);
    *out_variable = memo->variables.items[index];
    return NULL;
}

Value *build_read(Builder *builder, const Variable *variable) {
    Value *value = variable->current;
    if (value_is_constant(value))
        return build_view(builder, value);
    if (value && value->graph == builder->graph)
        return value;
    return builder_fail(
        builder,
        value ? error_unsupported("the variable '%s' gets its first value under control flow", variable->name)
              : error_invalid("the variable '%s' is read before it has a value", variable->name));
}

// ---- Control flow ----

static bool has_effect(const Node *node) {
    for (int i = 0; i < node->graph->effects.count; i++) {
        if (node->graph->effects.items[i].node == node)
            return true;
    }
    return false;
}

Variables lowering_variables(const Lowering *lowering) {
    const Memo *memo = lowering->scope->memo;
    Variables variables = {0};
    int count = has_effect(lowering->node) ? memo->variables.count : 0;
    for (int i = 0; i < count; i++) {
        Variable *variable = memo->variables.items[i];
        if (variable->is_read_only || !variable->current)
            continue;
        variable->current = build_read(lowering->builder, variable);
        VECTOR_PUSH(lowering->scratch, &variables, variable);
    }
    return variables;
}

ValueList variables_get(const Variables *variables, Arena *arena) {
    Value **values = ARENA_ARRAY(arena, Value *, variables->count);
    for (int i = 0; i < variables->count; i++)
        values[i] = variables->items[i]->current;
    return (ValueList){values, variables->count};
}

void variables_set(const Variables *variables, Value *const *values) {
    for (int i = 0; i < variables->count; i++)
        variables->items[i]->current = values[i];
}

// ---- Runs ----

// The builder folds only what is small, and zeros are often made by an op.
static Value *fold_wholly(Value *value, Arena *arena) {
    Graph ending = *value->graph;
    ending.outputs.items = &(GraphOutput){.value = value};
    ending.outputs.count = 1;
    const bool *is_needed = graph_find_needed(&ending, arena);
    const Node *last = value->producer;
    FOR_EACH_NODE (node, value->graph) {
        if (!is_needed[node->index])
            continue;
        Value **constants = ARENA_ARRAY(arena, Value *, node->output_count);
        if (node_fold(node, MAX_INITIAL_BYTES, constants) && node == last)
            return constants[value->port];
    }
    return value;
}

Error *variables_take_initial_values(Memo *memo) {
    for (int i = 0; i < memo->variables.count; i++) {
        Variable *variable = memo->variables.items[i];
        if (!variable->current)
            continue;
        // Variables may share a value, which folding then replaces for all of them.
        const Value *unfolded = variable->current;
        Value *initial = unfolded->producer ? fold_wholly(variable->current, memo->arena) : variable->current;
        for (int other = i; other < memo->variables.count && initial != unfolded; other++) {
            if (memo->variables.items[other]->current == unfolded)
                memo->variables.items[other]->current = initial;
        }
        if (!value_is_constant(initial))
            return error_unsupported("the variable '%s' does not begin with a constant", variable->name);
        variable->initial = initial;
        variable->shape = *value_shape(initial);
    }
    return NULL;
}

static void begin_variable(Variable *variable, Graph *core) {
    variable->current = variable->initial;
    if (!variable->initial || variable->is_read_only)
        return;
    // What an abandoned attempt built is dead, but must still have something to read.
    if (variable->input)
        value_replace(variable->input, variable->initial);
    Value like = {variable->name, .graph = core};
    like.tensor = tensor_like(&variable->initial->tensor, variable->shape);
    variable->current = variable->input = graph_add_input_like(core, &like);
    core->inputs.count--; // until it is known to be state
}

void variables_begin_run(Memo *memo, Graph *core) {
    for (int i = 0; i < memo->variables.count; i++)
        begin_variable(memo->variables.items[i], core);
}

Variable *variable_of_op(Memo *memo, const char *name, Value *initial) {
    Variable *variable = variable_named(memo, name);
    if (!variable->initial) {
        variable->initial = initial;
        variable->shape = *value_shape(initial);
        begin_variable(variable, initial->graph);
    }
    return variable;
}

bool variables_widen(Memo *memo) {
    bool has_widened = false;
    for (int i = 0; i < memo->variables.count; i++) {
        Variable *variable = memo->variables.items[i];
        if (!variable->input)
            continue;
        Shape either = shape_either(&variable->shape, value_shape(variable->current));
        has_widened |= either.rank != variable->shape.rank;
        for (int axis = 0; axis < either.rank; axis++)
            has_widened |= either.dims[axis] != variable->shape.dims[axis];
        variable->shape = either;
    }
    return has_widened;
}

static bool is_name_taken(const Graph *core, const char *name) {
    for (int i = 0; i < core->inputs.count; i++) {
        if (text_equal(core->inputs.items[i]->name, name))
            return true;
    }
    for (int i = 0; i < core->outputs.count; i++) {
        if (text_equal(core->outputs.items[i].name, name))
            return true;
    }
    return false;
}

// In a format that has no state, these become the names of an input and an output.
static const char *free_name(Graph *core, const char *stem, const char *suffix) {
    const char *name = arena_format(core->arena, "%s%s", stem, suffix);
    while (!*name || is_name_taken(core, name))
        name = arena_format(core->arena, "%s_", name);
    return name;
}

static Error *add_state(Graph *core, const Variable *variable) {
    Tensor initial = tensor_like(&variable->initial->tensor, *value_shape(variable->initial));
    REQUIRE(variable->current->tensor.dtype == initial.dtype, "the variable '%s' is %s, but is assigned %s",
            variable->name, dtype_name(initial.dtype), dtype_name(variable->current->tensor.dtype));
    initial.data = memcpy(arena_buffer(core->arena, tensor_bytes(&initial)), variable->initial->tensor.data,
                          tensor_bytes(&initial));
    VECTOR_PUSH(core->arena, &core->initial_state, initial);
    variable->input->name = free_name(core, variable->name, "");
    VECTOR_PUSH(core->arena, &core->inputs, variable->input);
    graph_add_output(core, free_name(core, variable->name, "_next"), variable->current);
    return NULL;
}

// Whether anything reads it, or will in the next run because another variable takes its value.
static bool is_observed(const Memo *memo, const Variable *variable) {
    for (int i = 0; i < memo->variables.count && !variable->input->uses; i++) {
        if (memo->variables.items[i]->current == variable->input)
            return true;
    }
    return variable->input->uses != NULL;
}

Error *variables_end_run(Memo *memo, Graph *core) {
    for (int i = 0; i < memo->variables.count; i++) {
        const Variable *variable = memo->variables.items[i];
        if (variable->input && variable->current != variable->input && is_observed(memo, variable))
            TRY(add_state(core, variable));
    }
    for (int i = 0; i < memo->variables.count; i++) {
        const Variable *variable = memo->variables.items[i];
        if (variable->input && variable->current == variable->input)
            value_replace(variable->input, variable->initial);
    }
    return NULL;
}
