#include "formats/tflite/raise/raise.h"

#include "formats/raising/names.h"
#include "formats/raising/walk.h"
#include "formats/tflite/raise/control_flow.h"
#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/kept.h"
#include "formats/tflite/raise/quantized.h"
#include "formats/tflite/raise/weights.h"
#include "formats/tflite/raise/widening.h"
#include "formats/tflite/tflite.h"
#include "graph/constant.h"
#include "ops/fold.h"
#include "passes/layout.h"
#include "passes/pass.h"

enum {
    NODE_BYTES = 256 // about what an op and its small operands take in a file
};

typedef struct Raiser {
    RaisingWalk walk;
    Map roundings;
    Map kept_constants;
    bool makes_hybrids;
} Raiser;

// ---- Nodes ----

#define ADDRESS_OF(name) &(name),
static const TfliteRaisingFamily *const families[] = {TFLITE_RAISING_FAMILIES(ADDRESS_OF)};

static const TfliteRaisingRule *find_rule(const Node *node) {
    for (int family = 0; family < COUNT_OF(families); family++) {
        for (int i = 0; i < families[family]->count; i++) {
            if (node_is(node, families[family]->rules[i].op_name))
                return &families[family]->rules[i];
        }
    }
    return NULL;
}

const char *tflite_op_of(const Raising *raising) {
    return find_rule(raising->node)->tflite_op;
}

// Weights take the target's layout even where they are shared, but never grow.
static bool fold(Node *node) {
    size_t bytes = NODE_BYTES;
    for (int slot = 0; slot < node->input_count; slot++)
        bytes += value_is_constant(node->inputs[slot]) ? tensor_bytes(&node->inputs[slot]->tensor) : 0;
    return node_fold(node, bytes, NULL);
}

// Once a list has been dissolved, more may be known of what was read from it. Ranks matter most, and so do
// the lengths of lists of sizes.
static void refresh_shape(Node *node) {
    Tensor *output = &node->outputs[0]->tensor;
    if (node->output_count != 1 || output->shape.rank > 1 || shape_is_static(&output->shape))
        return;
    Tensor former = *output;
    Error *error = node_infer(node);
    if (error || (former.shape.rank == 1 && !shape_is_static(&output->shape)))
        *output = former;
    if (error)
        error_free(error);
}

static Error *apply_rule(Raising *raising, void *context) {
    Raiser *raiser = context;
    Node *node = raising->node;
    if (kept_of(node))
        return tflite_raise_kept(raising, kept_of(node), &raiser->kept_constants);
    refresh_shape(node);
    if (tflite_rearrange_weights(raising))
        return NULL;
    // An Identity gives an output its name.
    if (!node_is(node, "Identity") && fold(node))
        return NULL;
    const TfliteRaisingRule *rule = find_rule(node);
    if (!rule)
        return tflite_refuse(raising, "");
    if (!node_int_or(node, "channels_last", true) && node_change_layout(node, true))
        return NULL;
    TRY(tflite_widen(raising, rule->dtypes, &raiser->roundings));
    if (node->is_removed)
        return NULL;
    if (rule->raise)
        return rule->raise(raising);
    if (rule->expand)
        return tflite_raise_expanded(raising, rule->expand);
    return tflite_raise_as(raising, rule->tflite_op, NO_ATTRIBUTES, node_inputs(node));
}

// ---- Graphs ----

static bool waits_for_readers(const Node *node) {
    return tflite_is_label(node) || tflite_widens_weights(node);
}

static Error *raise_graph(Raiser *raiser, Graph *graph) {
    Map merged = {0};
    raiser->walk.waits = waits_for_readers;
    TRY(raise_nodes(&raiser->walk, graph));
    raiser->walk.waits = NULL;
    tflite_remove_unread(graph);
    if (raiser->walk.refusals.count == 0)
        TRY(tflite_merge_groups(graph, raiser->makes_hybrids, raiser->walk.scratch, &merged));
    tflite_remove_unread(graph);
    tflite_separate_outputs(graph);
    TRY(raise_nodes(&raiser->walk, graph));
    tflite_remove_unread(graph);
    labels_settle(graph, &merged);
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++)
            TRY(raise_graph(raiser, node->regions.items[i]));
    }
    merge_constants(graph, SIZE_MAX, raiser->walk.scratch);
    return NULL;
}

// ---- The model ----

static bool is_in_dialect(const Model *source) {
    return source->format == &tflite_format || source->format == &circle_format;
}

// Users see the labels and signature keys of inputs and outputs.
static void keep_interface(Value *value, const Value *declared) {
    value->alias = declared->alias;
    if (tflite_quantization(declared))
        value_label(value, tflite_quantization(declared));
}

// A source in this dialect passes on its signature and metadata. Its initializers have been lowered.
static const TfliteModelRecord *make_record(const Model *source, Arena *arena) {
    if (!is_in_dialect(source) || !source->record)
        return tflite_empty_record(arena);
    TfliteModelRecord *record = arena_copy(arena, source->record, sizeof *record);
    record->initializers = (NodeVector){0};
    record->has_same_ends = source->is_as_read;
    return record;
}

Error *tflite_raise(const Model *source, Graph *core, Target *target, Model *out_model) {
    Arena *scratch = arena_child(core->arena);
    Raiser raiser = {{scratch, target->opset, apply_rule, &raiser}, .makes_hybrids = target->makes_hybrids};
    tflite_raise_state(core);
    const Graph *graph = source->graph;
    for (int i = 0; i < graph->inputs.count && is_in_dialect(source); i++)
        keep_interface(core->inputs.items[i], graph->inputs.items[i]);
    TRY(raise_graph(&raiser, core));
    for (int i = 0; i < graph->outputs.count && is_in_dialect(source); i++)
        keep_interface(core->outputs.items[i].value, graph->outputs.items[i].value);
    if (raiser.walk.refusals.count > 0)
        return error_unsupported("%s cannot express %s", target->opset == CIRCLE_OPSET ? "Circle" : "TFLite",
                                 refusals_text(&raiser.walk));
    graph_sweep(core);
    constants_collect(core);
    ends_declare(core, source->graph, false);
    names_assign(core, scratch);
    arena_destroy(scratch);
    *out_model = (Model){.arena = core->arena,
                         .format = target->opset == CIRCLE_OPSET ? &circle_format : &tflite_format,
                         .graph = core,
                         .record = make_record(source, core->arena)};
    return NULL;
}

// These would only be spelled out again.
PassSet tflite_unwanted_passes(int opset) {
    (void)opset;
    return passes_named("attention") | passes_named("heads");
}
