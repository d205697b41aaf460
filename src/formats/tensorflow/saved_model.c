#include "formats/tensorflow/saved_model.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "formats/tensorflow/edit.h"
#include "formats/tensorflow/freeze.h"
#include "formats/tensorflow/restore.h"
#include "formats/tensorflow/sinks.h"

#define DEFAULT_SIGNATURE "serving_default"

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int by_key(const void *a, const void *b) {
    return strcmp((*(TensorflowEndEntry *const *)a)->key, (*(TensorflowEndEntry *const *)b)->key);
}

// NULL for a graph of TensorFlow 1 that has none.
static Error *choose_signature(Arena *arena, const TensorflowMetaGraph *meta, const char *key,
                               TensorflowSignature **out_signature) {
    StringVector keys = {0};
    for (int i = 0; i < meta->signature_def.count; i++) {
        const TensorflowSignatureEntry *entry = meta->signature_def.items[i];
        if (!entry->value || text_equal(entry->key, INIT_SIGNATURE))
            continue;
        *out_signature = entry->value;
        if (text_equal(entry->key, key ? key : DEFAULT_SIGNATURE))
            return NULL;
        VECTOR_PUSH(arena, &keys, entry->key);
    }
    if (!key && (keys.count == 1 || meta->signature_def.count == 0))
        return NULL;
    REQUIRE(keys.count > 0, "the model has no signatures; save it with one, as in tf.saved_model.save(model, "
                            "path, signatures=...)");
    qsort(keys.items, keys.count, sizeof *keys.items, by_name);
    return error_invalid("there is no signature '%s'; choose among %s", key ? key : DEFAULT_SIGNATURE,
                         text_join(arena, &keys, "'", NAMES_IN_A_MESSAGE));
}

// Adds a node for each of a signature's inputs or outputs. A map's order is by chance, so they are sorted.
static Error *add_ends(Flattener *flattener, TensorflowEnds *ends, const char *op, const char *type_key,
                       TensorflowNodes *out_nodes) {
    if (ends->count > 1)
        qsort(ends->items, ends->count, sizeof *ends->items, by_key);
    for (int i = 0; i < ends->count; i++) {
        const TensorflowEndEntry *end = ends->items[i];
        if (!end->value || !*end->value->name)
            return error_unsupported("the signature's '%s' is a sparse or composite tensor", end->key);
        bool is_taken = flatten_find(flattener, end->key) != NULL;
        TensorflowNode *node = flatten_add_node(flattener, end->key, op);
        int64_t type = end->value->dtype;
        proto_node_set_type(flattener->arena, node, type_key,
                            type > TENSORFLOW_REFERENCE ? type - TENSORFLOW_REFERENCE : type);
        if (!is_taken)
            proto_node_label(flattener->arena, node, end->key);
        VECTOR_PUSH(flattener->arena, out_nodes, node);
    }
    return NULL;
}

// Signatures that were written by hand may lack a type or a shape, which the tensor's own Placeholder has.
static void describe_input(Arena *arena, const TensorflowGraph *graph, const TensorflowEnd *end,
                           TensorflowNode *input) {
    TensorflowShape *shape = end->tensor_shape;
    size_t length = strcspn(end->name, ":");
    for (int i = 0; i < graph->node.count; i++) {
        const TensorflowNode *node = graph->node.items[i];
        if (strncmp(node->name, end->name, length) != 0 || node->name[length] ||
            !text_equal(node->op, "Placeholder"))
            continue;
        const TensorflowAttribute *type = tensorflow_find_attribute(node, "dtype");
        const TensorflowAttribute *own = tensorflow_find_attribute(node, "shape");
        if (type)
            proto_node_set_type(arena, input, "dtype", type->type);
        if (!shape || shape->dim.count == 0)
            shape = own ? own->shape : NULL;
    }
    proto_node_set(arena, input, "shape")->shape =
        shape ? shape : tensorflow_encode_shape(arena, &SHAPE_UNKNOWN);
}

// The outputs wait for whatever else the calls did.
static void await_effects(Flattener *flattener, const TensorflowNodes *outputs, TensorflowNodes *nodes) {
    Arena *arena = flattener->arena;
    if (flattener->effects.count == 0)
        return;
    TensorflowNode *all = flatten_add_node(flattener, "Func/output_control_node", "NoOp");
    for (int i = 0; i < flattener->effects.count; i++)
        VECTOR_PUSH(arena, &all->input, arena_format(arena, "^%s", flattener->effects.items[i]->name));
    for (int i = 0; i < outputs->count; i++)
        VECTOR_PUSH(arena, &outputs->items[i]->input, arena_format(arena, "^%s", all->name));
    VECTOR_PUSH(arena, nodes, all);
}

static Error *flatten_signature(Flattener *flattener, const TensorflowGraph *graph,
                                TensorflowSignature *signature, TensorflowNodes *out_nodes) {
    Arena *arena = flattener->arena;
    TensorflowNodes inputs = {0};
    TensorflowNodes outputs = {0};
    TRY(add_ends(flattener, &signature->inputs, "Placeholder", "dtype", &inputs));
    TRY(add_ends(flattener, &signature->outputs, "Identity", "T", &outputs));
    TRY(flatten_add_graph(flattener, graph));
    for (int i = 0; i < inputs.count; i++) {
        const TensorflowEndEntry *end = signature->inputs.items[i];
        describe_input(arena, graph, end->value, inputs.items[i]);
        TRY(error_context(flatten_feed(flattener, end->value->name, inputs.items[i]), "input '%s'",
                          end->key));
    }
    for (int i = 0; i < outputs.count; i++) {
        const TensorflowEndEntry *end = signature->outputs.items[i];
        proto_node_declare_output(arena, outputs.items[i], 0, i, end->key);
        TRY(error_context(flatten_connect(flattener, outputs.items[i], end->value->name), "output '%s'",
                          end->key));
    }
    TRY(flatten_finish(flattener, out_nodes));
    await_effects(flattener, &outputs, out_nodes);
    return NULL;
}

// With no signature, all is kept but what saves, restores and trains.
static Error *flatten_whole(Flattener *flattener, const TensorflowGraph *graph, TensorflowNodes *out_nodes) {
    TRY(flatten_add_graph(flattener, graph));
    TensorflowNode *root = flatten_add_node(flattener, "root", "NoOp");
    for (int i = 0; i < graph->node.count; i++) {
        const TensorflowNode *node = graph->node.items[i];
        if (!tensorflow_is_housekeeping(node))
            TRY(flatten_connect(flattener, root, arena_format(flattener->arena, "^%s", node->name)));
    }
    TRY(flatten_finish(flattener, out_nodes));
    root->input.count = 0; // freezing drops it
    return NULL;
}

static Error *open_meta_graph(const TensorflowMetaGraph *meta, const char *key, const char *prefix,
                              GraphSource *source) {
    Arena *arena = source->decoder.arena;
    const TensorflowGraph *graph = meta->graph_def;
    REQUIRE(graph, "it holds no graph");
    const TensorflowOpList *ops = meta->meta_info_def ? meta->meta_info_def->stripped_op_list : NULL;
    for (int i = 0; ops && i < ops->op.count; i++)
        map_put(arena, &source->declarations.ops, ops->op.items[i]->name, ops->op.items[i]);
    tensorflow_declare_functions(arena, &source->declarations, graph->library);
    TensorflowSignature *signature = NULL;
    TRY(choose_signature(arena, meta, key, &signature));

    Flattener flattener = {arena, &source->declarations};
    source->proto = proto_create(arena, &tensorflow_graph_schema);
    source->proto->versions = graph->versions;
    TRY(signature ? flatten_signature(&flattener, graph, signature, &source->proto->node)
                  : flatten_whole(&flattener, graph, &source->proto->node));
    TRY(tensorflow_restore(meta, prefix, &flattener, source));
    return tensorflow_freeze(source);
}

// One that is only for serving is better than one that is also for some device.
static int fitness(const TensorflowMetaGraph *meta) {
    const TensorflowMetaInfo *notes = meta->meta_info_def;
    for (int i = 0; notes && i < notes->tags.count; i++) {
        if (text_equal(notes->tags.items[i], "serve"))
            return notes->tags.count == 1 ? 2 : 1;
    }
    return 0;
}

Error *tensorflow_open_saved_model(const TensorflowSavedModel *saved, const ModelFile *file,
                                   GraphSource *source) {
    Arena *arena = source->decoder.arena;
    REQUIRE(saved->meta_graphs.count > 0, "it holds no graph");
    const TensorflowMetaGraph *meta = saved->meta_graphs.items[0];
    for (int i = 1; i < saved->meta_graphs.count; i++)
        meta = fitness(saved->meta_graphs.items[i]) > fitness(meta) ? saved->meta_graphs.items[i] : meta;
    const char *path = file->path;
    const char *prefix =
        path ? arena_format(arena, "%.*svariables/variables", (int)(basename(path) - path), path) : NULL;
    TRY(open_meta_graph(meta, file->signature, prefix, source));
    for (int i = 0; i < source->proto->node.count && !path; i++) {
        const TensorflowNode *node = source->proto->node.items[i];
        REQUIRE(
            map_get(&source->variables, node->name) ||
                !(text_equal(node->op, "VarHandleOp") || text_equal(node->op, "VariableV2")),
            "a SavedModel's variables are in its folder, so it must be opened by its path, not from memory");
    }
    return NULL;
}

Error *tensorflow_open_meta_graph(const TensorflowMetaGraph *meta, const ModelFile *file,
                                  GraphSource *source) {
    Arena *arena = source->decoder.arena;
    const char *dot = file->path ? strrchr(basename(file->path), '.') : NULL;
    const char *prefix = dot ? arena_text(arena, file->path, dot - file->path) : NULL;
    bool has_checkpoint = prefix && access(arena_format(arena, "%s.index", prefix), F_OK) == 0;
    return open_meta_graph(meta, file->signature, has_checkpoint ? prefix : NULL, source);
}
