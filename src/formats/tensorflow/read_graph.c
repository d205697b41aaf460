#include "formats/tensorflow/read_graph.h"

#include "formats/tensorflow/attributes.h"
#include "formats/tensorflow/edit.h"
#include "formats/tensorflow/sinks.h"
#include "graph/sort.h"

// From this version of GraphDef on, a Placeholder's empty shape is a scalar's, and not an unknown one.
enum { VERSION_OF_SCALAR_PLACEHOLDERS = 22 };

typedef struct Reader {
    GraphSource *source;
    Arena *scratch;
    Map bodies;         // by the names of their functions
    int depth;          // of the functions being read
    int64_t port_count; // in all the graphs
} Reader;

// A graph or a function while it is read.
typedef struct Body {
    Reader *reader;
    Graph *graph;
    Map definitions;
    int64_t expanded_count;
    int height; // how deep its regions are nested
    bool is_finished;
} Body;

// What a name stands for: a node, or else an input.
typedef struct Definition {
    const TensorflowNode *proto;
    Node *node;
    Value *input;
    int port_count;
} Definition;

static Error *read_function(Reader *reader, const TensorflowFunction *function, Graph *outer,
                            Body **out_body);

static Error *too_deep(void) {
    return error_unsupported("functions are nested more than %d deep", MAX_REGION_DEPTH);
}

// ---- Attributes ----

static const TensorflowFunction *find_function(const Body *body, const char *name) {
    return map_get(&body->reader->source->declarations.functions, name);
}

static Error *add_region(Body *body, Node *node, const char *name) {
    const TensorflowFunction *function = find_function(body, name);
    REQUIRE(function, "the library has no function '%s'", name);
    Body *inner = NULL;
    TRY(read_function(body->reader, function, body->graph, &inner));
    body->height = MAX(body->height, inner->height + 1);
    body->expanded_count += inner->expanded_count;
    if (body->height > MAX_REGION_DEPTH)
        return too_deep();
    if (body->expanded_count > MAX_EXPANDED_NODES)
        return error_unsupported("its functions come to more than %d nodes", MAX_EXPANDED_NODES);
    VECTOR_PUSH(body->graph->arena, &node->regions, inner->graph);
    return NULL;
}

static Attribute next_region(const Node *node, const char *name) {
    return (Attribute){name, ATTRIBUTE_REGION, .integer = node->regions.count};
}

// A name that the library lacks may be an op's, as for SymbolicGradient. Such an attribute stays opaque.
static Error *read_functions(Body *body, Node *node, const TensorflowAttribute *proto, Attribute *attribute) {
    if (proto->func && find_function(body, proto->func->name)) {
        *attribute = next_region(node, attribute->name);
        return add_region(body, node, proto->func->name);
    }
    if (!proto->list || proto->list->func.count == 0)
        return NULL;
    int64_t *indices = ARENA_ARRAY(body->reader->scratch, int64_t, proto->list->func.count);
    for (int i = 0; i < proto->list->func.count; i++) {
        indices[i] = node->regions.count;
        TRY(add_region(body, node, proto->list->func.items[i]->name));
    }
    *attribute = ints_attribute(attribute->name, (Ints){indices, proto->list->func.count});
    return NULL;
}

static Error *read_attributes(Body *body, Node *node, const TensorflowNode *proto) {
    for (int i = 0; i < proto->attr.count; i++) {
        const TensorflowAttributeEntry *entry = proto->attr.items[i];
        Attribute attribute;
        TRY(tensorflow_decode_attribute(&body->reader->source->decoder, entry, &attribute));
        // Those with an underscore are notes, such as of a gradient, and are never run.
        if (entry->value && *entry->key != '_')
            TRY(read_functions(body, node, entry->value, &attribute));
        node_set_attribute(node, attribute);
    }
    if (!find_function(body, proto->op))
        return NULL;
    node_set_attribute(node, next_region(node, "f"));
    return add_region(body, node, proto->op);
}

// ---- Nodes ----

static Error *define(Body *body, const char *name, Definition definition) {
    Arena *scratch = body->reader->scratch;
    REQUIRE(*name, "a node has no name");
    REQUIRE(!map_get(&body->definitions, name), "two nodes have the name '%s'", name);
    map_put(scratch, &body->definitions, name, arena_copy(scratch, &definition, sizeof definition));
    return NULL;
}

static const TensorflowNodeRecord *record_of(const Body *body, const TensorflowNode *proto) {
    TensorflowNodeRecord *record = ARENA_NEW(body->graph->arena, TensorflowNodeRecord);
    record->proto = proto;
    if (body->graph == body->graph->root)
        record->variable = map_get(&body->reader->source->variables, proto->name);
    return record;
}

static Error *read_placeholder(Body *body, const TensorflowNode *proto) {
    const TensorflowAttribute *dtype = tensorflow_find_attribute(proto, "dtype");
    const TensorflowAttribute *shape = tensorflow_find_attribute(proto, "shape");
    const TensorflowVersions *versions = body->reader->source->proto->versions;
    REQUIRE(dtype, "it has no attribute 'dtype'");
    Tensor type = {tensorflow_dtype(dtype->type), .shape = SHAPE_UNKNOWN};
    if (shape && shape->shape)
        TRY(tensorflow_decode_shape(shape->shape, &type.shape));
    if (type.shape.rank == 0 && (!versions || versions->producer < VERSION_OF_SCALAR_PLACEHOLDERS))
        type.shape = SHAPE_UNKNOWN;
    Value *input = graph_add_input(body->graph, proto->name, &type);
    input->alias = arena_format(body->graph->arena, "%s:0", proto->name);
    input->record = record_of(body, proto);
    return define(body, proto->name, (Definition){proto, .input = input});
}

static Error *declare_node(Body *body, const TensorflowNode *proto) {
    bool is_placeholder = text_equal(proto->op, "Placeholder") || text_equal(proto->op, "PlaceholderV2");
    if (is_placeholder && body->graph == body->graph->root)
        return error_context(read_placeholder(body, proto), "node '%s' (Placeholder)", proto->name);
    REQUIRE(*proto->op, "node '%s' has no op", proto->name);
    Node *node = graph_add_node(body->graph, NULL, proto->op, (ValueList){0}, 0);
    node->name = proto->name;
    node->record = record_of(body, proto);
    node->runs_back = node_is(node, "NextIteration") || node_is(node, "RefNextIteration");
    int port_count = tensorflow_count_ports(&body->reader->source->declarations, proto);
    TRY(define(body, proto->name, (Definition){proto, node, .port_count = port_count}));
    return node_error(node, read_attributes(body, node, proto));
}

// ---- Edges ----

typedef struct Edge {
    Definition *from;
    int port;
    bool is_control;
} Edge;

// The node gets the port, if it has not got it yet.
static Error *resolve(Body *body, const char *text, Edge *out_edge) {
    Reference reference;
    TRY(tensorflow_parse_reference(body->reader->scratch, text, &reference));
    Definition *from = map_get(&body->definitions, reference.node);
    REQUIRE(from, "it reads '%s', but there is no such node", text);
    *out_edge = (Edge){from, .is_control = reference.is_control};
    if (reference.is_control)
        return NULL;
    if (from->input) {
        REQUIRE(reference.index == 0, "it reads '%s', but '%s' has only one output", text, reference.node);
        return NULL;
    }
    TRY(tensorflow_find_port(&body->reader->source->declarations, from->proto, &reference, &out_edge->port));
    from->port_count = MAX(from->port_count, out_edge->port + 1);
    return NULL;
}

static Value *value_of(const Edge *edge) {
    return edge->from->input ? edge->from->input : edge->from->node->outputs[edge->port];
}

static Error *add_outputs(Body *body, const Definition *definition) {
    Node *node = definition->node;
    Arena *arena = body->graph->arena;
    body->reader->port_count += definition->port_count;
    if (body->reader->port_count > 2 * (int64_t)MAX_PORTS)
        return error_unsupported("the nodes have more than %d outputs in all", 2 * MAX_PORTS);
    node->output_count = definition->port_count;
    node->outputs = ARENA_ARRAY(arena, Value *, node->output_count);
    const Tensor *constant = node_is(node, "Const") ? node_tensor(node, "value") : NULL;
    for (int port = 0; port < node->output_count; port++) {
        Value *value =
            graph_add_value(body->graph, tensorflow_port_name(body->reader->scratch, node->name, port));
        value->alias = port == 0 ? arena_format(arena, "%s:0", node->name) : NULL;
        value->tensor.dtype =
            tensorflow_port_dtype(&body->reader->source->declarations, definition->proto, port);
        if (constant)
            value->tensor = tensor_like(constant, constant->shape);
        node_set_output(node, port, value);
    }
    return NULL;
}

// A control edge from an input orders nothing, and stays only in the record.
static Error *connect(Body *body, Node *node, const Edge *edges, int count) {
    ValueVector inputs = {0};
    for (int i = 0; i < count; i++) {
        Node *from = edges[i].from->node;
        if (edges[i].is_control && from)
            VECTOR_PUSH(body->graph->arena, &node->control_inputs, from);
        if (edges[i].is_control)
            continue;
        REQUIRE(!from || !from->runs_back || node_is(node, "Merge") || node_is(node, "RefMerge"),
                "it reads the NextIteration '%s', which only a Merge may", from->name);
        VECTOR_PUSH(body->reader->scratch, &inputs, value_of(&edges[i]));
    }
    node_set_inputs(node, (ValueList){inputs.items, inputs.count});
    if (inputs.count > 0 && inputs.items[0]->producer && inputs.items[0]->tensor.dtype == RABBET_UNDEFINED)
        inputs.items[0]->tensor.dtype = tensorflow_uniform_dtype(tensorflow_proto_of(node));
    return NULL;
}

// Nodes come in any order, and only their readers tell how many outputs some have.
static Error *read_body(Body *body, const TensorflowNodes *nodes, const char *const *results,
                        int result_count) {
    Arena *scratch = body->reader->scratch;
    body->expanded_count += nodes->count;
    for (int i = 0; i < nodes->count; i++)
        TRY(declare_node(body, nodes->items[i]));
    Edge **edges = ARENA_ARRAY(scratch, Edge *, body->graph->node_count);
    FOR_EACH_NODE (node, body->graph) {
        const TensorflowNode *proto = tensorflow_proto_of(node);
        edges[node->index] = ARENA_ARRAY(scratch, Edge, proto->input.count);
        for (int i = 0; i < proto->input.count; i++)
            TRY(node_error(node, resolve(body, proto->input.items[i], &edges[node->index][i])));
    }
    Edge *outputs = ARENA_ARRAY(scratch, Edge, result_count);
    for (int i = 0; i < result_count; i++) {
        TRY(error_context(resolve(body, results[i], &outputs[i]), "output %d", i));
        REQUIRE(!outputs[i].is_control, "output %d is the control edge '%s'", i, results[i]);
    }
    FOR_EACH_NODE (node, body->graph)
        TRY(node_error(node, add_outputs(body, map_get(&body->definitions, node->name))));
    FOR_EACH_NODE (node, body->graph)
        TRY(node_error(node,
                       connect(body, node, edges[node->index], tensorflow_proto_of(node)->input.count)));
    for (int i = 0; i < result_count; i++)
        graph_add_output(body->graph, value_of(&outputs[i])->name, value_of(&outputs[i]));
    return graph_sort(body->graph);
}

// ---- Functions ----

static Error *read_function_body(Body *body, const TensorflowFunction *function) {
    const TensorflowOp *signature = function->signature;
    for (int i = 0; i < signature->input_arg.count; i++) {
        const TensorflowArgument *argument = signature->input_arg.items[i];
        Tensor type = {tensorflow_dtype(argument->type), .shape = SHAPE_UNKNOWN};
        TRY(define(body, argument->name,
                   (Definition){.input = graph_add_input(body->graph, argument->name, &type)}));
    }
    const char **results = ARENA_ARRAY(body->reader->scratch, const char *, signature->output_arg.count);
    for (int i = 0; i < signature->output_arg.count; i++) {
        results[i] = tensorflow_returned(function, i);
        REQUIRE(results[i], "nothing gives its output '%s'", signature->output_arg.items[i]->name);
    }
    TRY(read_body(body, &function->node_def, results, signature->output_arg.count));
    for (int i = 0; i < function->control_ret.count; i++) {
        const char *name = function->control_ret.items[i]->value;
        const Definition *effect = map_get(&body->definitions, name);
        REQUIRE(effect, "it must run '%s', but there is no such node", name);
        if (effect->node)
            VECTOR_PUSH(body->graph->arena, &body->graph->effects, (Effect){effect->node});
    }
    return NULL;
}

static Error *read_function(Reader *reader, const TensorflowFunction *function, Graph *outer,
                            Body **out_body) {
    const char *name = function->signature->name;
    Body *body = *out_body = map_get(&reader->bodies, name);
    if (body)
        return body->is_finished ? NULL : error_unsupported("the function '%s' calls itself", name);
    if (reader->depth == MAX_REGION_DEPTH)
        return too_deep();
    body = *out_body = ARENA_NEW(reader->scratch, Body);
    *body = (Body){reader, graph_create_region(outer)};
    body->graph->name = name;
    body->graph->record = function;
    map_put(reader->scratch, &reader->bodies, name, body);
    reader->depth++;
    TRY(error_context(read_function_body(body, function), "function '%s'", name));
    reader->depth--;
    body->is_finished = true;
    return NULL;
}

// ---- The outermost graph ----

typedef struct Outputs {
    const char **tensors; // by position
    const char **names;
    int count;
} Outputs;

static const TensorflowList *declared_list(const TensorflowNode *node) {
    const TensorflowAttribute *attribute = tensorflow_find_attribute(node, OUTPUTS_ATTRIBUTE);
    const TensorflowList *list = attribute ? attribute->list : NULL;
    return list && list->i.count == 2 * list->s.count ? list : NULL;
}

// None if they do not fit together, as when the graph has been edited since they were declared.
static Outputs declared_outputs(Arena *scratch, const TensorflowNodes *nodes) {
    int count = 0;
    for (int i = 0; i < nodes->count; i++)
        count += declared_list(nodes->items[i]) ? declared_list(nodes->items[i])->s.count : 0;
    Outputs outputs = {ARENA_ARRAY(scratch, const char *, count), ARENA_ARRAY(scratch, const char *, count),
                       count};
    for (int i = 0; i < nodes->count; i++) {
        const TensorflowList *list = declared_list(nodes->items[i]);
        for (int64_t item = 0; list && item < list->s.count; item++) {
            int64_t port = list->i.items[2 * item];
            int64_t position = list->i.items[2 * item + 1];
            if (position < 0 || position >= count || outputs.names[position] || port < 0 || port >= MAX_PORTS)
                return (Outputs){0};
            outputs.tensors[position] = tensorflow_port_name(scratch, nodes->items[i]->name, (int)port);
            outputs.names[position] = arena_text(scratch, list->s.items[item].data, list->s.items[item].size);
        }
    }
    return outputs;
}

static void apply_label(Value *value, const TensorflowNode *proto) {
    const TensorflowAttribute *label = tensorflow_find_attribute(proto, NAME_ATTRIBUTE);
    if (!label || label->s.size == 0)
        return;
    value->alias = value->name;
    value->name = arena_text(value->graph->arena, label->s.data, label->s.size);
}

static Error *read_outermost(Body *body, const TensorflowNodes *nodes) {
    Graph *graph = body->graph;
    Outputs outputs = declared_outputs(body->reader->scratch, nodes);
    TRY(read_body(body, nodes, outputs.tensors, outputs.count));
    for (int i = 0; i < nodes->count; i++) {
        Edge first = {map_get(&body->definitions, nodes->items[i]->name)};
        if (first.from->input || first.from->port_count > 0)
            apply_label(value_of(&first), nodes->items[i]);
    }
    for (int i = 0; i < outputs.count; i++)
        graph->outputs.items[i].name = arena_string(graph->arena, outputs.names[i]);
    ValueVector sinks =
        outputs.count > 0 ? (ValueVector){0} : tensorflow_find_sinks(graph, body->reader->scratch);
    for (int i = 0; i < sinks.count; i++)
        graph_add_output(graph, sinks.items[i]->name, sinks.items[i]);
    return NULL;
}

Error *tensorflow_read_graph(GraphSource *source, Graph *graph) {
    Reader reader = {source, arena_child(graph->arena)};
    Error *error = read_outermost(&(Body){&reader, graph}, &source->proto->node);
    arena_destroy(reader.scratch);
    return error;
}
