#include "formats/tensorflow/engines.h"

#include <rabbet/private/tensorflow.h>

#include <stdlib.h>

#include "formats/tensorflow/edit.h"
#include "formats/tensorflow/liveness.h"
#include "formats/tensorflow/read_graph.h"
#include "passes/match.h"

// ---- Reading ----

static TensorflowLibrary *without_bodies(Arena *arena, const TensorflowLibrary *library) {
    TensorflowLibrary *stubs = ARENA_NEW(arena, TensorflowLibrary);
    for (int i = 0; library && i < library->function.count; i++) {
        const TensorflowOp *signature = library->function.items[i]->signature;
        TensorflowFunction *stub = ARENA_NEW(arena, TensorflowFunction);
        stub->signature = ARENA_NEW(arena, TensorflowOp);
        stub->signature->name = signature ? signature->name : "";
        VECTOR_PUSH(arena, &stubs->function, stub);
    }
    return stubs;
}

Error *tensorflow_read_outermost(Model *model, Bytes bytes) {
    void *message = NULL;
    TRY(proto_decode(model->arena, &tensorflow_graph_schema, bytes, &message));
    GraphSource source = {.proto = message, .decoder = {model->arena}};
    tensorflow_declare_functions(model->arena, &source.declarations,
                                 without_bodies(model->arena, source.proto->library));
    model->record = source.proto;
    model->graph = graph_create(model->arena);
    TRY(tensorflow_read_graph(&source, model->graph));
    graph_clear_outputs(model->graph);
    model->graph->effects.count = 0;
    return NULL;
}

// A reference, a quantized type and a complex one all differ from what we would take them for.
Tensor tensorflow_read_properties(Arena *scratch, Bytes properties) {
    static const ProtoField fields[] = {
        PROTO_FIELD(TensorflowHandle, dtype, 1, SINGLE, INT),
        PROTO_FIELD(TensorflowHandle, shape, 2, SINGLE, MESSAGE, &tensorflow_shape_schema),
    };
    static const ProtoSchema schema = PROTO_SCHEMA("TensorProperties", TensorflowHandle, fields);
    void *message = NULL;
    Error *error = proto_decode(scratch, &schema, properties, &message);
    const TensorflowHandle *proto = message;
    Tensor type = {.shape = SHAPE_UNKNOWN};
    if (!error && proto->shape)
        error = tensorflow_decode_shape(proto->shape, &type.shape);
    DType dtype = error ? RABBET_UNDEFINED : tensorflow_dtype(proto->dtype);
    bool is_plain = dtype == RABBET_BFLOAT16 || (dtype < RABBET_COMPLEX64 && dtype != RABBET_STRING);
    if (!error && is_plain && tensorflow_data_type(dtype) == proto->dtype)
        type.dtype = dtype;
    error_free(error);
    return type;
}

// ---- Judging ----

const char *tensorflow_device(const Node *node) {
    return tensorflow_proto_of(node)->device;
}

// Most state shows in the types, as a resource or a reference.
const char *tensorflow_why_native(const Node *node) {
    static const char *const ends[] = {"PlaceholderWithDefault", "_Arg", "_Retval", NULL};
    static const char *const checks[] = {"CheckNumerics", "CheckNumericsV2", "EnsureShape", "Print", NULL};
    static const char *const random_words[] = {"Random", "Multinomial", "TruncatedNormal"};
    const char *device = tensorflow_device(node);
    if (*device && !strcasestr(device, "cpu:"))
        return "it is on another device";
    if (node_int_or(node, "_XlaCompile", 0) || node_int_or(node, "_XlaMustCompile", 0))
        return "it is marked for XLA";
    if (node->regions.count > 0 || tensorflow_flow_role(node) != FLOW_NONE)
        return "TensorFlow runs control flow";
    if (node_is_one_of(node, ends))
        return "it is fetched or fed";
    if (node_is_one_of(node, checks))
        return "it checks or prints its input";
    for (int i = 0; i < COUNT_OF(random_words); i++) {
        if (strstr(node->op_name, random_words[i]))
            return "it draws TensorFlow's random numbers";
    }
    return NULL;
}

// ---- Embedding ----

typedef struct Embedder {
    Arena *arena;
    TensorflowGraph *graph;
    Map names; // by the address of each value that is defined so far
} Embedder;

// An engine's nodes are pure, so their control edges, devices and colocations mean nothing in it.
static void embed_node(Embedder *embedder, const Node *node) {
    Arena *arena = embedder->arena;
    const TensorflowNode *proto = tensorflow_proto_of(node);
    TensorflowNode *copy = proto_node_create(arena, proto->name, proto->op);
    for (int i = 0; i < proto->attr.count; i++) {
        if (*proto->attr.items[i]->key != '_')
            VECTOR_PUSH(arena, &copy->attr, proto->attr.items[i]);
    }
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (!map_get_address(&embedder->names, input))
            embed_node(embedder, input->producer); // a constant
        VECTOR_PUSH(arena, &copy->input, map_get_address(&embedder->names, input));
    }
    for (int port = 0; port < node->output_count; port++)
        map_put_address(arena, &embedder->names, node->outputs[port], (void *)node->outputs[port]->name);
    VECTOR_PUSH(arena, &embedder->graph->node, copy);
}

static TensorflowNode *embed_end(Embedder *embedder, const char *prefix, int index, const char *op) {
    TensorflowNode *node =
        proto_node_create(embedder->arena, arena_format(embedder->arena, "%s%d", prefix, index), op);
    VECTOR_PUSH(embedder->arena, &embedder->graph->node, node);
    return node;
}

// The inputs have no shapes, since TensorFlow does not always keep to those that it has inferred.
Bytes tensorflow_embed(Arena *arena, const Model *model, const TensorflowSegment *segment,
                       const Tensor *types) {
    Embedder embedder = {arena, proto_create(arena, &tensorflow_graph_schema)};
    embedder.graph->versions = ((const TensorflowGraph *)model->record)->versions;
    for (int i = 0; i < segment->inputs.count; i++) {
        const Value *input = segment->inputs.items[i];
        TensorflowNode *node = embed_end(&embedder, RABBET_ENGINE_INPUT, i, "Placeholder");
        proto_node_set(arena, node, "dtype")->type = tensorflow_data_type(types[input->index].dtype);
        map_put_address(arena, &embedder.names, input, (void *)node->name);
    }
    for (int i = 0; i < segment->nodes.count; i++)
        embed_node(&embedder, segment->nodes.items[i]);
    for (int i = 0; i < segment->outputs.count; i++) {
        const Value *output = segment->outputs.items[i];
        TensorflowNode *node = embed_end(&embedder, RABBET_ENGINE_OUTPUT, i, "Identity");
        proto_node_set(arena, node, "T")->type = tensorflow_data_type(types[output->index].dtype);
        VECTOR_PUSH(arena, &node->input, output->name);
    }
    return proto_encode_into(embedder.graph, arena_buffer(arena, proto_encoded_size(embedder.graph)));
}

// ---- Replacing ----

typedef struct Replacer {
    Arena *arena;
    const Model *model;
    const Tensor *types;
    Map engines; // TensorflowNode, by the names of the nodes in it
    Map outputs; // the engines' ports, by the names of the values that they stand for
} Replacer;

static bool is_control(const char *input) {
    return *input == '^';
}

// What an input of a node is once the engines are in place.
static Error *redirect(const Replacer *replacer, const char *input, const char **out_input) {
    Reference reference;
    TRY(tensorflow_parse_reference(replacer->arena, input, &reference));
    const TensorflowNode *engine = map_get(&replacer->engines, reference.node);
    if (!engine)
        *out_input = input;
    else if (reference.is_control)
        *out_input = arena_format(replacer->arena, "^%s", engine->name);
    else
        *out_input = map_get(&replacer->outputs,
                             tensorflow_port_name(replacer->arena, reference.node, reference.index));
    return NULL;
}

// `awaited` has the control inputs so far, so that each is added once.
static Error *add_input(const Replacer *replacer, TensorflowNode *node, const char *input, Map *awaited) {
    TRY(redirect(replacer, input, &input));
    if (is_control(input) && (map_get(awaited, input) || text_equal(input + 1, node->name)))
        return NULL;
    if (is_control(input))
        map_put(replacer->arena, awaited, input, node);
    VECTOR_PUSH(replacer->arena, &node->input, input);
    return NULL;
}

static Error *add_control_inputs(const Replacer *replacer, TensorflowNode *engine, const Node *node,
                                 Map *awaited) {
    const TensorflowNode *proto = tensorflow_proto_of(node);
    for (int i = 0; i < proto->input.count; i++) {
        if (is_control(proto->input.items[i]))
            TRY(add_input(replacer, engine, proto->input.items[i], awaited));
    }
    return NULL;
}

// A constant's control edges are what ties it to its loop or branch, so they come along with its copy.
static Error *connect_engine(const Replacer *replacer, TensorflowNode *engine,
                             const TensorflowSegment *segment) {
    Map awaited = {0};
    for (int i = 0; i < segment->inputs.count; i++)
        TRY(add_input(replacer, engine, segment->inputs.items[i]->name, &awaited));
    for (int i = 0; i < segment->nodes.count; i++) {
        const Node *node = segment->nodes.items[i];
        TRY(add_control_inputs(replacer, engine, node, &awaited));
        for (int slot = 0; slot < node->input_count; slot++) {
            if (node_is(node->inputs[slot]->producer, "Const"))
                TRY(add_control_inputs(replacer, engine, node->inputs[slot]->producer, &awaited));
        }
    }
    return NULL;
}

static const Node *origin_of(const Value *value) {
    const Node *node = value->producer;
    while ((node_is(node, "Identity") || node_is(node, "Enter") || node_is(node, "Switch")) &&
           node->input_count > 0)
        node = node->inputs[0]->producer;
    return node;
}

// Reference variables are written in place, with nothing to show it, so only resources count. A Session's
// variable, unlike a function's argument, may lie in the very array that was fed to assign it.
static void list_variables(Arena *arena, TensorflowNode *engine, const ValueVector *inputs) {
    TensorflowList *variables = proto_node_edit_list(arena, engine, "variables");
    TensorflowList *exposed = proto_node_edit_list(arena, engine, "exposed_variables");
    for (int i = 0; i < inputs->count; i++) {
        const Node *read = origin_of(inputs->items[i]);
        if (!node_is(read, "ReadVariableOp") || read->input_count == 0)
            continue;
        TensorflowList *list = node_is(origin_of(read->inputs[0]), "_Arg") ? variables : exposed;
        VECTOR_PUSH(arena, &list->i, i);
    }
}

static void add_types(const Replacer *replacer, TensorflowNode *engine, const char *name,
                      const ValueVector *values) {
    TensorflowList *list = proto_node_edit_list(replacer->arena, engine, name);
    for (int i = 0; i < values->count; i++)
        VECTOR_PUSH(replacer->arena, &list->type,
                    tensorflow_data_type(replacer->types[values->items[i]->index].dtype));
}

static Error *create_engine(Replacer *replacer, const TensorflowSegment *segment, int number,
                            rabbet_precision precision, TensorflowNode **out_engine) {
    Arena *arena = replacer->arena;
    TensorflowNode *engine = *out_engine =
        proto_node_create(arena, arena_format(arena, RABBET_ENGINE_OP "_%d", number), RABBET_ENGINE_OP);
    engine->device = tensorflow_device(segment->nodes.items[segment->nodes.count - 1]);
    add_types(replacer, engine, "Tin", &segment->inputs);
    add_types(replacer, engine, "Tout", &segment->outputs);
    proto_node_set(arena, engine, "graph")->s =
        tensorflow_embed(arena, replacer->model, segment, replacer->types);
    TensorflowAttribute *width = proto_node_set(arena, engine, "precision");
    PROTO_SET(width, i, precision);
    list_variables(arena, engine, &segment->inputs);
    for (int i = 0; i < segment->nodes.count; i++)
        map_put(arena, &replacer->engines, segment->nodes.items[i]->name, engine);
    for (int port = 0; port < segment->outputs.count; port++)
        map_put(arena, &replacer->outputs, segment->outputs.items[port]->name,
                (void *)tensorflow_port_name(arena, engine->name, port));
    return NULL;
}

static Error *keep_node(const Replacer *replacer, const TensorflowNode *node, TensorflowGraph *graph) {
    if (strncmp(node->name, RABBET_ENGINE_OP "_", strlen(RABBET_ENGINE_OP "_")) == 0)
        return error_unsupported("the node '%s' has a name that is kept for engines", node->name);
    TensorflowNode *copy = proto_node_copy(replacer->arena, node);
    Map awaited = {0};
    for (int i = 0; i < node->input.count; i++)
        TRY(add_input(replacer, copy, node->input.items[i], &awaited));
    VECTOR_PUSH(replacer->arena, &graph->node, copy);
    return NULL;
}

Error *tensorflow_replace(Arena *arena, const Model *model, const TensorflowSegment *segments, int count,
                          const Tensor *types, rabbet_precision precision, Bytes *out_graph) {
    Replacer replacer = {arena, model, types};
    const TensorflowGraph *original = model->record;
    TensorflowGraph graph = *original;
    graph.node = (TensorflowNodes){0};
    TensorflowNode **engines = ARENA_ARRAY(arena, TensorflowNode *, count);
    for (int i = 0; i < count; i++)
        TRY(create_engine(&replacer, &segments[i], i + 1, precision, &engines[i]));
    for (int i = 0; i < original->node.count; i++) {
        if (!map_get(&replacer.engines, original->node.items[i]->name))
            TRY(keep_node(&replacer, original->node.items[i], &graph));
    }
    for (int i = 0; i < count; i++) {
        TRY(connect_engine(&replacer, engines[i], &segments[i]));
        VECTOR_PUSH(arena, &graph.node, engines[i]);
    }
    size_t size = proto_encoded_size(&graph);
    if (size > INT32_MAX)
        return error_unsupported("with its engines, the graph would pass the 2 GiB that a GraphDef can hold");
    void *memory = malloc(size + 1); // never of no bytes
    if (!memory)
        return error_out_of_memory();
    *out_graph = proto_encode_into(&graph, memory);
    return NULL;
}
