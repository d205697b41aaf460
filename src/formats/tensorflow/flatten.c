// Until a node is reached, its inputs are spelled "node:0", "^node", or "^node:0" for whatever gives that
// port.
#include "formats/tensorflow/flatten.h"

#include "formats/tensorflow/edit.h"
#include "formats/tensorflow/read_graph.h"

typedef struct FlatNode {
    TensorflowNode *proto;
    const TensorflowNode *original;
    int depth; // of the calls that it came from
    bool is_kept;
} FlatNode;

// The names in the graph, or in one call of a function.
typedef struct Scope {
    Map nodes;
    Map arguments; // the call's inputs
} Scope;

static FlatNode *add(Flattener *flattener, TensorflowNode *proto, int depth) {
    FlatNode *node = ARENA_NEW(flattener->arena, FlatNode);
    *node = (FlatNode){proto, .depth = depth};
    map_put(flattener->arena, &flattener->by_name, proto->name, node);
    VECTOR_PUSH(flattener->arena, &flattener->nodes, node);
    return node;
}

static const char *free_name(const Flattener *flattener, const char *wanted) {
    return proto_free_name(flattener->arena, &flattener->by_name, wanted);
}

static void keep(Flattener *flattener, FlatNode *node) {
    if (!node->is_kept)
        VECTOR_PUSH(flattener->arena, &flattener->pending, node);
    node->is_kept = true;
}

TensorflowNode *flatten_add_node(Flattener *flattener, const char *name, const char *op) {
    FlatNode *node = add(flattener, proto_node_create(flattener->arena, free_name(flattener, name), op), 0);
    keep(flattener, node);
    return node->proto;
}

static Error *translate(Flattener *flattener, const Scope *scope, const char *text, const char **out_text) {
    Arena *arena = flattener->arena;
    Reference reference;
    TRY(tensorflow_parse_reference(arena, text, &reference));
    const char *argument = map_get(&scope->arguments, reference.node);
    const FlatNode *from = map_get(&scope->nodes, reference.node);
    REQUIRE(argument || from, "there is no node for '%s'", text);
    if (argument || reference.is_control) {
        *out_text = arena_format(arena, "%s%s", reference.is_control ? "^" : "",
                                 argument ? argument : from->proto->name);
        return NULL;
    }
    int port = 0;
    TRY(tensorflow_find_port(flattener->declarations, from->original, &reference, &port));
    *out_text = arena_format(arena, "%s:%d", from->proto->name, port);
    return NULL;
}

static Error *connect(Flattener *flattener, const Scope *scope, TensorflowNode *reader, const char *input) {
    TRY(translate(flattener, scope, input, &input));
    VECTOR_PUSH(flattener->arena, &reader->input, input);
    return NULL;
}

// `gate` is a control input for the nodes that could otherwise run before the call, or NULL.
static Error *copy_nodes(Flattener *flattener, Scope *scope, const TensorflowNodes *nodes,
                         const FlatNode *call, const char *gate) {
    Arena *arena = flattener->arena;
    int first = flattener->nodes.count;
    if (nodes->count > MAX_EXPANDED_NODES - first)
        return error_unsupported("with its functions inlined, the graph has more than %d nodes",
                                 MAX_EXPANDED_NODES);
    for (int i = 0; i < nodes->count; i++) {
        const TensorflowNode *original = nodes->items[i];
        TensorflowNode *proto = proto_node_copy(arena, original);
        proto->name = free_name(flattener, call ? arena_format(arena, "%s/%s", call->proto->name, proto->name)
                                                : proto->name);
        if (tensorflow_find_attribute(proto, "_class")) // it names a node that may be gone
            proto_attributes_remove(arena, &proto->attr, "_class");
        FlatNode *node = add(flattener, proto, call ? call->depth + 1 : 0);
        node->original = original;
        REQUIRE(!map_get(&scope->nodes, original->name), "two nodes have the name '%s'", original->name);
        map_put(arena, &scope->nodes, original->name, node);
    }
    for (int i = 0; i < nodes->count; i++) {
        const TensorflowNode *original = nodes->items[i];
        TensorflowNode *proto = flattener->nodes.items[first + i]->proto;
        bool may_be_first = original->input.count == 0 && !text_equal(proto->op, "Const");
        for (int slot = 0; slot < original->input.count; slot++) {
            may_be_first |= map_get(&scope->arguments, original->input.items[slot]) != NULL;
            TRY(error_context(connect(flattener, scope, proto, original->input.items[slot]), "node '%s'",
                              original->name));
        }
        if (gate && may_be_first)
            VECTOR_PUSH(arena, &proto->input, gate);
    }
    return NULL;
}

Error *flatten_add_graph(Flattener *flattener, const TensorflowGraph *graph) {
    Scope scope = {0};
    for (int i = 0; i < graph->node.count; i++)
        flattener->has_frames |= text_equal(graph->node.items[i]->op, "Switch");
    TRY(copy_nodes(flattener, &scope, &graph->node, NULL, NULL));
    flattener->by_original_name = scope.nodes;
    return NULL;
}

Error *flatten_feed(Flattener *flattener, const char *tensor, const TensorflowNode *placeholder) {
    Arena *arena = flattener->arena;
    TRY(translate(flattener, &(Scope){flattener->by_original_name}, tensor, &tensor));
    char *fed = arena_format(arena, "%s:0", placeholder->name);
    map_put(arena, &flattener->forwards, tensor, fed);
    return NULL;
}

Error *flatten_connect(Flattener *flattener, TensorflowNode *reader, const char *input) {
    return connect(flattener, &(Scope){flattener->by_original_name}, reader, input);
}

// ---- Inlining ----

// Gives the function its arguments, and leaves the call its control inputs.
static Error *bind_arguments(Flattener *flattener, TensorflowNode *call, const TensorflowOp *signature,
                             Scope *scope) {
    int given = 0;
    int controls = 0;
    for (int i = 0; i < call->input.count; i++) {
        const char *input = call->input.items[i];
        if (*input == '^')
            call->input.items[controls++] = input;
        else if (given++ < signature->input_arg.count)
            map_put(flattener->arena, &scope->arguments, signature->input_arg.items[given - 1]->name,
                    (char *)input);
    }
    call->input.count = controls;
    REQUIRE(given == signature->input_arg.count, "it takes %d inputs, but is given %d",
            signature->input_arg.count, given);
    return NULL;
}

static Error *inline_call(Flattener *flattener, FlatNode *call, const TensorflowFunction *function) {
    Arena *arena = flattener->arena;
    TensorflowNode *proto = call->proto;
    Scope scope = {0};
    TRY(bind_arguments(flattener, proto, function->signature, &scope));
    const char *gate = NULL;
    if (proto->input.count > 0) {
        TensorflowNode *before = proto_node_create(
            arena, free_name(flattener, arena_format(arena, "Func/%s/input_control_node", proto->name)),
            "NoOp");
        before->input = proto->input;
        gate = arena_format(arena, "^%s", add(flattener, before, call->depth)->proto->name);
        PROTO_CLEAR(proto, input);
        VECTOR_PUSH(arena, &proto->input, gate);
    }
    TRY(copy_nodes(flattener, &scope, &function->node_def, call, gate));
    for (int port = 0; port < function->signature->output_arg.count; port++) {
        const char *result = tensorflow_returned(function, port);
        const char *output = arena_format(arena, "%s:%d", proto->name, port);
        REQUIRE(result, "nothing gives its output %d", port);
        TRY(translate(flattener, &scope, result, &result));
        if (!map_get(&flattener->forwards, output))
            map_put(arena, &flattener->forwards, output, (char *)result);
    }
    for (int i = 0; i < function->control_ret.count; i++)
        TRY(connect(flattener, &scope, proto,
                    arena_format(arena, "^%s", function->control_ret.items[i]->value)));
    proto_node_become(proto, "NoOp");
    call->original = NULL;
    VECTOR_PUSH(arena, &flattener->effects, proto);
    keep(flattener, call);
    return NULL;
}

static Error *inline_if_call(Flattener *flattener, FlatNode *node) {
    const char *name =
        node->original ? tensorflow_called_function(flattener->declarations, node->original) : NULL;
    if (!name || flattener->has_frames)
        return NULL;
    if (node->depth == MAX_REGION_DEPTH)
        return error_unsupported("the function '%s' calls itself, or is nested more than %d deep", name,
                                 MAX_REGION_DEPTH);
    return error_context(inline_call(flattener, node, map_get(&flattener->declarations->functions, name)),
                         "function '%s'", name);
}

// Finds what really gives an input, keeps that, and spells the input as a GraphDef does.
static Error *reach(Flattener *flattener, const char **input) {
    Arena *arena = flattener->arena;
    bool is_control = **input == '^';
    const char *text = *input + is_control;
    for (size_t steps = 0; steps <= flattener->forwards.count; steps++) {
        Reference reference;
        TRY(tensorflow_parse_reference(arena, text, &reference));
        FlatNode *from = map_get(&flattener->by_name, reference.node);
        REQUIRE(from, "there is no node for '%s'", text);
        if (is_control && strncmp(from->proto->op, "Placeholder", strlen("Placeholder")) == 0 &&
            !strchr(text, ':'))
            text = arena_format(arena, "%s:0", text);
        if (!map_get(&flattener->forwards, text))
            TRY(inline_if_call(flattener, from));
        const char *forward = map_get(&flattener->forwards, text);
        if (!forward) {
            keep(flattener, from);
            *input = is_control ? arena_format(arena, "^%s", reference.node)
                                : tensorflow_port_name(arena, reference.node, reference.index);
            return NULL;
        }
        text = forward;
    }
    return error_invalid("the graph has a cycle through '%s'", text);
}

Error *flatten_finish(Flattener *flattener, TensorflowNodes *out_nodes) {
    while (flattener->pending.count > 0) {
        TensorflowNode *node = flattener->pending.items[--flattener->pending.count]->proto;
        for (int i = 0; i < node->input.count; i++)
            TRY(reach(flattener, &node->input.items[i]));
    }
    *out_nodes = (TensorflowNodes){0};
    for (int i = 0; i < flattener->nodes.count; i++) {
        if (flattener->nodes.items[i]->is_kept)
            VECTOR_PUSH(flattener->arena, out_nodes, flattener->nodes.items[i]->proto);
    }
    return NULL;
}

static TensorflowNode *if_kept(const FlatNode *node) {
    return node && node->is_kept ? node->proto : NULL;
}

TensorflowNode *flatten_find(const Flattener *flattener, const char *name) {
    return if_kept(map_get(&flattener->by_name, name));
}

TensorflowNode *flatten_find_original(const Flattener *flattener, const char *name) {
    return if_kept(map_get(&flattener->by_original_name, name));
}
