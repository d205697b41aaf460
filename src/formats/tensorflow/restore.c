#include "formats/tensorflow/restore.h"

#include "formats/tensorflow/checkpoint.h"

typedef struct Restorer {
    Arena *scratch;
    const char *prefix;
    const Flattener *served;
    GraphSource *source;
    Flattener flattener;   // of the op that is being followed
    Checkpoint checkpoint; // opened when it is first needed
} Restorer;

typedef struct Origin {
    const TensorflowNode *node; // NULL if there is none
    int port;
} Origin;

static bool is_op(const TensorflowNode *node, const char *op) {
    return node && text_equal(node->op, op);
}

// What gives a node's input, before any Identity.
static Origin origin_of(const Restorer *restorer, const TensorflowNode *node, int slot) {
    for (int steps = 0; slot < node->input.count && steps < restorer->flattener.nodes.count; steps++) {
        Reference reference;
        error_free(tensorflow_parse_reference(restorer->scratch, node->input.items[slot], &reference));
        node = reference.is_control ? NULL : flatten_find(&restorer->flattener, reference.node);
        if (!is_op(node, "Identity"))
            return (Origin){node, reference.index};
        slot = 0;
    }
    return (Origin){0};
}

static const TensorflowTensor *constant_of(const TensorflowNode *node) {
    const TensorflowAttribute *value = is_op(node, "Const") ? tensorflow_find_attribute(node, "value") : NULL;
    return value ? value->tensor : NULL;
}

// The string that a RestoreV2 takes in a slot for one of its ports, or NULL.
static const char *restored_string(const Restorer *restorer, Origin restore, int slot) {
    const TensorflowTensor *strings = constant_of(origin_of(restorer, restore.node, slot).node);
    if (!strings)
        return NULL;
    int index = MIN(restore.port, strings->string_val.count - 1);
    Bytes string = index < 0 ? (Bytes){0} : strings->string_val.items[index];
    return string.size > 0 ? arena_text(restorer->scratch, string.data, string.size) : "";
}

// The data stays NULL if the value is none that can be known.
static Error *find_value(Restorer *restorer, Origin origin, Tensor *out_tensor) {
    TensorDecoder *decoder = &restorer->source->decoder;
    if (constant_of(origin.node))
        return tensorflow_decode_tensor(decoder, constant_of(origin.node), out_tensor);
    if (!is_op(origin.node, "RestoreV2") || !restorer->prefix)
        return NULL;
    const char *key = restored_string(restorer, origin, 1);
    const char *slice = restored_string(restorer, origin, 2);
    if (!key || !slice)
        return NULL;
    if (!restorer->checkpoint.arena)
        TRY(error_context(
            checkpoint_open(decoder->arena, restorer->prefix, decoder->copies_files, &restorer->checkpoint),
            "its checkpoint cannot be read"));
    TRY(checkpoint_read(&restorer->checkpoint, key, slice, out_tensor));
    if (out_tensor->is_mapped)
        map_put_address(decoder->arena, &decoder->mapped, out_tensor->data, out_tensor->data);
    return NULL;
}

static Error *assign(Restorer *restorer, const TensorflowNode *assignment, const TensorflowNode *node) {
    Arena *arena = restorer->source->decoder.arena;
    TensorflowVariable *variable = ARENA_NEW(arena, TensorflowVariable);
    variable->name = node->name;
    TRY(find_value(restorer, origin_of(restorer, assignment, 1), &variable->value));
    const TensorflowAttribute *type = tensorflow_find_attribute(node, "dtype");
    DType dtype = type ? tensorflow_dtype(type->type) : RABBET_UNDEFINED;
    REQUIRE(!variable->value.data || variable->value.dtype == dtype, "it is %s, but its value is %s",
            dtype_name(dtype), dtype_name(variable->value.dtype));
    map_put(arena, &restorer->source->variables, node->name, variable->value.data ? variable : NULL);
    return NULL;
}

static Error *follow(Restorer *restorer, const TensorflowGraph *graph, const char *name) {
    Flattener *flattener = &restorer->flattener;
    *flattener = (Flattener){restorer->scratch, &restorer->source->declarations};
    TRY(flatten_add_graph(flattener, graph));
    flattener->has_frames = false; // nothing here is run
    Reference root;
    TRY(tensorflow_parse_reference(restorer->scratch, name, &root));
    TRY(flatten_connect(flattener, flatten_add_node(flattener, "root", "NoOp"),
                        arena_format(restorer->scratch, "^%s", root.node)));
    TensorflowNodes nodes;
    TRY(flatten_finish(flattener, &nodes));
    for (int i = 0; i < nodes.count; i++) {
        bool assigns = is_op(nodes.items[i], "Assign") || is_op(nodes.items[i], "AssignVariableOp");
        const TensorflowNode *target = assigns ? origin_of(restorer, nodes.items[i], 0).node : NULL;
        const TensorflowNode *node = target ? flatten_find_original(restorer->served, target->name) : NULL;
        if (node)
            TRY(error_context(assign(restorer, nodes.items[i], node), "variable '%s'", node->name));
    }
    return NULL;
}

// The op that runs after restoring, or NULL.
static const char *find_init_op(const TensorflowMetaGraph *meta) {
    for (int i = 0; i < meta->signature_def.count; i++) {
        const TensorflowSignatureEntry *entry = meta->signature_def.items[i];
        if (text_equal(entry->key, INIT_SIGNATURE) && entry->value && entry->value->outputs.count > 0 &&
            entry->value->outputs.items[0]->value)
            return entry->value->outputs.items[0]->value->name;
    }
    for (int i = 0; i < meta->collection_def.count; i++) {
        const TensorflowCollectionEntry *entry = meta->collection_def.items[i];
        const TensorflowNodeList *list = entry->value ? entry->value->node_list : NULL;
        bool is_init =
            text_equal(entry->key, "saved_model_main_op") || text_equal(entry->key, "legacy_init_op");
        if (is_init && list && list->value.count > 0)
            return list->value.items[0];
    }
    return NULL;
}

Error *tensorflow_restore(const TensorflowMetaGraph *meta, const char *prefix, const Flattener *served,
                          GraphSource *source) {
    Restorer restorer = {arena_child(source->decoder.arena), prefix, served, source};
    const char *ops[] = {meta->saver_def ? meta->saver_def->restore_op_name : NULL, find_init_op(meta)};
    for (int i = 0; i < COUNT_OF(ops); i++) {
        if (ops[i] && *ops[i])
            TRY(follow(&restorer, meta->graph_def, ops[i]));
    }
    arena_destroy(restorer.scratch);
    return NULL;
}
