#include "formats/raising/names.h"

#include "ops/builder.h"

// ---- Outputs ----

static bool is_first_use(const Graph *graph, int index) {
    for (const Use *use = graph->outputs.items[index].value->uses; use; use = use->next) {
        if (!use->node && use->slot < index)
            return false;
    }
    return true;
}

static bool needs_identity(const Graph *graph, int index, int own_input_count) {
    const GraphOutput *output = &graph->outputs.items[index];
    const Value *value = output->value;
    if (value->producer)
        return !is_first_use(graph, index);
    if (graph == graph->root)
        return value_is_constant(value) || !text_equal(value->name, output->name);
    // A loop may hand on what it carries, and older opsets have no Identity for lists.
    for (int i = 0; i < own_input_count; i++) {
        if (graph->inputs.items[i] == value)
            return value->tensor.dtype != RABBET_LIST || !is_first_use(graph, index);
    }
    return true;
}

// The builder would fold the Identity of a constant.
static Value *add_identity(Graph *graph, Value *value) {
    Node *node = graph_add_node(graph, NULL, "Identity", VALUES(value), 1);
    node->op = op_find("Identity");
    node_set_output(node, 0, graph_add_value(graph, ""));
    node->outputs[0]->tensor = tensor_like(&value->tensor, *value_shape(value));
    return node->outputs[0];
}

void outputs_separate(Graph *graph, int capture_count) {
    int count = graph->outputs.count;
    GraphOutput *outputs = arena_copy(graph->arena, graph->outputs.items, count * sizeof(GraphOutput));
    Map by_name = {0};
    for (int i = 0; i < count; i++) {
        // A file may list one output twice.
        Value *same = graph == graph->root ? map_get(&by_name, outputs[i].name) : NULL;
        if (same)
            outputs[i].value = same;
        else if (needs_identity(graph, i, graph->inputs.count - capture_count))
            outputs[i].value = add_identity(graph, outputs[i].value);
        map_put(graph->arena, &by_name, outputs[i].name, outputs[i].value);
    }
    graph_clear_outputs(graph);
    for (int i = 0; i < count; i++)
        graph_add_output(graph, outputs[i].name, outputs[i].value);
}

// ---- Names ----

// The first round takes the names that are free, so that no name made up in the second can displace one.
typedef struct Namer {
    Arena *scratch;
    bool invents;
    Map values; // from names to their bearers
    Map nodes;
    int invented_count;
} Namer;

// What the node's first source gave. A node without one only converts its input.
static const char *stem_of_result(const Node *node) {
    const Node *source = node->sources.count > 0 ? node->sources.items[0] : NULL;
    const Value *namesake = source && source->output_count > 0 ? source->outputs[0] : node_input(node, 0);
    return namesake ? namesake->name : "";
}

// A constant goes by the one that its reader's source had in its place, or else by that reader.
static const char *stem_of(const Value *value) {
    if (value->producer)
        return stem_of_result(value->producer);
    const Use *use = value->uses;
    if (!value_is_constant(value) || !use || !use->node || use->next)
        return "";
    for (int i = 0; i < use->node->sources.count; i++) {
        const Value *former = node_input(use->node->sources.items[i], use->slot);
        if (former && value_is_constant(former) &&
            tensor_count(&former->tensor) == tensor_count(&value->tensor))
            return former->name;
    }
    return stem_of_result(use->node);
}

// A borrowed stem always takes a number, since the value may differ from its namesake in layout or in type.
static void settle(Namer *namer, Value *value) {
    const char *stem = *value->name || !namer->invents ? value->name : stem_of(value);
    const Value *present = map_get(&namer->values, value->name);
    while (namer->invents && (!*value->name || (present && present != value))) {
        value->name = arena_format(value->graph->arena, "%s_%d", stem, ++namer->invented_count);
        present = map_get(&namer->values, value->name);
    }
    if (*value->name && !present)
        map_put(namer->scratch, &namer->values, value->name, value);
}

static void name_values(Namer *namer, Value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        if (values[i])
            settle(namer, values[i]);
    }
}

static void name_graph(Namer *namer, Graph *graph, const Node *owner) {
    int capture_count = owner ? owner->capture_count : 0;
    name_values(namer, graph->inputs.items, graph->inputs.count - capture_count);
    for (int i = 1; i <= capture_count; i++)
        graph->inputs.items[graph->inputs.count - i]->name = owner->inputs[owner->input_count - i]->name;
    name_values(namer, graph->constants.items, graph->constants.count);
    // Of the nodes that were made from one of the file's, the last has its result, and so gets its name.
    FOR_EACH_NODE_BACKWARDS (node, graph) {
        const char *name = node->sources.count > 0 ? node->sources.items[0]->name : "";
        if (!namer->invents && *name && !map_get(&namer->nodes, name)) {
            node->name = name;
            map_put(namer->scratch, &namer->nodes, name, node);
        }
    }
    FOR_EACH_NODE (node, graph) {
        name_values(namer, node->outputs, node->output_count);
        for (int i = 0; i < node->regions.count; i++)
            name_graph(namer, node->regions.items[i], node);
    }
    for (int i = 0; i < graph->outputs.count && owner; i++)
        graph->outputs.items[i].name = graph->outputs.items[i].value->name;
}

void names_assign(Graph *root, Arena *scratch) {
    Namer namer = {scratch};
    name_values(&namer, root->inputs.items, root->inputs.count);
    for (int i = 0; i < root->outputs.count; i++) {
        GraphOutput *output = &root->outputs.items[i];
        output->value->name = output->name;
        name_values(&namer, &output->value, 1);
    }
    name_graph(&namer, root, NULL);
    namer.invents = true;
    name_graph(&namer, root, NULL);
}
