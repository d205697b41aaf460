#include "driver/rewrite.h"

#include "driver/lower.h"
#include "formats/tensorflow/engines.h"
#include "formats/tensorflow/tensorflow.h"

// An attribute that marks the nodes that are fetched or fed.
#define KEPT "_rabbet_kept"

typedef struct Rewriter {
    Arena *arena; // the partition's
    Arena *model_arena;
    Bytes bytes;
    const Options *options;
    Describer describer;
    rabbet_model *model;
    rabbet_partition *split;
    const char **refusals; // by node index: why it cannot be in an engine
    Bytes result;
} Rewriter;

// A constant that is fed is none.
static Nature nature_of(const Node *node) {
    return node_int_or(node, KEPT, 0) ? NATURE_ORDINARY : tensorflow_format.nature_of(node);
}

// ---- Reading ----

static void mark_kept_nodes(const Rewriter *rewriter) {
    Map is_kept = {0};
    for (int i = 0; i < rewriter->options->outputs.count; i++)
        map_put(rewriter->model_arena, &is_kept, rewriter->options->outputs.items[i], &is_kept);
    FOR_EACH_NODE (node, rewriter->model->model.graph) {
        if (map_get(&is_kept, node->name))
            node_set_attribute(node, int_attribute(KEPT, 1));
    }
}

static Error *read_model(void *context) {
    Rewriter *rewriter = context;
    Arena *arena = rewriter->model_arena;
    rewriter->model = ARENA_NEW(arena, rabbet_model);
    rewriter->model->model = (Model){arena, &tensorflow_format};
    rewriter->model->references = 1;
    Bytes bytes = {arena_copy(arena, rewriter->bytes.data, rewriter->bytes.size), rewriter->bytes.size};
    TRY(tensorflow_read_outermost(&rewriter->model->model, bytes));
    mark_kept_nodes(rewriter);
    return NULL;
}

static bool has_engines(const Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        if (node_is(node, RABBET_ENGINE_OP))
            return true;
    }
    return false;
}

static Tensor ask_type(const Rewriter *rewriter, const char *node, int port, Arena *scratch) {
    Bytes properties = {0};
    properties.data = rewriter->describer.describe(rewriter->describer.context, node, port, &properties.size);
    return properties.data ? tensorflow_read_properties(scratch, properties)
                           : (Tensor){.shape = SHAPE_UNKNOWN};
}

static Tensor *ask_types(const Rewriter *rewriter, const Graph *graph, Arena *scratch) {
    Tensor *types = ARENA_ARRAY(rewriter->arena, Tensor, graph->value_count);
    for (int i = 0; i < graph->inputs.count; i++)
        types[graph->inputs.items[i]->index] = ask_type(rewriter, graph->inputs.items[i]->name, 0, scratch);
    FOR_EACH_NODE (node, graph) {
        for (int port = 0; port < node->output_count; port++)
            types[node->outputs[port]->index] = ask_type(rewriter, node->name, port, scratch);
    }
    return types;
}

// ---- Judging each node ----

static TensorflowSegment segment_of_one(Node *node, Arena *scratch) {
    TensorflowSegment segment = {0};
    VECTOR_PUSH(scratch, &segment.nodes, node);
    Map is_listed = {0};
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *input = node->inputs[slot];
        bool is_copied = input->producer && nature_of(input->producer) == NATURE_CONSTANT;
        if (!is_copied && !map_get_address(&is_listed, input))
            VECTOR_PUSH(scratch, &segment.inputs, input);
        map_put_address(scratch, &is_listed, input, input);
    }
    for (int port = 0; port < node->output_count; port++) {
        if (node->outputs[port]->uses)
            VECTOR_PUSH(scratch, &segment.outputs, node->outputs[port]);
    }
    return segment;
}

static bool are_typed(ValueList values, const Tensor *types) {
    for (int i = 0; i < values.count; i++) {
        if (values.items[i]->uses && types[values.items[i]->index].dtype == RABBET_UNDEFINED)
            return false;
    }
    return true;
}

// Opens and lowers the segment as its kernel would, with the shapes that TensorFlow has inferred.
static Error *try_lowering(const Rewriter *rewriter, const TensorflowSegment *segment, Arena *scratch) {
    const Tensor *types = rewriter->split->types;
    Options options = {0};
    for (int i = 0; i < segment->inputs.count; i++)
        VECTOR_PUSH(scratch, &options.shapes,
                    (ShapeOption){arena_format(scratch, RABBET_ENGINE_INPUT "%d", i),
                                  types[segment->inputs.items[i]->index].shape});
    for (int i = 0; i < segment->outputs.count; i++)
        VECTOR_PUSH(scratch, &options.outputs, arena_format(scratch, RABBET_ENGINE_OUTPUT "%d", i));
    rabbet_model *model = NULL;
    TRY(model_load(NULL, tensorflow_embed(scratch, &rewriter->model->model, segment, types), &options,
                   &model));
    model_adopt(scratch, model);
    Graph *core = NULL;
    TRY(model_lower(&model->model, scratch, &core));
    for (int i = 0; i < segment->outputs.count; i++) {
        const Value *output = segment->outputs.items[i];
        const Tensor *ours = &core->outputs.items[i].value->tensor;
        if (ours->dtype != types[output->index].dtype ||
            shape_differs(&ours->shape, &types[output->index].shape))
            return error_unsupported("Rabbet would give '%s' another type or shape", output->name);
    }
    return NULL;
}

static const char *why_native(const Rewriter *rewriter, Node *node, Arena *scratch) {
    const Model *model = &rewriter->model->model;
    const Tensor *types = rewriter->split->types;
    const char *reason = node_int_or(node, KEPT, 0) ? "it is fetched or fed" : tensorflow_why_native(node);
    reason = reason ? reason : selection_judge(&rewriter->options->selection, nature_of, node).reason;
    if (reason)
        return reason;
    if (!are_typed(node_inputs(node), types) ||
        !are_typed((ValueList){node->outputs, node->output_count}, types))
        return "it takes or gives something other than a tensor of real numbers";
    if (!model->format->supports(model, node))
        return "its op is not supported";
    TensorflowSegment segment = segment_of_one(node, scratch);
    if (segment.outputs.count == 0)
        return "nothing reads it";
    Error *error = nature_of(node) == NATURE_CONSTANT ? NULL : try_lowering(rewriter, &segment, scratch);
    reason = error ? arena_string(rewriter->arena, error->message) : NULL;
    error_free(error);
    return reason;
}

// ---- Grouping ----

// One device's turn.
typedef struct Turn {
    const Rewriter *rewriter;
    const char *device;
} Turn;

static bool takes(const void *owner, const Node *node, const char **out_reason) {
    const Turn *turn = owner;
    const char *refusal = turn->rewriter->refusals[node->index];
    *out_reason = refusal ? refusal : *out_reason;
    return !refusal && text_equal(tensorflow_device(node), turn->device);
}

static PieceVector find_pieces(const Rewriter *rewriter, const NodeVector *nodes) {
    Arena *arena = rewriter->arena;
    const Options *options = rewriter->options;
    int min_size = options->min_engine_nodes > 0 ? options->min_engine_nodes : DEFAULT_MIN_NODES;
    Partition *partition = partition_create(arena, nodes, nature_of);
    const int *zones = tensorflow_format.find_zones(rewriter->model->model.graph, arena);
    Map turns = {0};
    for (int i = 0; i < nodes->count; i++) {
        const char *device = tensorflow_device(nodes->items[i]);
        if (rewriter->refusals[nodes->items[i]->index] || map_get(&turns, device))
            continue;
        Turn *turn = arena_copy(arena, &(Turn){rewriter, device}, sizeof(Turn));
        map_put(arena, &turns, device, turn);
        partition_claim(partition, &(Claim){turn, takes, min_size, options->max_engines, .zones = zones});
    }
    return partition_pieces(partition);
}

static Error *replace_engines(Rewriter *rewriter, const PieceVector *pieces, Arena *scratch) {
    const Model *model = &rewriter->model->model;
    const Options *options = rewriter->options;
    bool *is_needed = ARENA_ARRAY(scratch, bool, model->graph->node_count);
    memset(is_needed, true, model->graph->node_count);
    Part *parts = parts_find(rewriter->arena, model->graph, pieces, nature_of, is_needed);
    const char *backend = options->backends.count > 0 ? options->backends.items[0] : "cpu";
    VECTOR(TensorflowSegment) segments = {0};
    for (int i = 0; i < pieces->count; i++) {
        const Piece *piece = pieces->items[i];
        const char **reason = &rewriter->refusals[piece->nodes.items[0]->index];
        *reason = *reason ? *reason : piece->reason;
        split_add_part(rewriter->split, &parts[i],
                       piece->owner ? arena_string(rewriter->arena, backend) : NULL, NULL,
                       rewriter->refusals);
        if (piece->owner)
            VECTOR_PUSH(scratch, &segments,
                        (TensorflowSegment){piece->nodes, parts[i].inputs, parts[i].outputs});
    }
    if (segments.count == 0)
        return NULL;
    return tensorflow_replace(scratch, model, segments.items, segments.count, rewriter->split->types,
                              options->precision, &rewriter->result);
}

static Error *rewrite(void *context) {
    Rewriter *rewriter = context;
    Arena *arena = rewriter->arena;
    model_keep(arena, rewriter->model);
    const Graph *graph = rewriter->model->model.graph;
    Arena *scratch = arena_child(arena);
    rewriter->split = ARENA_NEW(arena, rabbet_partition);
    *rewriter->split =
        (rabbet_partition){arena, rewriter->model, .types = ask_types(rewriter, graph, scratch)};
    rewriter->refusals = ARENA_ARRAY(arena, const char *, graph->node_count);
    NodeVector nodes = {0};
    FOR_EACH_NODE (node, graph) {
        arena_reset(scratch);
        rewriter->refusals[node->index] = why_native(rewriter, node, scratch);
        VECTOR_PUSH(arena, &nodes, node);
    }
    PieceVector pieces = find_pieces(rewriter, &nodes);
    TRY(replace_engines(rewriter, &pieces, scratch));
    arena_destroy(scratch);
    return NULL;
}

Error *graph_rewrite(Bytes graph, const Options *options, Describer describer, rabbet_partition **out_split,
                     Bytes *out_graph) {
    Rewriter rewriter = {.model_arena = arena_create(), graph, options, describer};
    TRY(arena_initialize(rewriter.model_arena, read_model, &rewriter));
    Error *error = NULL;
    if (!has_engines(rewriter.model->model.graph)) {
        rewriter.arena = arena_create();
        error = arena_initialize(rewriter.arena, rewrite, &rewriter);
    }
    model_release(rewriter.model);
    TRY(error);
    *out_split = rewriter.split;
    *out_graph = rewriter.result;
    return NULL;
}
