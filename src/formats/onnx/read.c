// Every name in a graph is defined before any is looked up, so the file may list its nodes in any order.
#include "formats/onnx/read.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/onnx/attributes.h"
#include "graph/constant.h"
#include "graph/sort.h"

// Files older than this IR version import no opsets, and mean the first.
enum { FIRST_IR_WITH_OPSETS = 3 };

typedef struct Reader {
    const Model *model;
    Arena *scratch;
    TensorSource source;
} Reader;

// The regions of one node, and what they read from outside.
typedef struct Closure {
    struct Scope *outer;
    VECTOR(struct Scope *) regions;
    ValueVector captures; // values of the outer graph
    Map captures_by_name;
} Closure;

// The names of one graph.
typedef struct Scope {
    Reader *reader;
    Graph *graph;
    Closure *closure; // NULL for the root
    int depth;
    Map defined;
    Map captured; // the values that stand here for outer ones
} Scope;

static const char *plain_domain(const char *domain) {
    return text_equal(domain, "ai.onnx") ? "" : domain;
}

// ---- Names ----

static OnnxValueRecord *record_of(const Value *value) {
    return (OnnxValueRecord *)value->record;
}

static Error *define(Scope *scope, Value *value) {
    REQUIRE(*value->name, "an input or an initializer has no name");
    REQUIRE(!map_get(&scope->defined, value->name), "'%s' is defined twice", value->name);
    map_put(scope->reader->scratch, &scope->defined, value->name, value);
    value->record = ARENA_NEW(scope->graph->arena, OnnxValueRecord);
    return NULL;
}

static Value *stand_in(Scope *scope, const Value *outer) {
    Value *value = map_get(&scope->captured, outer->name);
    if (!value) {
        value = graph_add_value(scope->graph, outer->name);
        value->tensor = tensor_like(&outer->tensor, outer->tensor.shape);
        map_put(scope->reader->scratch, &scope->captured, value->name, value);
    }
    return value;
}

// A name from further out is captured by every region on the way. NULL if nothing defines it.
static Value *look_up(Scope *scope, const char *name) {
    Value *value = map_get(&scope->defined, name);
    Closure *closure = scope->closure;
    if (value || !closure)
        return value;
    Value *outer = look_up(closure->outer, name);
    if (outer && !map_get(&closure->captures_by_name, name)) {
        map_put(scope->reader->scratch, &closure->captures_by_name, name, outer);
        VECTOR_PUSH(scope->reader->scratch, &closure->captures, outer);
    }
    return outer ? stand_in(scope, outer) : NULL;
}

// ---- Defining values ----

static Error *define_initializer(Scope *scope, const OnnxTensor *dense, const OnnxSparseTensor *sparse) {
    TensorSource *source = &scope->reader->source;
    const OnnxTensor *named = dense ? dense : sparse->values;
    REQUIRE(named, "a sparse initializer has no values");
    Tensor tensor;
    Error *error = dense ? onnx_tensor(source, dense, &tensor) : onnx_sparse_tensor(source, sparse, &tensor);
    TRY(error_context(error, "initializer '%s'", named->name));
    Value *constant = constant_borrow(scope->graph, named->name, &tensor);
    TRY(define(scope, constant));
    *record_of(constant) = (OnnxValueRecord){.initializer = dense, .sparse_initializer = sparse};
    return NULL;
}

// One that has an initializer is a constant: older files list every weight among their inputs.
static Error *define_input(Scope *scope, const OnnxValueInfo *info) {
    Value *value = map_get(&scope->defined, info->name);
    if (!value_is_constant(value)) {
        Tensor type;
        TRY(error_context(onnx_type(scope->graph, info->type, &type), "input '%s'", info->name));
        value = graph_add_input(scope->graph, info->name, &type);
        TRY(define(scope, value));
    }
    record_of(value)->info = info;
    return NULL;
}

static Error *define_node(Scope *scope, const OnnxNode *proto) {
    Node *node = graph_add_node(scope->graph, NULL, proto->op_type, (ValueList){0}, proto->output.count);
    node->name = proto->name;
    node->domain = plain_domain(proto->domain);
    node->record = proto;
    for (int port = 0; port < node->output_count; port++) {
        if (!*proto->output.items[port])
            continue;
        node_set_output(node, port, graph_add_value(scope->graph, proto->output.items[port]));
        TRY(node_error(node, define(scope, node->outputs[port])));
    }
    return NULL;
}

// Nothing relies on what is declared of a computed value, so an impossible shape is merely left unknown.
static void declare(Scope *scope, const OnnxValueInfo *info) {
    Value *value = map_get(&scope->defined, info->name);
    if (!value || !value->producer || (record_of(value)->info && !info->type))
        return;
    record_of(value)->info = info;
    error_free(onnx_type(scope->graph, info->type, &value->tensor));
}

static Error *define_values(Scope *scope, const OnnxGraph *proto) {
    for (int i = 0; i < proto->initializer.count; i++)
        TRY(define_initializer(scope, proto->initializer.items[i], NULL));
    for (int i = 0; i < proto->sparse_initializer.count; i++)
        TRY(define_initializer(scope, NULL, proto->sparse_initializer.items[i]));
    for (int i = 0; i < proto->input.count; i++)
        TRY(define_input(scope, proto->input.items[i]));
    for (int i = 0; i < proto->node.count; i++)
        TRY(define_node(scope, proto->node.items[i]));
    for (int i = 0; i < proto->value_info.count; i++)
        declare(scope, proto->value_info.items[i]);
    for (int i = 0; i < proto->output.count; i++)
        declare(scope, proto->output.items[i]);
    return NULL;
}

// ---- Connecting nodes ----

static Error *read_graph(Scope *scope, const OnnxGraph *proto);

static Error *read_region(Closure *closure, Node *node, const OnnxGraph *proto) {
    Scope *outer = closure->outer;
    if (outer->depth == MAX_REGION_DEPTH)
        return error_unsupported("graphs are nested more than %d deep", MAX_REGION_DEPTH);
    Scope *scope = ARENA_NEW(outer->reader->scratch, Scope);
    *scope = (Scope){outer->reader, graph_create_region(outer->graph), closure, outer->depth + 1};
    VECTOR_PUSH(outer->reader->scratch, &closure->regions, scope);
    VECTOR_PUSH(outer->graph->arena, &node->regions, scope->graph);
    return read_graph(scope, proto);
}

static Error *read_attribute(Closure *closure, Node *node, const OnnxAttribute *proto) {
    Reader *reader = closure->outer->reader;
    Attribute attribute;
    TRY(onnx_attribute(&reader->source, reader->scratch, proto, &attribute));
    if (attribute.kind == ATTRIBUTE_REGION) {
        attribute.integer = node->regions.count;
        TRY(read_region(closure, node, proto->g));
    }
    // A list of graphs stays opaque, but its graphs are regions too, since they may capture values.
    for (int i = 0; i < proto->graphs.count; i++)
        TRY(read_region(closure, node, proto->graphs.items[i]));
    VECTOR_PUSH(node->graph->arena, &node->attributes, attribute_copy(node->graph->arena, &attribute));
    return NULL;
}

static Error *read_attributes(Closure *closure, Node *node, const OnnxNode *proto) {
    Map seen = {0};
    for (int i = 0; i < proto->attribute.count; i++) {
        const OnnxAttribute *attribute = proto->attribute.items[i];
        REQUIRE(!map_get(&seen, attribute->name), "the attribute %s is given twice", attribute->name);
        map_put(closure->outer->reader->scratch, &seen, attribute->name, node);
        TRY(error_context(read_attribute(closure, node, attribute), "attribute %s", attribute->name));
    }
    return NULL;
}

// Every region takes all the captures, whether it reads them or not.
static void pass_captures(const Closure *closure, Value **out_inputs) {
    for (int i = 0; i < closure->captures.count; i++) {
        out_inputs[i] = closure->captures.items[i];
        for (int j = 0; j < closure->regions.count; j++) {
            Scope *region = closure->regions.items[j];
            VECTOR_PUSH(region->graph->arena, &region->graph->inputs, stand_in(region, out_inputs[i]));
        }
    }
}

static Error *connect_node(Scope *scope, Node *node) {
    const OnnxNode *proto = node->record;
    REQUIRE(*node->op_name, "it names no op");
    REQUIRE(*node->domain || onnx_node_opset(scope->reader->model, node) > 0,
            "the model imports no opset of ONNX's own ops");
    Closure closure = {.outer = scope};
    TRY(read_attributes(&closure, node, proto));

    int count = proto->input.count + closure.captures.count;
    Value **inputs = ARENA_ARRAY(scope->reader->scratch, Value *, count);
    for (int slot = 0; slot < proto->input.count; slot++) {
        const char *name = proto->input.items[slot];
        inputs[slot] = look_up(scope, name);
        REQUIRE(inputs[slot] || !*name, "it reads '%s', which nothing defines", name);
    }
    pass_captures(&closure, inputs + proto->input.count);
    node_set_inputs(node, (ValueList){inputs, count});
    node->capture_count = closure.captures.count;
    return NULL;
}

static Error *read_graph(Scope *scope, const OnnxGraph *proto) {
    scope->graph->name = proto->name;
    scope->graph->record = proto;
    TRY(define_values(scope, proto));
    FOR_EACH_NODE (node, scope->graph)
        TRY(node_error(node, connect_node(scope, node)));
    for (int i = 0; i < proto->output.count; i++) {
        const char *name = proto->output.items[i]->name;
        Value *value = look_up(scope, name);
        REQUIRE(value, "nothing defines the output '%s'", name);
        graph_add_output(scope->graph, name, value);
    }
    return graph_sort(scope->graph);
}

// ---- Functions ----

typedef struct FunctionKey {
    char text[2 * sizeof(uint64_t) + 1];
} FunctionKey;

// A hash, since a function is looked up where there is no arena to join its names in.
static FunctionKey function_key(const char *domain, const char *name, const char *overload) {
    uint64_t hash = hash_bytes(0, domain, strlen(domain) + 1);
    hash = hash_bytes(hash, name, strlen(name) + 1);
    FunctionKey key;
    snprintf(key.text, sizeof key.text, "%" PRIx64, hash_bytes(hash, overload, strlen(overload)));
    return key;
}

OnnxFunctionRecord *onnx_function(const Model *model, const Node *node) {
    const OnnxModelRecord *record = model->record;
    const OnnxNode *proto = node->record;
    if (record->functions.count == 0 || !proto)
        return NULL;
    OnnxFunctionRecord *function =
        map_get(&record->functions_by_key, function_key(node->domain, node->op_name, proto->overload).text);
    return function && node_is(node, function->proto->name) ? function : NULL;
}

int64_t onnx_node_opset(const Model *model, const Node *node) {
    const OnnxModelRecord *record = model->record;
    const Graph *root = node->graph->root;
    const OnnxFunctionRecord *function = map_get(&record->functions_by_key, root->name);
    const OnnxOpset *opset =
        function && function->body == root ? map_get(&function->opsets, node->domain) : NULL;
    return opset ? opset->version : onnx_opset(model, node->domain);
}

static const OnnxValueInfo *untyped(Arena *arena, const char *name) {
    return arena_copy(arena, &(OnnxValueInfo){.name = name}, sizeof(OnnxValueInfo));
}

static const OnnxGraph *function_as_graph(Arena *arena, const OnnxFunction *function, const char *key) {
    OnnxGraph *graph = ARENA_NEW(arena, OnnxGraph);
    graph->name = key;
    for (int i = 0; i < function->input.count; i++)
        VECTOR_PUSH(arena, &graph->input, untyped(arena, function->input.items[i]));
    for (int i = 0; i < function->output.count; i++)
        VECTOR_PUSH(arena, &graph->output, untyped(arena, function->output.items[i]));
    for (int i = 0; i < function->node.count; i++)
        VECTOR_PUSH(arena, &graph->node, function->node.items[i]);
    return graph;
}

static Error *read_function(Reader *reader, OnnxModelRecord *record, const OnnxFunction *proto) {
    Arena *arena = reader->model->arena;
    const char *key =
        arena_string(arena, function_key(plain_domain(proto->domain), proto->name, proto->overload).text);
    REQUIRE(!map_get(&record->functions_by_key, key), "it is defined twice");
    OnnxFunctionRecord *function = ARENA_NEW(arena, OnnxFunctionRecord);
    *function = (OnnxFunctionRecord){proto, graph_create(arena)};
    VECTOR_PUSH(arena, &record->functions, function);
    map_put(arena, &record->functions_by_key, key, function);
    for (int i = 0; i < proto->opset_import.count; i++) {
        const OnnxOpset *opset = proto->opset_import.items[i];
        map_put(arena, &function->opsets, plain_domain(opset->domain), (void *)opset);
    }
    for (int i = 0; i < proto->attribute_proto.count; i++) {
        Attribute attribute;
        TRY(onnx_attribute(&reader->source, arena, proto->attribute_proto.items[i], &attribute));
        VECTOR_PUSH(arena, &function->defaults, attribute);
    }
    return read_graph(&(Scope){reader, function->body}, function_as_graph(arena, proto, key));
}

static Error *read_graphs(Reader *reader, OnnxModelRecord *record) {
    for (int i = 0; i < record->proto->functions.count; i++) {
        const OnnxFunction *function = record->proto->functions.items[i];
        TRY(error_context(read_function(reader, record, function), "function '%s'", function->name));
    }
    return read_graph(&(Scope){reader, reader->model->graph}, record->proto->graph);
}

// ---- The model ----

static Error *read_opsets(Arena *arena, OnnxModelRecord *record) {
    const OnnxModel *proto = record->proto;
    if (proto->opset_import.count == 0) {
        REQUIRE(proto->ir_version < FIRST_IR_WITH_OPSETS, "the model imports no opset; it may be truncated");
        OnnxOpset first = {.domain = "", .version = 1};
        map_put(arena, &record->opsets, "", arena_copy(arena, &first, sizeof first));
    }
    for (int i = 0; i < proto->opset_import.count; i++) {
        const OnnxOpset *opset = proto->opset_import.items[i];
        map_put(arena, &record->opsets, plain_domain(opset->domain), (void *)opset);
    }
    return NULL;
}

int64_t onnx_opset(const Model *model, const char *domain) {
    const OnnxModelRecord *record = model->record;
    const OnnxOpset *opset = map_get(&record->opsets, domain);
    return opset ? opset->version : 0;
}

Error *onnx_read(Model *model, const ModelFile *file) {
    void *proto = NULL;
    bool is_text = proto_is_text(&onnx_model_schema, file->bytes);
    TRY((is_text ? proto_parse_text : proto_decode)(model->arena, &onnx_model_schema, file->bytes, &proto));
    OnnxModelRecord *record = ARENA_NEW(model->arena, OnnxModelRecord);
    record->proto = proto;
    model->record = record;
    REQUIRE(record->proto->graph, "the file has no graph; it is truncated, or is not an ONNX model");
    TRY(read_opsets(model->arena, record));

    model->graph = graph_create(model->arena);
    Reader reader = {
        .model = model,
        .scratch = arena_child(model->arena),
        .source = {model->arena, .is_mapped = file->path && !is_text,
                   .external = {model->arena, file->path, file->is_copied}},
    };
    Error *error = read_graphs(&reader, record);
    record->external = reader.source.external;
    arena_destroy(reader.scratch);
    return error;
}
