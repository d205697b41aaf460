#include "graph/cut.h"

#include "graph/constant.h"

typedef struct Search {
    bool *is_needed;
    const Node **pending;
    int pending_count;
} Search;

static void reach(Search *search, const Node *node) {
    if (!node || node->is_removed || search->is_needed[node->index])
        return;
    search->is_needed[node->index] = true;
    search->pending[search->pending_count++] = node;
}

static void follow_edges(Search *search) {
    while (search->pending_count > 0) {
        const Node *node = search->pending[--search->pending_count];
        for (int slot = 0; slot < node->input_count; slot++)
            reach(search, node->inputs[slot] ? node->inputs[slot]->producer : NULL);
        for (int i = 0; i < node->control_inputs.count; i++)
            reach(search, node->control_inputs.items[i]);
    }
}

bool *graph_find_needed(const Graph *graph, Arena *arena) {
    Search search = {ARENA_ARRAY(arena, bool, graph->node_count),
                     ARENA_ARRAY(arena, const Node *, graph->node_count)};
    for (int i = 0; i < graph->outputs.count; i++)
        reach(&search, graph->outputs.items[i].value->producer);
    do {
        follow_edges(&search);
        for (int i = 0; i < graph->effects.count; i++) {
            const Effect *effect = &graph->effects.items[i];
            if (!effect->observer || search.is_needed[effect->observer->index])
                reach(&search, effect->node);
        }
    } while (search.pending_count > 0);
    return search.is_needed;
}

static void add_named(Arena *arena, ValueVector *named, Value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        if (values[i] && *values[i]->name)
            VECTOR_PUSH(arena, named, values[i]);
    }
}

ValueVector graph_named_values(const Graph *graph, Arena *arena) {
    ValueVector named = {0};
    add_named(arena, &named, graph->inputs.items, graph->inputs.count);
    add_named(arena, &named, graph->constants.items, graph->constants.count);
    FOR_EACH_NODE (node, graph)
        add_named(arena, &named, node->outputs, node->output_count);
    return named;
}

void graph_set_outputs(Graph *graph, ValueList outputs) {
    graph_clear_outputs(graph);
    for (int i = 0; i < outputs.count; i++)
        graph_add_output(graph, outputs.items[i]->name, outputs.items[i]);
}

// The value's place is taken by an input of the same name. Its producer may live on for its other outputs.
static void replace_with_input(Graph *graph, Value *value) {
    Value *input = graph_add_input(graph, value->name, &value->tensor);
    input->alias = value->alias;
    input->record = value_is_constant(value) ? NULL : value->record;
    value_replace(value, input);
    value->name = "";
    value->alias = NULL;
}

void graph_cut(Graph *graph, ValueList inputs) {
    ValueVector former_inputs = graph->inputs;
    graph->inputs = (ValueVector){0};
    for (int i = 0; i < inputs.count; i++)
        replace_with_input(graph, inputs.items[i]);

    Arena *scratch = arena_child(graph->arena);
    const bool *is_needed = graph_find_needed(graph, scratch);
    FOR_EACH_NODE (node, graph) {
        if (!is_needed[node->index])
            node_remove(node);
    }
    arena_destroy(scratch);
    graph_sweep(graph);
    constants_collect(graph);

    for (int i = 0; i < former_inputs.count; i++) {
        if (former_inputs.items[i]->uses)
            VECTOR_PUSH(graph->arena, &graph->inputs, former_inputs.items[i]);
    }
}

Graph *graph_view(const Graph *graph, Arena *arena) {
    Graph *view = arena_copy(arena, graph, sizeof *graph);
    view->inputs.items = arena_copy(arena, graph->inputs.items, graph->inputs.count * sizeof(Value *));
    view->inputs.capacity = graph->inputs.count;
    view->outputs.items = arena_copy(arena, graph->outputs.items, graph->outputs.count * sizeof(GraphOutput));
    view->outputs.capacity = graph->outputs.count;
    return view;
}
