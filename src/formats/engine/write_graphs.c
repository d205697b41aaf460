#include "formats/engine/graphs.h"
#include "formats/engine/tensors.h"

typedef struct Writer {
    Arena *arena;
    const Model *model;
    int (*add_weight)(void *context, const Tensor *tensor);
    void *context;
    VECTOR(const Node *) sources;
    Map source_numbers; // by node
} Writer;

// ---- Sources ----

static int number_source(Writer *writer, const Node *source) {
    int *number = map_get_address(&writer->source_numbers, source);
    if (!number) {
        VECTOR_PUSH(writer->arena, &writer->sources, source);
        number = arena_copy(writer->arena, &writer->sources.count, sizeof(int));
        map_put_address(writer->arena, &writer->source_numbers, source, number);
    }
    return *number;
}

// Even those that left no work behind, since a selection may name them.
static void number_sources(Writer *writer, const Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        number_source(writer, node);
        for (int i = 0; i < node->regions.count; i++)
            number_sources(writer, node->regions.items[i]);
    }
}

static EngineSource *write_source(Writer *writer, const Node *node) {
    EngineSource *message = proto_create(writer->arena, &engine_source_schema);
    message->name = node_label(node);
    message->op = node->op_name;
    message->domain = node->domain;
    message->nature = writer->model->format->nature_of(node);
    for (int slot = 0; slot < node->input_count; slot++) {
        const Node *producer = node->inputs[slot] ? node->inputs[slot]->producer : NULL;
        VECTOR_PUSH(writer->arena, &message->producers, producer ? number_source(writer, producer) : 0);
    }
    for (int i = 0; i < node->attributes.count; i++) {
        const Attribute *attribute = &node->attributes.items[i];
        if (attribute->kind == ATTRIBUTE_INT && !text_equal(attribute->name, SOURCE_NATURE))
            engine_add_attribute(writer->arena, attribute, &message->attributes);
    }
    return message;
}

// ---- Graphs ----

// The numbers of one graph's values, by their indices.
typedef struct Numbering {
    int *numbers;
    int count;
} Numbering;

static void add_value(Writer *writer, Numbering *numbering, const Value *value, EngineTensors *list) {
    const Tensor *tensor = &value->tensor;
    EngineTensor *message = engine_describe(writer->arena, value->graph, tensor);
    message->name = value->name;
    message->alias = value->alias ? value->alias : "";
    if (value_is_constant(value) && tensor_bytes(tensor) > MOST_INLINE_BYTES)
        message->weight = writer->add_weight(writer->context, tensor);
    else if (value_is_constant(value))
        // A copy, since compiling may free it.
        message->data =
            (Bytes){arena_copy(writer->arena, tensor->data, tensor_bytes(tensor)), tensor_bytes(tensor)};
    numbering->numbers[value->index] = ++numbering->count;
    VECTOR_PUSH(writer->arena, list, message);
}

static EngineGraph *write_graph(Writer *writer, const Graph *graph);

// A node whose kernel is the user's is written as the model had it, which is how that kernel sees it.
static EngineNode *write_node(Writer *writer, Numbering *numbering, const Node *node) {
    Arena *arena = writer->arena;
    const Node *form = custom_source(node) ? custom_source(node) : node;
    EngineNode *message = proto_create(arena, &engine_node_schema);
    message->op = form->op_name;
    message->domain = form->domain;
    message->is_custom = form != node;
    message->capture_count = node->capture_count;
    for (int slot = 0; slot < form->input_count; slot++) {
        const Value *input = node_input(node, slot);
        VECTOR_PUSH(arena, &message->inputs, input ? numbering->numbers[input->index] : 0);
    }
    for (int port = 0; port < node->output_count; port++)
        add_value(writer, numbering, node->outputs[port], &message->outputs);
    for (int i = 0; i < form->attributes.count; i++)
        engine_add_attribute(arena, &form->attributes.items[i], &message->attributes);
    for (int i = 0; i < node->regions.count; i++)
        VECTOR_PUSH(arena, &message->regions, write_graph(writer, node->regions.items[i]));
    for (int i = 0; i < node->sources.count; i++)
        VECTOR_PUSH(arena, &message->sources, number_source(writer, node->sources.items[i]));
    return message;
}

static EngineGraph *write_graph(Writer *writer, const Graph *graph) {
    Arena *arena = writer->arena;
    EngineGraph *message = proto_create(arena, &engine_graph_schema);
    message->name = graph->name;
    Numbering numbering = {ARENA_ARRAY(arena, int, graph->value_count)};
    for (int i = 0; i < graph->inputs.count; i++)
        add_value(writer, &numbering, graph->inputs.items[i], &message->inputs);
    for (int i = 0; i < graph->constants.count; i++)
        add_value(writer, &numbering, graph->constants.items[i], &message->constants);
    FOR_EACH_NODE (node, graph)
        VECTOR_PUSH(arena, &message->nodes, write_node(writer, &numbering, node));
    for (int i = 0; i < graph->outputs.count; i++) {
        EngineOutput *output = proto_create(arena, &engine_output_schema);
        output->name = graph->outputs.items[i].name;
        output->value = numbering.numbers[graph->outputs.items[i].value->index];
        VECTOR_PUSH(arena, &message->outputs, output);
    }
    return message;
}

Error *engine_write_graphs(Arena *arena, const Model *model, const Graph *core, EngineManifest *manifest,
                           int (*add_weight)(void *context, const Tensor *tensor), void *context) {
    Writer writer = {arena, model, add_weight, context};
    number_sources(&writer, model_as_written(model));
    manifest->graph = write_graph(&writer, core);
    for (int i = 0; i < model->graph->outputs.count; i++) {
        const char *alias = model->graph->outputs.items[i].value->alias;
        manifest->graph->outputs.items[i]->alias = alias ? alias : "";
    }
    for (int i = 0; i < core->initial_state.count; i++) {
        if (core->initial_state.items[i].dtype == RABBET_LIST)
            return error_unsupported("an engine file cannot hold state that is a list");
        VECTOR_PUSH(arena, &manifest->initial_state,
                    engine_tensor_message(arena, &core->initial_state.items[i]));
    }
    for (int i = 0; i < writer.sources.count; i++)
        VECTOR_PUSH(arena, &manifest->sources, write_source(&writer, writer.sources.items[i]));
    return NULL;
}
