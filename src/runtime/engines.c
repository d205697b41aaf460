#include "runtime/engines.h"

#include "ops/groups.h"
#include "runtime/stages.h"

// One back end's turn at one stage.
typedef struct Offer {
    const Program *program;
    const Backend *backend;
} Offer;

static bool backend_supports(const Backend *backend, const Node *node) {
    return backend->table->supports(backend->context, node, &(const char *){NULL});
}

// Whether the node is the op of a quantized group, some of which the back end cannot run.
static bool refuses_some_of_group(const Backend *backend, const Node *node) {
    QuantizedGroup group;
    if (!node || node_has_scaling(node) || !match_quantized_group(node, &group))
        return false;
    bool refuses = !backend_supports(backend, node) || !backend_supports(backend, group.quantize) ||
                   (group.activation && !backend_supports(backend, group.activation));
    for (int slot = 0; slot < node->input_count; slot++) {
        const Node *dequantize = match_dequantize(node->inputs[slot]);
        refuses |= dequantize && !backend_supports(backend, dequantize);
    }
    return refuses;
}

static bool would_cut_group(const Backend *backend, const Node *node) {
    if (node_is(node, "DequantizeLinear")) {
        for (const Use *use = node->outputs[0]->uses; use; use = use->next) {
            if (refuses_some_of_group(backend, use->node))
                return true;
        }
        return false;
    }
    if (node_is(node, "QuantizeLinear"))
        node = node->inputs[0]->producer;
    if ((node_is(node, "Relu") || node_is(node, "Clip")) &&
        refuses_some_of_group(backend, node->inputs[0]->producer))
        return true;
    return refuses_some_of_group(backend, node);
}

// A quantized group is left whole for a later back end. The last one takes what it can, and so does one that
// the user has named.
static bool backend_takes(const void *owner, const Node *node, const char **out_reason) {
    const Offer *offer = owner;
    Verdict verdict = selection_judge(&offer->program->selection, offer->program->nature_of, node);
    const Backend *backend = offer->backend;
    if (!verdict_allows(verdict, backend->name)) {
        *out_reason = verdict.reason ? verdict.reason : "it is assigned to another back end";
        return false;
    }
    if (!backend->table->supports(backend->context, node, out_reason))
        return false;
    bool is_last = backend == &offer->program->backends[offer->program->backend_count - 1];
    if (is_last || verdict.backend || !would_cut_group(backend, node))
        return true;
    *out_reason = "it cannot run the rest of the node's quantized group";
    return false;
}

// What a plan knows need not be passed in each run.
static bool is_passed(const Routine *routine, const Node *reader, int slot) {
    const Value *value = reader->inputs[slot];
    return value && !value_is_constant(value) && !value_is_planned(routine, value) &&
           !op_is_shape_input(reader->op, slot);
}

static bool is_read_outside(const Value *value, const bool *is_member) {
    for (const Use *use = value->uses; use; use = use->next) {
        if (!use->node || (!is_member[use->node->index] && !op_has(use->node->op, OP_READS_SHAPE_ONLY)))
            return true;
    }
    return false;
}

static void find_boundary(const Routine *routine, const NodeVector *nodes, Arena *arena, Step *step) {
    Arena *scratch = arena_child(arena);
    bool *is_member = ARENA_ARRAY(scratch, bool, routine->graph->node_count);
    bool *is_at_hand = ARENA_ARRAY(scratch, bool, routine->graph->value_count);
    for (int i = 0; i < nodes->count; i++)
        is_member[nodes->items[i]->index] = true;
    ValueVector inputs = {0};
    ValueVector outputs = {0};
    for (int i = 0; i < nodes->count; i++) {
        const Node *node = nodes->items[i];
        for (int slot = 0; slot < node->input_count; slot++) {
            if (!is_passed(routine, node, slot) || is_at_hand[node->inputs[slot]->index])
                continue;
            is_at_hand[node->inputs[slot]->index] = true;
            VECTOR_PUSH(arena, &inputs, node->inputs[slot]);
        }
        for (int port = 0; port < node->output_count; port++) {
            is_at_hand[node->outputs[port]->index] = true;
            if (is_read_outside(node->outputs[port], is_member))
                VECTOR_PUSH(arena, &outputs, node->outputs[port]);
        }
    }
    step->inputs = (ValueList){inputs.items, inputs.count};
    step->outputs = (ValueList){outputs.items, outputs.count};
    arena_destroy(scratch);
}

static Error *compile_segment(Program *program, const Routine *routine, Piece *piece) {
    Arena *arena = program->arena;
    const Backend *backend = ((const Offer *)piece->owner)->backend;
    Step *step = ARENA_NEW(arena, Step);
    *step = (Step){.kind = STEP_ENGINE, .backend = backend};
    find_boundary(routine, &piece->nodes, arena, step);
    step->segment = (rabbet_segment){
        .nodes = arena_copy(arena, piece->nodes.items, piece->nodes.count * sizeof(Node *)),
        .node_count = piece->nodes.count,
        .inputs = (const Value *const *)step->inputs.items,
        .input_count = step->inputs.count,
        .outputs = (const Value *const *)step->outputs.items,
        .output_count = step->outputs.count,
        .value_count = routine->graph->value_count,
    };
    TRY(backend->table->compile(backend->context, &step->segment, &step->engine));
    arena_defer(arena, backend->table->destroy_engine, step->engine);
    piece->engine = step;
    return NULL;
}

// The runtime gives a view its input's memory, where an engine would have to copy.
static bool has_only_views(const Piece *piece) {
    for (int i = 0; i < piece->nodes.count; i++) {
        if (!op_has(piece->nodes.items[i]->op, OP_VIEW))
            return false;
    }
    return true;
}

static Error *offer(Program *program, const Routine *routine, Partition *partition, const Backend *backend,
                    const Warnings *warnings) {
    PieceVector segments = partition_claim(
        partition, &(Claim){&(Offer){program, backend}, backend_takes, backend->min_segment_size});
    for (int i = 0; i < segments.count; i++) {
        Piece *segment = segments.items[i];
        if (has_only_views(segment)) {
            partition_release(partition, segment, "its segment only changes shapes");
            continue;
        }
        Error *error = compile_segment(program, routine, segment);
        if (!error)
            continue;
        if (is_device_failure(error))
            return error_context(error, "the %s back end", backend->table->name);
        warning_report(warnings, error_context(error, "the %s back end gives up %d nodes from '%s' on",
                                               backend->table->name, segment->nodes.count,
                                               node_label(segment->nodes.items[0])));
        partition_release(partition, segment, "its segment failed to compile");
    }
    return NULL;
}

Error *engines_compile(Program *program, const Routine *routine, int stage, const Warnings *warnings,
                       Arena *scratch, PieceVector *out_pieces) {
    const NodeVector *nodes = &routine->stages[stage].nodes;
    NodeVector working = {0};
    for (int i = 0; i < nodes->count; i++) {
        if (!routine->nodes[nodes->items[i]->index].is_planned)
            VECTOR_PUSH(scratch, &working, nodes->items[i]);
    }
    Partition *partition = partition_create(scratch, &working, NULL);
    for (int i = 0; i < program->backend_count; i++)
        TRY(offer(program, routine, partition, &program->backends[i], warnings));
    *out_pieces = partition_pieces(partition);
    return NULL;
}
