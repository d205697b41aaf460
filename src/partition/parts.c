#include "partition/parts.h"

#include "graph/constant.h"

// Each mark is the last part to have met the node or value, so that no table is ever cleared.
typedef struct Surveyor {
    Arena *arena;
    NatureOf nature_of;
    const Part **node_marks;
    const Part **value_marks;
    bool *crosses; // by value
} Surveyor;

// A chain of nodes that dequantize would be nonsense, and is not followed.
static bool is_copied(const Surveyor *surveyor, const Node *node, const Node *reader) {
    Nature nature = surveyor->nature_of(node);
    return nature == NATURE_CONSTANT ||
           (nature == NATURE_DEQUANTIZE && surveyor->nature_of(reader) != NATURE_DEQUANTIZE);
}

static void gather_inputs(Surveyor *surveyor, Part *part, const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *value = node->inputs[slot];
        if (!value || value_is_constant(value) || surveyor->value_marks[value->index] == part)
            continue;
        surveyor->value_marks[value->index] = part;
        Node *producer = value->producer;
        if (producer && surveyor->node_marks[producer->index] == part)
            continue;
        if (producer && is_copied(surveyor, producer, node)) {
            surveyor->node_marks[producer->index] = part;
            gather_inputs(surveyor, part, producer);
        } else {
            surveyor->crosses[value->index] = true;
            VECTOR_PUSH(surveyor->arena, &part->inputs, value);
        }
    }
}

static void survey_inputs(Surveyor *surveyor, Part *part) {
    const NodeVector *nodes = &part->piece->nodes;
    for (int i = 0; i < nodes->count; i++)
        surveyor->node_marks[nodes->items[i]->index] = part;
    for (int i = 0; i < nodes->count; i++)
        gather_inputs(surveyor, part, nodes->items[i]);
    for (int i = 0; i < nodes->count; i++) {
        for (int edge = 0; edge < nodes->items[i]->control_inputs.count; edge++) {
            Node *earlier = nodes->items[i]->control_inputs.items[edge];
            if (surveyor->node_marks[earlier->index] != part)
                VECTOR_PUSH(surveyor->arena, &part->control_inputs, earlier);
            surveyor->node_marks[earlier->index] = part;
        }
    }
}

static void survey_outputs(const Surveyor *surveyor, Part *part) {
    for (int i = 0; i < part->piece->nodes.count; i++) {
        const Node *node = part->piece->nodes.items[i];
        for (int port = 0; port < node->output_count; port++) {
            if (node->outputs[port] && surveyor->crosses[node->outputs[port]->index])
                VECTOR_PUSH(surveyor->arena, &part->outputs, node->outputs[port]);
        }
    }
}

Part *parts_find(Arena *arena, const Graph *graph, const PieceVector *pieces, NatureOf nature_of,
                 const bool *is_needed) {
    Arena *scratch = arena_child(arena);
    Surveyor surveyor = {
        .arena = arena,
        .nature_of = nature_of,
        .node_marks = ARENA_ARRAY(scratch, const Part *, graph->node_count),
        .value_marks = ARENA_ARRAY(scratch, const Part *, graph->value_count),
        .crosses = ARENA_ARRAY(scratch, bool, graph->value_count),
    };
    for (int i = 0; i < graph->outputs.count; i++)
        surveyor.crosses[graph->outputs.items[i].value->index] = true;
    Part *parts = ARENA_ARRAY(arena, Part, pieces->count);
    for (int i = 0; i < pieces->count; i++) {
        parts[i].piece = pieces->items[i];
        if (is_needed[parts[i].piece->nodes.items[0]->index])
            survey_inputs(&surveyor, &parts[i]);
    }
    for (int i = 0; i < pieces->count; i++)
        survey_outputs(&surveyor, &parts[i]);
    arena_destroy(scratch);
    return parts;
}

// ---- Extracting ----

typedef struct Extractor {
    Arena *scratch;
    Graph *graph;
    Value **values; // the copies, by the originals' indices
    Node **nodes;
} Extractor;

static Value *keep(Extractor *extractor, const Value *original, Value *copy) {
    copy->record = original->record;
    copy->alias = original->alias;
    return extractor->values[original->index] = copy;
}

static void copy_node(Extractor *extractor, const Node *node);

// Constants, and the nodes that parts copy, are brought over when they are first read.
static Value *copy_of(Extractor *extractor, const Value *value) {
    if (value && !extractor->values[value->index]) {
        if (value->producer && value->producer->runs_back)
            keep(extractor, value, graph_add_value(extractor->graph, value->name)); // its node comes later
        else if (value->producer)
            copy_node(extractor, value->producer);
        else
            keep(extractor, value, constant_view(extractor->graph, value, *value_shape(value)));
    }
    return value ? extractor->values[value->index] : NULL;
}

static void copy_node(Extractor *extractor, const Node *node) {
    Graph *graph = extractor->graph;
    Value **inputs = ARENA_ARRAY(extractor->scratch, Value *, node->input_count);
    for (int slot = 0; slot < node->input_count; slot++)
        inputs[slot] = copy_of(extractor, node->inputs[slot]);
    Node *copy = graph_add_node(graph, NULL, node->op_name, (ValueList){inputs, node->input_count},
                                node->output_count);
    extractor->nodes[node->index] = copy;
    copy->name = node->name;
    copy->domain = node->domain;
    copy->record = node->record;
    copy->op = node->op;
    copy->runs_back = node->runs_back;
    copy->sources = node->sources;
    copy->attributes = node->attributes;
    copy->regions = node->regions;
    copy->capture_count = node->capture_count;
    for (int edge = 0; edge < node->control_inputs.count; edge++) {
        Node *earlier = extractor->nodes[node->control_inputs.items[edge]->index];
        if (earlier)
            VECTOR_PUSH(graph->arena, &copy->control_inputs, earlier);
    }
    for (int port = 0; port < node->output_count; port++) {
        const Value *output = node->outputs[port];
        if (!output)
            continue;
        Value *awaited = node->runs_back ? extractor->values[output->index] : NULL;
        node_set_output(copy, port,
                        awaited ? awaited : keep(extractor, output, graph_add_value(graph, output->name)));
        copy->outputs[port]->tensor = output->tensor;
    }
}

Graph *part_extract(Arena *arena, const Graph *graph, const Part *part, const Tensor *types) {
    Arena *scratch = arena_child(arena);
    Extractor extractor = {scratch, graph_create(arena), ARENA_ARRAY(scratch, Value *, graph->value_count),
                           ARENA_ARRAY(scratch, Node *, graph->node_count)};
    Graph *copy = extractor.graph;
    copy->name = graph->name;
    copy->record = graph->record;
    graph_copy_symbols(copy, graph);
    for (int i = 0; i < part->inputs.count; i++) {
        const Value *input = part->inputs.items[i];
        keep(&extractor, input, graph_add_input(copy, input->name, &types[input->index]));
    }
    for (int i = 0; i < part->piece->nodes.count; i++)
        copy_node(&extractor, part->piece->nodes.items[i]);
    for (int i = 0; i < part->outputs.count; i++) {
        const Value *output = part->outputs.items[i];
        Value *value = copy_of(&extractor, output);
        if (value->producer)
            value->tensor = types[output->index];
        graph_add_output(copy, output->name, value);
    }
    for (int i = 0; i < graph->effects.count; i++) {
        Node *node = extractor.nodes[graph->effects.items[i].node->index];
        if (node)
            VECTOR_PUSH(arena, &copy->effects, (Effect){node});
    }
    arena_destroy(scratch);
    return copy;
}
