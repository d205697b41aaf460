#include "formats/onnx/raise/raise.h"

#include "formats/onnx/lower/kept.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/raise/raising.h"
#include "formats/onnx/read.h"
#include "formats/raising/names.h"
#include "formats/raising/regions.h"
#include "formats/raising/walk.h"
#include "graph/constant.h"
#include "passes/pass.h"

enum {
    // Larger constants go to the root, so that regions can share them. Shape inference wants the others near.
    MAX_LOCAL_CONSTANT_BYTES = 1 << 10,
    FIRST_WHOLE_OPSET = 13, // older ones have rules only for their usual ops
    USUAL_OPSET = 17,
};

typedef struct Raiser {
    OnnxModelRecord *record;
    OnnxModel *proto;
    RaisingWalk walk;
} Raiser;

// ---- Nodes ----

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

static Error *apply_rule(Raising *raising, void *context) {
    const Kept *kept = kept_of(raising->node);
    if (kept) {
        raise_kept(context, raising->node, kept);
        return NULL;
    }
    const RaisingRule *rule = NULL;
    TRY(raising_find_rule(raising, &rule));
    TRY(raising_fit_types(raising));
    if (!raising->node->is_removed && (rule->raise || rule->expand))
        TRY(rule->raise ? rule->raise(raising) : raise_expanded(raising));
    return raising->node->is_removed ? NULL : raising_fit_attributes(raising);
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
    TRY(raise_nodes(&raiser->walk, graph));
    outputs_separate(graph, capture_count);
    TRY(raise_nodes(&raiser->walk, graph));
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
    merge_constants(graph, SIZE_MAX, raiser->walk.scratch);
    return NULL;
}

static void declare_ends(const Model *source, Graph *core) {
    bool is_onnx = source->format == &onnx_format;
    core->record = is_onnx ? source->graph->record : NULL;
    ends_declare(core, source->graph, is_onnx);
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
    proto->ir_version = MAX(proto->ir_version, least_ir_version(raiser->walk.opset));
    PROTO_CLEAR(proto, opset_import);
    PROTO_CLEAR(proto, functions);
    raiser->proto = proto;
    raiser->record = ARENA_NEW(arena, OnnxModelRecord);
    *raiser->record =
        (OnnxModelRecord){.proto = proto, .external = former ? former->external : (ExternalFiles){0}};
    import_opset(raiser, arena, "", raiser->walk.opset);
}

Error *onnx_raise(const Model *source, Graph *core, Target *target, Model *out_model) {
    if (target->opset < OLDEST) {
        target->better_opset = FIRST_WHOLE_OPSET;
        return error_unsupported("Rabbet does not write opset %d", target->opset);
    }
    Raiser raiser = {.walk = {arena_child(core->arena), target->opset, apply_rule, &raiser}};
    begin_record(&raiser, source, core->arena);
    TRY(raise_graph(&raiser, core, 0));
    target->better_opset =
        raiser.walk.needed_opset == NEVER ? 0 : MAX(raiser.walk.needed_opset, FIRST_WHOLE_OPSET);
    if (raiser.walk.refusals.count > 0)
        return error_unsupported("ONNX at opset %d cannot express %s", target->opset,
                                 refusals_text(&raiser.walk));
    graph_sweep(core);
    constants_collect(core);
    declare_ends(source, core);
    names_assign(core, raiser.walk.scratch);
    arena_destroy(raiser.walk.scratch);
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
