#include "graph/copy.h"

#include "graph/constant.h"

typedef struct Copier {
    Arena *scratch;
    Map copies;
} Copier;

static Value *remember(Copier *copier, const Value *value, Value *copy) {
    copy->alias = value->alias;
    map_put_address(copier->scratch, &copier->copies, value, copy);
    return copy;
}

static void copy_graph(Copier *copier, const Graph *from, Graph *to);

static void copy_node(Copier *copier, const Node *node, Graph *to) {
    Value **inputs = ARENA_ARRAY(copier->scratch, Value *, node->input_count);
    for (int slot = 0; slot < node->input_count; slot++)
        inputs[slot] = node->inputs[slot] ? map_get_address(&copier->copies, node->inputs[slot]) : NULL;
    Node *copy =
        graph_add_node(to, NULL, node->op_name, (ValueList){inputs, node->input_count}, node->output_count);
    map_put_address(copier->scratch, &copier->copies, node, copy);
    copy->op = node->op;
    copy->capture_count = node->capture_count;
    for (int port = 0; port < node->output_count; port++) {
        const Value *output = node->outputs[port];
        node_set_output(copy, port, remember(copier, output, graph_add_value(to, output->name)));
        copy->outputs[port]->tensor = output->tensor;
    }
    for (int i = 0; i < node->attributes.count; i++)
        node_set_attribute(copy, node->attributes.items[i]);
    for (int i = 0; i < node->sources.count; i++)
        node_add_source(copy, node->sources.items[i]);
    for (int i = 0; i < node->regions.count; i++) {
        VECTOR_PUSH(to->arena, &copy->regions, graph_create_region(to));
        copy_graph(copier, node->regions.items[i], copy->regions.items[i]);
    }
}

static void copy_graph(Copier *copier, const Graph *from, Graph *to) {
    to->name = from->name;
    for (int i = 0; i < from->inputs.count; i++) {
        const Value *input = from->inputs.items[i];
        remember(copier, input, graph_add_input(to, input->name, &input->tensor))->tensor = input->tensor;
    }
    for (int i = 0; i < from->constants.count; i++) {
        const Value *constant = from->constants.items[i];
        remember(copier, constant, constant_view(to, constant, *value_shape(constant)));
    }
    FOR_EACH_NODE (node, from)
        copy_node(copier, node, to);
    for (int i = 0; i < from->outputs.count; i++) {
        const GraphOutput *output = &from->outputs.items[i];
        graph_add_output(to, output->name, map_get_address(&copier->copies, output->value));
    }
}

Map graph_copy(const Graph *from, Graph *to, Arena *scratch) {
    Copier copier = {scratch};
    graph_copy_symbols(to, from);
    copy_graph(&copier, from, to);
    for (int i = 0; i < from->initial_state.count; i++)
        VECTOR_PUSH(to->arena, &to->initial_state, from->initial_state.items[i]);
    return copier.copies;
}
