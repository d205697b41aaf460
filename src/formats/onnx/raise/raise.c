#include "formats/onnx/raise/raise.h"

#include "base/text.h"
#include "formats/onnx/lower/kept.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/raise/names.h"
#include "formats/onnx/raise/raising.h"
#include "formats/onnx/read.h"
#include "graph/constant.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

enum {
    // Larger constants go to the root, so that regions can share them. Shape inference wants the others near.
    MAX_LOCAL_CONSTANT_BYTES = 1 << 10,
    FIRST_WHOLE_OPSET = 13, // older ones have rules only for their usual ops
    USUAL_OPSET = 17,
    REFUSALS_IN_A_MESSAGE = 100,
};

typedef struct Raiser {
    Arena *scratch;
    Target *target;
    OnnxModelRecord *record;
    OnnxModel *proto;
    StringVector refusals;
    Map is_refused;
    int needed_opset;
} Raiser;

// ---- Nodes. One that has been raised is no core node, and has no `op`. ----

static void import_opset(Raiser *raiser, Arena *arena, const char *domain, int64_t version) {
    if (map_get(&raiser->record->opsets, domain))
        return;
    OnnxOpset *opset = proto_create(arena, &onnx_opset_schema);
    PROTO_SET(opset, domain, domain);
    opset->version = version;
    VECTOR_PUSH(arena, &raiser->proto->opset_import, opset);
    map_put(arena, &raiser->record->opsets, domain, opset);
}

static void raise_kept(Raiser *raiser, Node *node, const Kept *kept) {
    node->op_name = kept->source->op_name;
    node->domain = kept->source->domain;
    import_opset(raiser, node->graph->arena, node->domain, kept->opset);
    for (int i = 0; i < kept->attributes.count; i++)
        VECTOR_PUSH(node->graph->arena, &node->attributes, kept->attributes.items[i]);
}

static Error *apply_rule(Raising *raising) {
    const RaisingRule *rule = NULL;
    TRY(raising_find_rule(raising, &rule));
    TRY(raising_fit_types(raising));
    if (!raising->node->is_removed && rule->raise)
        TRY(rule->raise(raising));
    return raising->node->is_removed ? NULL : raising_fit_attributes(raising);
}

// Consumes the error.
static void note_refusal(Raiser *raiser, int needed_opset, Error *error) {
    const char *refusal = needed_opset == NEVER ? arena_string(raiser->scratch, error->message)
                                                : arena_format(raiser->scratch, "%s (from opset %d)",
                                                               error->message, needed_opset);
    error_free(error);
    raiser->needed_opset = MAX(raiser->needed_opset, needed_opset);
    if (!map_get(&raiser->is_refused, refusal))
        VECTOR_PUSH(raiser->scratch, &raiser->refusals, refusal);
    map_put(raiser->scratch, &raiser->is_refused, refusal, raiser);
}

static Error *raise_node(Raiser *raiser, Node *node) {
    const Kept *kept = kept_of(node);
    if (kept) {
        raise_kept(raiser, node, kept);
        return NULL;
    }
    Builder builder = builder_before(node);
    Raising raising = {node, raiser->target->opset, &builder, raiser->scratch};
    Error *error = apply_rule(&raising);
    if (raising.needed_opset > 0)
        note_refusal(raiser, raising.needed_opset, error);
    else if (error)
        builder_fail(&builder, error);
    return node_error(node, builder_take_error(&builder));
}

// A rule builds in front of its node, so the walk steps back to raise what it has built.
static Error *raise_nodes(Raiser *raiser, Graph *graph) {
    for (Node *node = graph->first; node;) {
        Node *previous = node->previous;
        if (node->is_removed || !node->op) {
            node = node->next;
            continue;
        }
        // An expansion may have built more than its node's readers need.
        if (node_is_read(node))
            TRY(raise_node(raiser, node));
        else
            node_remove(node);
        node->op = NULL;
        node = previous ? previous->next : graph->first;
    }
    return NULL;
}

// ---- Graphs ----

static void hoist_constants(Node *node, const Graph *region) {
    for (int i = 0; i < region->constants.count; i++) {
        Value *constant = region->constants.items[i];
        if (!constant->uses || tensor_bytes(&constant->tensor) <= MAX_LOCAL_CONSTANT_BYTES)
            continue;
        Value *outer = constant_view(node->graph, constant, *value_shape(constant));
        value_replace(constant, region_capture_one(node, outer, region));
    }
}

// A region declares only the sizes that are numbers, since the names of others need not be unique.
static void forget_symbols(Value *value) {
    for (int axis = 0; axis < value_rank(value); axis++)
        value->tensor.shape.dims[axis] = MAX(value->tensor.shape.dims[axis], DIM_UNKNOWN);
}

static Error *raise_graph(Raiser *raiser, Graph *graph, int capture_count) {
    TRY(raise_nodes(raiser, graph));
    outputs_separate(graph, capture_count);
    TRY(raise_nodes(raiser, graph));
    remove_dead_code(graph, NULL);
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++) {
            Graph *region = node->regions.items[i];
            TRY(raise_graph(raiser, region, node->capture_count));
            hoist_constants(node, region);
            for (int j = 0; j < region->inputs.count; j++)
                forget_symbols(region->inputs.items[j]);
            for (int j = 0; j < region->outputs.count; j++)
                forget_symbols(region->outputs.items[j].value);
        }
    }
    merge_constants(graph, SIZE_MAX, raiser->scratch);
    return NULL;
}

// Gives an input or an output the type that the source declares, as far as it does.
static void declare_as(Value *value, const Value *declared, bool has_record) {
    value->record = has_record && !value_is_constant(declared) ? declared->record : NULL;
    if (declared->tensor.dtype == RABBET_UNDEFINED ||
        (declared->tensor.dtype != RABBET_LIST && value_rank(declared) == RANK_UNKNOWN))
        return;
    value->tensor = tensor_like(&declared->tensor, *value_shape(declared));
    for (int axis = 0; axis < value_rank(value); axis++) {
        Dim *dim = &value->tensor.shape.dims[axis];
        if (dim_is_symbol(*dim))
            *dim = graph_symbol(value->graph, graph_symbol_name(declared->graph, *dim));
    }
}

static void declare_ends(const Model *source, Graph *core) {
    const Graph *graph = source->graph;
    bool is_onnx = source->format == &onnx_format;
    core->record = is_onnx ? graph->record : NULL;
    for (int i = 0; i < graph->inputs.count; i++)
        declare_as(core->inputs.items[i], graph->inputs.items[i], is_onnx);
    for (int i = 0; i < graph->outputs.count; i++)
        declare_as(core->outputs.items[i].value, graph->outputs.items[i].value, is_onnx);
}

// ---- The model ----

static int64_t least_ir_version(int opset) {
    // The last opset of each version. Before version 4, every initializer had to be an input.
    static const int last_opsets[] = {[4] = 9, 10, 11, 14, 18, 20, 22, 23, 24};
    int version = 0;
    while (version < COUNT_OF(last_opsets) && last_opsets[version] < opset)
        version++;
    return version;
}

// An ONNX source passes on its metadata. Its functions have been expanded.
static void begin_record(Raiser *raiser, const Model *source, Arena *arena) {
    const OnnxModelRecord *former = source->format == &onnx_format ? source->record : NULL;
    OnnxModel *proto =
        former ? arena_copy(arena, former->proto, sizeof *proto) : proto_create(arena, &onnx_model_schema);
    if (!former)
        proto->producer_name = text_bytes("rabbet");
    proto->ir_version = MAX(proto->ir_version, least_ir_version(raiser->target->opset));
    PROTO_CLEAR(proto, opset_import);
    PROTO_CLEAR(proto, functions);
    raiser->proto = proto;
    raiser->record = ARENA_NEW(arena, OnnxModelRecord);
    *raiser->record =
        (OnnxModelRecord){.proto = proto, .external = former ? former->external : (ExternalFiles){0}};
    import_opset(raiser, arena, "", raiser->target->opset);
}

Error *onnx_raise(const Model *source, Graph *core, Target *target, Model *out_model) {
    Raiser raiser = {arena_child(core->arena), target};
    if (target->opset < OLDEST) {
        target->better_opset = FIRST_WHOLE_OPSET;
        return error_unsupported("Rabbet does not write opset %d", target->opset);
    }
    begin_record(&raiser, source, core->arena);
    TRY(raise_graph(&raiser, core, 0));
    target->better_opset = raiser.needed_opset == NEVER ? 0 : MAX(raiser.needed_opset, FIRST_WHOLE_OPSET);
    if (raiser.refusals.count > 0)
        return error_unsupported("ONNX at opset %d cannot express %s", target->opset,
                                 text_join(raiser.scratch, &raiser.refusals, "", REFUSALS_IN_A_MESSAGE));
    graph_sweep(core);
    constants_collect(core);
    declare_ends(source, core);
    names_assign(core, raiser.scratch);
    arena_destroy(raiser.scratch);
    *out_model =
        (Model){.arena = core->arena, .format = &onnx_format, .graph = core, .record = raiser.record};
    return NULL;
}

// Runtimes fuse these themselves, each in its own way, and some lack the ops or run them slowly.
PassSet onnx_unwanted_passes(int opset) {
    PassSet passes = passes_named("attention") | passes_named("heads");
    return opset < 17 ? passes | passes_named("normalizations") : passes;
}

int onnx_natural_opset(const Model *model) {
    int64_t opset = model->format == &onnx_format ? onnx_opset(model, "") : 0;
    return opset > 0 ? (int)MIN(opset, NEWEST) : USUAL_OPSET;
}

Error *onnx_check_opset(int opset) {
    REQUIRE(opset >= FIRST_WHOLE_OPSET && opset <= NEWEST,
            "Rabbet moves models to the opsets from %d to %d, not to %d", FIRST_WHOLE_OPSET, NEWEST, opset);
    return NULL;
}
