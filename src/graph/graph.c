#include "graph/graph.h"

static void link_use(Use *use, Value *value) {
    if (!value)
        return;
    use->next = value->uses;
    if (use->next)
        use->next->link = &use->next;
    use->link = &value->uses;
    value->uses = use;
}

static void unlink_use(Use *use) {
    if (!use->link)
        return;
    *use->link = use->next;
    if (use->next)
        use->next->link = use->link;
    use->link = NULL;
}

Graph *graph_create(Arena *arena) {
    Graph *graph = ARENA_NEW(arena, Graph);
    graph->arena = arena;
    graph->root = graph;
    graph->name = "";
    return graph;
}

Graph *graph_create_region(Graph *outer) {
    Graph *region = graph_create(outer->arena);
    region->root = outer->root;
    return region;
}

Value *graph_add_value(Graph *graph, const char *name) {
    Value *value = ARENA_NEW(graph->arena, Value);
    value->name = arena_string(graph->arena, name);
    value->graph = graph;
    value->index = graph->value_count++;
    value->tensor.shape = SHAPE_UNKNOWN;
    return value;
}

Value *graph_add_input(Graph *graph, const char *name, const Tensor *type) {
    Value *value = graph_add_value(graph, name);
    value->tensor = tensor_like(type, type->shape);
    VECTOR_PUSH(graph->arena, &graph->inputs, value);
    return value;
}

// Unlike any other, even of the same name. The name is only for display, and may be NULL.
static Dim add_symbol(Graph *graph, const char *name) {
    Graph *root = graph->root;
    VECTOR_PUSH(root->arena, &root->symbol_names, name ? arena_string(root->arena, name) : NULL);
    return dim_symbol(root->symbol_names.count - 1);
}

Value *graph_add_input_like(Graph *graph, const Value *input) {
    Tensor type = input->tensor;
    for (int axis = 0; axis < type.shape.rank; axis++) {
        Dim *dim = &type.shape.dims[axis];
        if (!dim_is_known(*dim))
            *dim = add_symbol(graph, graph_symbol_name(input->graph, *dim));
    }
    Value *like = graph_add_input(graph, input->name, &type);
    like->alias = input->alias ? arena_string(graph->arena, input->alias) : NULL;
    return like;
}

void graph_add_output(Graph *graph, const char *name, Value *value) {
    GraphOutput output = {arena_string(graph->arena, name), value, ARENA_NEW(graph->arena, Use)};
    output.use->slot = graph->outputs.count;
    link_use(output.use, value);
    VECTOR_PUSH(graph->arena, &graph->outputs, output);
}

void graph_clear_outputs(Graph *graph) {
    for (int i = 0; i < graph->outputs.count; i++)
        unlink_use(graph->outputs.items[i].use);
    graph->outputs.count = 0;
}

Dim graph_symbol(Graph *graph, const char *name) {
    Graph *root = graph->root;
    const Dim *known = name ? map_get(&root->symbols, name) : NULL;
    if (known)
        return *known;
    Dim symbol = add_symbol(root, name);
    if (name)
        map_put(root->arena, &root->symbols, graph_symbol_name(root, symbol),
                arena_copy(root->arena, &symbol, sizeof symbol));
    return symbol;
}

void graph_copy_symbols(Graph *root, const Graph *from) {
    for (int i = 0; i < from->root->symbol_names.count; i++) {
        const char *name = from->root->symbol_names.items[i];
        if (name && map_get(&root->symbols, name))
            add_symbol(root, name);
        else
            graph_symbol(root, name);
    }
}

const char *graph_symbol_name(const Graph *graph, Dim dim) {
    return dim_is_symbol(dim) ? graph->root->symbol_names.items[dim_symbol(0) - dim] : NULL;
}

Node *graph_add_node(Graph *graph, Node *before, const char *op_name, ValueList inputs, int output_count) {
    Node *node = ARENA_NEW(graph->arena, Node);
    node->name = "";
    node->domain = "";
    node->op_name = arena_string(graph->arena, op_name);
    node->graph = graph;
    node->index = graph->node_count++;
    node->outputs = ARENA_ARRAY(graph->arena, Value *, output_count);
    node->output_count = output_count;
    node_set_inputs(node, inputs);

    node->next = before;
    node->previous = before ? before->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(before ? &before->previous : &graph->last) = node;
    return node;
}

void graph_sweep(Graph *graph) {
    for (Node *node = graph->first; node; node = node->next) {
        if (node->is_removed) {
            *(node->previous ? &node->previous->next : &graph->first) = node->next;
            *(node->next ? &node->next->previous : &graph->last) = node->previous;
            continue;
        }
        for (int i = 0; i < node->regions.count; i++)
            graph_sweep(node->regions.items[i]);
    }
}

Node *node_or_next_live(Node *node) {
    while (node && node->is_removed)
        node = node->next;
    return node;
}

Node *node_or_previous_live(Node *node) {
    while (node && node->is_removed)
        node = node->previous;
    return node;
}

bool node_reads_constants(const Node *node, int first_slot) {
    for (int slot = first_slot; slot < node->input_count; slot++) {
        if (node->inputs[slot] && !value_is_constant(node->inputs[slot]))
            return false;
    }
    return true;
}

void node_set_input(Node *node, int slot, Value *value) {
    unlink_use(&node->input_uses[slot]);
    node->inputs[slot] = value;
    link_use(&node->input_uses[slot], value);
}

static void release_inputs(Node *node) {
    for (int slot = 0; slot < node->input_count; slot++)
        unlink_use(&node->input_uses[slot]);
}

void node_set_inputs(Node *node, ValueList inputs) {
    release_inputs(node);
    node->inputs = ARENA_ARRAY(node->graph->arena, Value *, inputs.count);
    node->input_uses = ARENA_ARRAY(node->graph->arena, Use, inputs.count);
    node->input_count = inputs.count;
    for (int slot = 0; slot < inputs.count; slot++) {
        node->input_uses[slot] = (Use){.node = node, .slot = slot};
        node_set_input(node, slot, inputs.items[slot]);
    }
}

void node_set_output(Node *node, int port, Value *value) {
    node->outputs[port] = value;
    value->producer = node;
    value->port = port;
}

void node_remove(Node *node) {
    node->is_removed = true;
    release_inputs(node);
}

bool value_is_output(const Value *value) {
    for (const Use *use = value->uses; use; use = use->next) {
        if (!use->node)
            return true;
    }
    return false;
}

Node *value_sole_reader(const Value *value) {
    return value->uses && !value->uses->next ? value->uses->node : NULL;
}

void value_replace(Value *value, Value *replacement) {
    while (value != replacement && value->uses) {
        Use *use = value->uses;
        unlink_use(use);
        link_use(use, replacement);
        if (use->node)
            use->node->inputs[use->slot] = replacement;
        else
            value->graph->outputs.items[use->slot].value = replacement;
    }
}
