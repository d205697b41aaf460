// Walks a model's graphs, and hands each node that is needed to its dialect.
#include "formats/lowering/shaping.h"
#include "formats/lowering/variables.h"
#include "graph/cut.h"

// The lowering of one graph. The arrays go by the index of the file's value.
typedef struct Walker {
    const CallScope *scope;
    Builder builder;
    Arena *scratch;
    bool *is_read;
    Value **lowered;
} Walker;

Error *lowering_core_type(const Dialect *dialect, const Value *value, Tensor *out_type) {
    *out_type = value->tensor;
    if (dialect->has_complex && dtype_in(out_type->dtype, DTYPE(COMPLEX64) | DTYPE(COMPLEX128))) {
        out_type->dtype = out_type->dtype == RABBET_COMPLEX64 ? RABBET_FLOAT32 : RABBET_FLOAT64;
        TRY(shape_check_rank(value_rank(value) + 1));
        if (value_rank(value) != RANK_UNKNOWN)
            out_type->shape.dims[out_type->shape.rank++] = 2;
    }
    bool is_list = out_type->dtype == RABBET_LIST;
    DType dtype = is_list ? out_type->item_dtype : out_type->dtype;
    if (dtype_in(dtype, DTYPES_ALL))
        return NULL;
    return error_unsupported("'%s' has %s %s, which Rabbet cannot compute with", value->name,
                             is_list ? "items of the type" : "the type", dtype_name(dtype));
}

// Constants are brought over when they are first read. A function's omitted input stays NULL.
static Error *find_lowered(Walker *walker, const Value *value, Value **out_lowered) {
    if (value_is_constant(value) && !walker->lowered[value->index]) {
        Value constant = *value;
        TRY(lowering_core_type(walker->scope->dialect, value, &constant.tensor));
        walker->lowered[value->index] = build_view(&walker->builder, &constant);
    }
    *out_lowered = value ? walker->lowered[value->index] : NULL;
    return NULL;
}

// Up to the last one that is read.
static int count_read_outputs(const Walker *walker, const Node *node) {
    int count = node->output_count;
    while (count > 0 && !(node->outputs[count - 1] && walker->is_read[node->outputs[count - 1]->index]))
        count--;
    return count;
}

// By node index, for the first so many outputs.
static const bool *find_needed(Walker *walker, const Graph *graph, int output_count) {
    Graph shortened = *graph;
    shortened.outputs.count = output_count;
    const bool *is_needed = graph_find_needed(&shortened, walker->scratch);
    for (int i = 0; i < output_count; i++)
        walker->is_read[graph->outputs.items[i].value->index] = true;
    FOR_EACH_NODE (node, graph) {
        for (int slot = 0; slot < node->input_count && is_needed[node->index]; slot++) {
            if (node->inputs[slot])
                walker->is_read[node->inputs[slot]->index] = true;
        }
    }
    return is_needed;
}

static Error *gather_operands(Walker *walker, Lowering *lowering) {
    const Node *node = lowering->node;
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *input = NULL;
        TRY(find_lowered(walker, node->inputs[slot], &input));
        VECTOR_PUSH(walker->scratch, &lowering->inputs, input);
    }
    for (int i = 0; i < node->attributes.count; i++)
        VECTOR_PUSH(walker->scratch, &lowering->attributes, node->attributes.items[i]);
    return NULL;
}

static Error *keep_outputs(Walker *walker, const Lowering *lowering) {
    for (int port = 0; port < lowering->node->output_count; port++) {
        const Value *output = lowering->node->outputs[port];
        Value *lowered = lowering->outputs[port];
        if (!output)
            continue;
        REQUIRE(lowered || !walker->is_read[output->index], "the op has no output %d", port);
        // The names in a function may mean other things outside it.
        if (lowered && !*lowered->name && !walker->scope->outermost_call)
            lowered->name = output->name;
        walker->lowered[output->index] = lowered;
    }
    return NULL;
}

static Error *lower_node(Walker *walker, const Node *node) {
    const CallScope *scope = walker->scope;
    Lowering lowering = {
        .model = scope->model,
        .node = node,
        .builder = &walker->builder,
        .scratch = walker->scratch,
        // A rule may set the first output without asking whether there is one.
        .outputs = ARENA_ARRAY(walker->scratch, Value *, MAX(node->output_count, 1)),
        .output_count = count_read_outputs(walker, node),
        .scope = scope,
    };
    TRY(gather_operands(walker, &lowering));
    const Node *source = node->sources.count > 0 ? node->sources.items[0] : node;
    builder_set_source(&walker->builder, scope->outermost_call ? scope->outermost_call : source);
    // The builder's failure came first, and may be the cause of the rule's.
    Error *error = scope->dialect->lower_node(&lowering);
    if (error)
        builder_fail(&walker->builder, error);
    TRY(builder_take_error(&walker->builder));
    return keep_outputs(walker, &lowering);
}

static Error *walk_graph(Walker *walker, const Graph *graph, ValueList inputs, int output_count,
                         Value **out_outputs) {
    REQUIRE(inputs.count == graph->inputs.count, "the graph takes %d inputs, and is given %d",
            graph->inputs.count, inputs.count);
    REQUIRE(output_count <= graph->outputs.count, "the graph has %d outputs, and %d are wanted",
            graph->outputs.count, output_count);
    for (int i = 0; i < inputs.count; i++)
        walker->lowered[graph->inputs.items[i]->index] = inputs.items[i];
    const bool *is_needed = find_needed(walker, graph, output_count);
    FOR_EACH_NODE (node, graph) {
        if (is_needed[node->index])
            TRY(node_error(node, lower_node(walker, node)));
    }
    for (int i = 0; i < output_count; i++) {
        TRY(find_lowered(walker, graph->outputs.items[i].value, &out_outputs[i]));
        REQUIRE(out_outputs[i], "the output '%s' is an input that was omitted", graph->outputs.items[i].name);
    }
    return NULL;
}

Error *lower_body(const CallScope *scope, const Graph *graph, Graph *core, ValueList inputs, int output_count,
                  Value **out_outputs) {
    Arena *scratch = arena_child(core->arena);
    Walker walker = {
        .scope = scope,
        .builder = {.graph = core},
        .scratch = scratch,
        .is_read = ARENA_ARRAY(scratch, bool, graph->value_count),
        .lowered = ARENA_ARRAY(scratch, Value *, graph->value_count),
    };
    Error *error = walk_graph(&walker, graph, inputs, output_count, out_outputs);
    arena_destroy(scratch);
    return error;
}

// A variable is first taken to keep its shape. If it does not, the graph is lowered again without that.
static Error *lower_main_graph(const CallScope *scope, Graph *core) {
    const Graph *graph = scope->model->graph;
    Value **outputs = ARENA_ARRAY(core->arena, Value *, graph->outputs.count);
    if (scope->dialect->initialize)
        TRY(scope->dialect->initialize(scope, core));
    TRY(variables_take_initial_values(scope->memo));
    do {
        variables_begin_run(scope->memo, core);
        scope->memo->loops = (Map){0};
        ValueList inputs = {core->inputs.items, core->inputs.count};
        TRY(lower_body(scope, graph, core, inputs, graph->outputs.count, outputs));
    } while (variables_widen(scope->memo));
    for (int i = 0; i < graph->outputs.count; i++)
        graph_add_output(core, graph->outputs.items[i].name, outputs[i]);
    return variables_end_run(scope->memo, core);
}

Error *lower_model(const Dialect *dialect, const Model *model, Graph *core) {
    const Graph *graph = model->graph;
    core->name = graph->name;
    for (int i = 0; i < graph->inputs.count; i++) {
        Value input = *graph->inputs.items[i];
        TRY(lowering_core_type(dialect, graph->inputs.items[i], &input.tensor));
        graph_add_input_like(core, &input);
    }
    Memo memo = {arena_child(core->arena)};
    Error *error = lower_main_graph(&(CallScope){dialect, model, &memo}, core);
    arena_destroy(memo.arena);
    graph_sweep(core);
    return error;
}
