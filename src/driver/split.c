#include "driver/split.h"

#include "driver/placement.h"
#include "driver/selecting.h"
#include "driver/simplify.h"
#include "driver/weigh.h"
#include "graph/cut.h"

typedef struct Splitter {
    Arena *arena;
    rabbet_model *model;
    const Options *options;
    const rabbet_host *host;
    rabbet_partition *split;
    Placements placements;
} Splitter;

// One back end's turn at one graph.
typedef struct Turn {
    const Placements *placements;
    const char *backend; // NULL for the last turn, which gathers what is left
    const bool *is_needed;
} Turn;

static bool takes_whole(const Turn *turn, const Node *node, const char **out_reason) {
    Verdict verdict = placement_of(turn->placements, node).verdict;
    if (!verdict_allows(verdict, turn->backend)) {
        // What its own back end said of it is the better reason.
        if (verdict.reason || !*out_reason)
            *out_reason = verdict.reason ? verdict.reason : "it is assigned to another back end";
        return false;
    }
    for (int i = 0; i < node->regions.count; i++) {
        FOR_EACH_NODE (inner, node->regions.items[i]) {
            if (!takes_whole(turn, inner, out_reason)) {
                *out_reason = "part of its body is left out";
                return false;
            }
        }
    }
    return true;
}

static bool takes(const void *owner, const Node *node, const char **out_reason) {
    const Turn *turn = owner;
    if (turn->is_needed[node->index])
        return !turn->backend || takes_whole(turn, node, out_reason);
    *out_reason = "no output depends on it";
    return false;
}

static int group_of(const void *owner, const Node *node) {
    return placement_of(((const Turn *)owner)->placements, node).group;
}

static void claim_engines(const Splitter *splitter, const Graph *graph, Partition *partition,
                          const bool *is_needed) {
    const Options *options = splitter->options;
    const Format *format = splitter->model->model.format;
    const int *zones = format->find_zones ? format->find_zones(graph, splitter->arena) : NULL;
    int min_size = options->min_engine_nodes;
    if (min_size == 0)
        min_size = options->selection.count > 0 ? DEFAULT_MIN_NODES : 1;
    for (int i = 0; i < splitter->placements.backends.count; i++) {
        Turn *turn = ARENA_NEW(splitter->arena, Turn);
        *turn = (Turn){&splitter->placements, splitter->placements.backends.items[i], is_needed};
        partition_claim(partition, &(Claim){turn, takes, min_size, options->max_engines, group_of, zones});
    }
}

// By node index. They must be read before the last turn joins the nodes that are left.
static const char **gather_reasons(const Splitter *splitter, const Graph *graph, const Partition *partition) {
    const char **reasons = ARENA_ARRAY(splitter->arena, const char *, graph->node_count);
    PieceVector pieces = partition_pieces(partition);
    for (int i = 0; i < pieces.count; i++) {
        const Node *node = pieces.items[i]->nodes.items[0];
        const char *reason = pieces.items[i]->reason;
        if (!reason)
            reason = placement_of(&splitter->placements, node).verdict.reason;
        reasons[node->index] = reason ? reason : "no back end was asked";
    }
    return reasons;
}

// The first part that is needed also answers for inputs that nothing reads, and for outputs that no node
// makes, so that the parts together have all the model's.
static void adopt_loose_ends(Arena *arena, const Graph *graph, Part *parts, int count) {
    Part *part = parts;
    while (part < parts + count - 1 && part->outputs.count == 0)
        part++;
    bool *is_input = ARENA_ARRAY(arena, bool, graph->value_count);
    for (int i = 0; i < count; i++) {
        for (int slot = 0; slot < parts[i].inputs.count && parts[i].outputs.count > 0; slot++)
            is_input[parts[i].inputs.items[slot]->index] = true;
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        if (!is_input[graph->inputs.items[i]->index])
            VECTOR_PUSH(arena, &part->inputs, graph->inputs.items[i]);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        if (value_is_constant(graph->outputs.items[i].value))
            VECTOR_PUSH(arena, &part->outputs, graph->outputs.items[i].value);
    }
}

void split_add_part(rabbet_partition *split, const Part *part, const char *backend, const Node *parent,
                    const char *const *reasons_by_node) {
    const Piece *piece = part->piece;
    const char **reasons = backend ? NULL : ARENA_ARRAY(split->arena, const char *, piece->nodes.count);
    for (int i = 0; i < piece->nodes.count && reasons; i++)
        reasons[i] = reasons_by_node[piece->nodes.items[i]->index];
    rabbet_part summary = {
        .backend = backend,
        .parent = parent,
        .nodes = (const Node *const *)piece->nodes.items,
        .reasons = reasons,
        .node_count = piece->nodes.count,
        .inputs = (const Value *const *)part->inputs.items,
        .input_count = part->inputs.count,
        .outputs = (const Value *const *)part->outputs.items,
        .output_count = part->outputs.count,
        .control_inputs = (const Node *const *)part->control_inputs.items,
        .control_input_count = part->control_inputs.count,
    };
    VECTOR_PUSH(split->arena, &split->parts, (SplitPart){summary, *part});
}

static void split_graph(Splitter *splitter, const Graph *graph, const Node *parent) {
    Arena *arena = splitter->arena;
    NatureOf nature_of = splitter->model->model.format->nature_of;
    NodeVector nodes = {0};
    FOR_EACH_NODE (node, graph)
        VECTOR_PUSH(arena, &nodes, node);
    Partition *partition = partition_create(arena, &nodes, nature_of);
    Turn *last = ARENA_NEW(arena, Turn);
    last->is_needed = graph_find_needed(graph, arena);
    claim_engines(splitter, graph, partition, last->is_needed);
    const char **reasons = gather_reasons(splitter, graph, partition);
    partition_claim(partition, &(Claim){last, takes, .follows_controls = true});

    PieceVector pieces = partition_pieces(partition);
    Part *parts = parts_find(arena, graph, &pieces, nature_of, last->is_needed);
    if (!parent && pieces.count > 0)
        adopt_loose_ends(arena, graph, parts, pieces.count);
    for (int i = 0; i < pieces.count; i++) {
        const Turn *turn = pieces.items[i]->owner;
        split_add_part(splitter->split, &parts[i], turn ? turn->backend : NULL, parent, reasons);
    }
}

// The bodies of control flow that is left out are split in turn, which makes the list grow as it is read.
static void split_bodies(Splitter *splitter) {
    for (int index = 0; index < splitter->split->parts.count; index++) {
        rabbet_part part = splitter->split->parts.items[index].summary;
        for (int i = 0; i < part.node_count && !part.backend; i++) {
            for (int region = 0; region < part.nodes[i]->regions.count; region++)
                split_graph(splitter, part.nodes[i]->regions.items[region], part.nodes[i]);
        }
    }
}

static Error *split_model(void *context) {
    Splitter *splitter = context;
    Arena *arena = splitter->arena;
    const Options *options = splitter->options;
    // Names are checked as the user knows them, before simplifying removes some.
    TRY(model_error(splitter->model, selection_check(&splitter->model->model, &options->selection,
                                                     &options->warnings, arena)));
    rabbet_model *simpler = NULL;
    if (options->simplifies)
        TRY(model_simplify(splitter->model, options, &simpler));
    model_adopt(arena, simpler);
    splitter->model = simpler ? simpler : splitter->model;
    model_keep(arena, splitter->model);
    rabbet_partition *split = splitter->split = ARENA_NEW(arena, rabbet_partition);
    split->arena = arena;
    split->model = splitter->model;
    TRY(placements_find(arena, split->model, splitter->options, splitter->host, &splitter->placements));
    split_graph(splitter, split->model->model.graph, NULL);
    split_bodies(splitter);
    split_weigh(split);
    return NULL;
}

Error *model_split(rabbet_model *model, const Options *options, const rabbet_host *host,
                   rabbet_partition **out_split) {
    Splitter splitter = {arena_create(), model, options, host};
    TRY(arena_initialize(splitter.arena, split_model, &splitter));
    *out_split = splitter.split;
    return NULL;
}

// ---- Extracting ----

typedef struct Extraction {
    Arena *arena;
    const rabbet_partition *split;
    const Part *part;
    rabbet_model *handle;
} Extraction;

static Error *check_typed(const ValueVector *values, const Tensor *types) {
    for (int i = 0; i < values->count; i++) {
        const Value *value = values->items[i];
        if (types[value->index].dtype == RABBET_UNDEFINED)
            return error_unsupported("'%s' crosses a boundary, but the model does not tell its type",
                                     value->name);
    }
    return NULL;
}

static Error *extract(void *context) {
    Extraction *extraction = context;
    rabbet_model *whole = extraction->split->model;
    const Tensor *types = extraction->split->types;
    const Format *format = whole->model.format;
    if (format->check_part)
        TRY(format->check_part(&whole->model, &extraction->part->piece->nodes, extraction->arena));
    TRY(check_typed(&extraction->part->inputs, types));
    TRY(check_typed(&extraction->part->outputs, types));
    extraction->handle = model_derive(extraction->arena, whole);
    extraction->handle->model.graph =
        part_extract(extraction->arena, whole->model.graph, extraction->part, types);
    return NULL;
}

Error *split_extract(const rabbet_partition *split, int index, rabbet_model **out_model) {
    const SplitPart *part = index >= 0 && index < split->parts.count ? &split->parts.items[index] : NULL;
    REQUIRE(part && !part->summary.parent && part->summary.output_count > 0,
            "part %d is not a part of the main graph that has outputs", index);
    Extraction extraction = {arena_create(), split, &part->part};
    TRY(model_error(split->model, arena_initialize(extraction.arena, extract, &extraction)));
    *out_model = extraction.handle;
    return NULL;
}
