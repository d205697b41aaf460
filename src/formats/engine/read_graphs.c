#include <inttypes.h>

#include "formats/engine/graphs.h"
#include "formats/engine/tensors.h"
#include "graph/constant.h"

typedef struct Reader {
    Model *model;
    const EngineManifest *manifest;
    const Store *store;
    bool is_mapped;
    Arena *scratch;
    NodeVector sources;
} Reader;

// The reading of one graph.
typedef struct Scope {
    Graph *graph;
    int depth;
    ValueVector values;
    Map names;
} Scope;

static Error *check_number(const char *noun, int64_t number, int count) {
    REQUIRE(number >= 1 && number <= count, "there is no %s %" PRId64 " among the %d so far", noun, number,
            count);
    return NULL;
}

// ---- Sources. Each has one output, which is enough for a selection to find its quantized group. ----

static Error *add_source(Reader *reader, Graph *origin, const EngineSource *message) {
    Node *node = graph_add_node(origin, NULL, message->op, (ValueList){0}, 1);
    node->name = arena_string(origin->arena, message->name);
    node->domain = arena_string(origin->arena, message->domain);
    node_set_output(node, 0, graph_add_value(origin, ""));
    VECTOR_PUSH(reader->scratch, &reader->sources, node);
    TRY(engine_read_attributes(&message->attributes, node));
    bool is_known = message->nature >= NATURE_ORDINARY && message->nature <= NATURE_DEQUANTIZE;
    node_set_attribute(node, int_attribute(SOURCE_NATURE, is_known ? message->nature : NATURE_ORDINARY));
    return NULL;
}

static Error *connect_source(const Reader *reader, Node *node, const IntVector *producers) {
    Value **inputs = ARENA_ARRAY(reader->scratch, Value *, producers->count);
    for (int slot = 0; slot < producers->count; slot++) {
        if (producers->items[slot] == 0)
            continue;
        TRY(check_number("source", producers->items[slot], reader->sources.count));
        inputs[slot] = reader->sources.items[producers->items[slot] - 1]->outputs[0];
    }
    node_set_inputs(node, (ValueList){inputs, producers->count});
    return NULL;
}

static Error *read_origin(Reader *reader) {
    const EngineManifest *manifest = reader->manifest;
    Graph *origin = graph_create(reader->model->arena);
    reader->model->origin = origin;
    for (int i = 0; i < manifest->sources.count; i++)
        TRY(add_source(reader, origin, manifest->sources.items[i]));
    for (int i = 0; i < reader->sources.count; i++)
        TRY(connect_source(reader, reader->sources.items[i], &manifest->sources.items[i]->producers));
    return NULL;
}

// ---- Values ----

static void set_alias(Value *value, const char *alias) {
    if (*alias)
        value->alias = arena_string(value->graph->arena, alias);
}

static Error *add_value(const Reader *reader, Scope *scope, const EngineTensor *message, Value **out_value) {
    Value *value = *out_value = graph_add_value(scope->graph, message->name);
    set_alias(value, message->alias);
    VECTOR_PUSH(reader->scratch, &scope->values, value);
    return engine_read_type(scope->graph, message, &value->tensor);
}

// Cuts and parts go by names, and the passes leave values that have none, or that of another.
static void name_uniquely(const Reader *reader, Scope *scope, Value *value) {
    if (!*value->name || map_get(&scope->names, value->name))
        value->name = arena_format(scope->graph->arena, "%s#%d", value->producer->name, scope->values.count);
    map_put(reader->scratch, &scope->names, value->name, value);
}

static Error *add_constant(const Reader *reader, Scope *scope, const EngineTensor *message) {
    Tensor tensor;
    TRY(engine_read_type(scope->graph, message, &tensor));
    Bytes data = message->data;
    if (message->weight) {
        TRY(check_number("weight", message->weight, reader->store->weights.count));
        Blob *weight = reader->store->weights.items[message->weight - 1];
        weight->name = arena_string(scope->graph->arena, message->name);
        data = weight->bytes;
        tensor.is_mapped = reader->is_mapped;
    }
    TRY(engine_set_data(&tensor, data));
    VECTOR_PUSH(reader->scratch, &scope->values, constant_borrow(scope->graph, message->name, &tensor));
    return NULL;
}

static Error *find_value(const Scope *scope, int64_t number, Value **out_value) {
    TRY(check_number("value", number, scope->values.count));
    *out_value = scope->values.items[number - 1];
    return NULL;
}

// ---- Nodes and graphs ----

static Error *read_region(const Reader *reader, const Scope *outer, const EngineGraph *message, Node *node);

// The user's kernel was meant for a node that the passes may have changed or merged.
static Error *add_sources(const Reader *reader, const EngineNode *message, Node *node) {
    for (int i = 0; i < message->sources.count; i++) {
        TRY(check_number("source", message->sources.items[i], reader->sources.count));
        const Node *source = reader->sources.items[message->sources.items[i] - 1];
        node_add_source(node, source);
        if (!message->is_custom && custom_kernels_find(&reader->model->kernels, source))
            return error_unsupported(
                "the file was built with Rabbet's own kernel for %s; build it again with yours",
                source->op_name);
    }
    return NULL;
}

static Error *fill_node(const Reader *reader, Scope *scope, const EngineNode *message, Node *node) {
    TRY(add_sources(reader, message, node));
    node->name = node_label(node);
    Value **inputs = ARENA_ARRAY(reader->scratch, Value *, message->inputs.count);
    for (int slot = 0; slot < message->inputs.count; slot++) {
        if (message->inputs.items[slot] != 0)
            TRY(find_value(scope, message->inputs.items[slot], &inputs[slot]));
    }
    node_set_inputs(node, (ValueList){inputs, message->inputs.count});
    REQUIRE(message->capture_count >= 0 && message->capture_count <= node->input_count,
            "it has %d inputs, of which %" PRId64 " are captures", node->input_count, message->capture_count);
    REQUIRE(!node->op || op_has(node->op, OP_CONTROL_FLOW) ||
                message->regions.count + message->capture_count == 0,
            "its op has no regions");
    node->capture_count = (int)message->capture_count;
    for (int port = 0; port < message->outputs.count; port++) {
        Value *output = NULL;
        TRY(add_value(reader, scope, message->outputs.items[port], &output));
        node_set_output(node, port, output);
        name_uniquely(reader, scope, output);
    }
    for (int i = 0; i < message->regions.count; i++)
        TRY(read_region(reader, scope, message->regions.items[i], node));
    return engine_read_attributes(&message->attributes, node);
}

static Error *read_work(const Reader *reader, Scope *scope, const EngineGraph *message) {
    scope->graph->name = arena_string(scope->graph->arena, message->name);
    for (int i = 0; i < message->constants.count; i++)
        TRY(add_constant(reader, scope, message->constants.items[i]));
    for (int i = 0; i < message->nodes.count; i++) {
        const EngineNode *stored = message->nodes.items[i];
        if (text_equal(stored->domain, ENGINE_DOMAIN))
            return error_unsupported("the domain '" ENGINE_DOMAIN "' is reserved");
        Node *node = graph_add_node(scope->graph, NULL, stored->op, (ValueList){0}, stored->outputs.count);
        node->domain = arena_string(scope->graph->arena, stored->domain);
        node->op = stored->is_custom || *stored->domain ? NULL : op_find(stored->op);
        TRY(node_error(node, fill_node(reader, scope, stored, node)));
    }
    return NULL;
}

static Error *read_inputs(const Reader *reader, Scope *scope, const EngineGraph *message, int count) {
    for (int i = 0; i < count; i++) {
        Value *input = NULL;
        TRY(add_value(reader, scope, message->inputs.items[i], &input));
        VECTOR_PUSH(scope->graph->arena, &scope->graph->inputs, input);
        map_put(reader->scratch, &scope->names, input->name, input);
    }
    return NULL;
}

static Error *read_region(const Reader *reader, const Scope *outer, const EngineGraph *message, Node *node) {
    REQUIRE(outer->depth < MAX_REGION_DEPTH, "regions are nested more than %d deep", MAX_REGION_DEPTH);
    Scope scope = {graph_create_region(outer->graph), outer->depth + 1};
    VECTOR_PUSH(scope.graph->arena, &node->regions, scope.graph);
    TRY(read_inputs(reader, &scope, message, message->inputs.count));
    TRY(read_work(reader, &scope, message));
    for (int i = 0; i < message->outputs.count; i++) {
        Value *value = NULL;
        TRY(find_value(&scope, message->outputs.items[i]->value, &value));
        graph_add_output(scope.graph, message->outputs.items[i]->name, value);
    }
    return NULL;
}

// ---- The main graph's ends ----

static Node *add_own_node(Graph *graph, const char *op_name, ValueList inputs, Value *output) {
    Node *node = graph_add_node(graph, NULL, op_name, inputs, output != NULL);
    node->domain = ENGINE_DOMAIN;
    if (output)
        node_set_output(node, 0, output);
    return node;
}

static Error *read_state(const Reader *reader, Scope *scope, const EngineTensor *input, int number,
                         Node **out_node) {
    Value *value = NULL;
    TRY(add_value(reader, scope, input, &value));
    Tensor initial;
    TRY(engine_read_tensor(scope->graph, reader->manifest->initial_state.items[number], &initial));
    REQUIRE(initial.dtype == value->tensor.dtype && !shape_differs(&initial.shape, value_shape(value)),
            "the state '%s' begins with a value of another type or shape", value->name);
    Node *node = *out_node = add_own_node(scope->graph, "ReadState", (ValueList){0}, value);
    node->name = arena_format(scope->graph->arena, "read state %d", number);
    node_set_attribute(node, int_attribute(STATE_NUMBER, number));
    node_set_attribute(node, tensor_attribute(STATE_INITIAL, &initial));
    return NULL;
}

static void write_state(Graph *graph, const Node *reading, Value *value, int number) {
    Node *node = add_own_node(graph, "WriteState", VALUES(value), NULL);
    node->name = arena_format(graph->arena, "write state %d", number);
    node_set_attribute(node, int_attribute(STATE_NUMBER, number));
    VECTOR_PUSH(graph->arena, &graph->effects, (Effect){node, reading});
}

static void add_output(Graph *graph, const EngineOutput *message, Value *value) {
    if (!text_equal(value->name, message->name)) {
        Value *named = graph_add_value(graph, message->name);
        named->tensor = tensor_like(&value->tensor, *value_shape(value));
        add_own_node(graph, "Output", VALUES(value), named);
        value = named;
    }
    if (value->producer)
        set_alias(value, message->alias);
    graph_add_output(graph, message->name, value);
}

Error *engine_read_graphs(Model *model, const EngineManifest *manifest, const Store *store, bool is_mapped,
                          Arena *scratch) {
    Reader reader = {model, manifest, store, is_mapped, scratch};
    TRY(read_origin(&reader));
    const EngineGraph *message = manifest->graph;
    int states = manifest->initial_state.count;
    REQUIRE(message && states <= MIN(message->inputs.count, message->outputs.count),
            "the graph is missing, or has fewer inputs or outputs than states");
    int visible_inputs = message->inputs.count - states;
    int visible_outputs = message->outputs.count - states;
    Scope scope = {model->graph = graph_create(model->arena)};
    TRY(read_inputs(&reader, &scope, message, visible_inputs));
    Node **readings = ARENA_ARRAY(scratch, Node *, states);
    for (int i = 0; i < states; i++)
        TRY(read_state(&reader, &scope, message->inputs.items[visible_inputs + i], i, &readings[i]));
    TRY(read_work(&reader, &scope, message));
    for (int i = 0; i < message->outputs.count; i++) {
        Value *value = NULL;
        TRY(find_value(&scope, message->outputs.items[i]->value, &value));
        if (i < visible_outputs)
            add_output(scope.graph, message->outputs.items[i], value);
        else
            write_state(scope.graph, readings[i - visible_outputs], value, i - visible_outputs);
    }
    return NULL;
}
