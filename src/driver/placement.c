#include "driver/placement.h"

#include "driver/compile.h"
#include "driver/lower.h"

static Placement *entry_of(Placements *placements, const Node *source) {
    Placement *placement = map_get_address(&placements->by_node, source);
    if (!placement) {
        placement = ARENA_NEW(placements->arena, Placement);
        map_put_address(placements->arena, &placements->by_node, source, placement);
    }
    return placement;
}

static void add_backend(Placements *placements, const char *name) {
    for (int i = 0; i < placements->backends.count; i++) {
        if (text_equal(placements->backends.items[i], name))
            return;
    }
    if (!text_equal(name, NO_ENGINE))
        VECTOR_PUSH(placements->arena, &placements->backends, arena_string(placements->arena, name));
}

// ---- By a selection ----

// An engine is built for known shapes, so data that decides a shape must be made outside it. Each such edge
// begins a new group.
static void group_by_shape_inputs(Placements *placements, const Graph *core, Arena *scratch) {
    bool *reads_data = ARENA_ARRAY(scratch, bool, core->node_count);
    int *groups = ARENA_ARRAY(scratch, int, core->node_count);
    FOR_EACH_NODE (node, core) {
        for (int i = 0; i < node->regions.count; i++)
            group_by_shape_inputs(placements, node->regions.items[i], scratch);
        for (int slot = 0; slot < node->input_count; slot++) {
            const Value *input = node->inputs[slot];
            const Node *producer = input ? input->producer : NULL;
            bool is_data = producer ? reads_data[producer->index] : input && !value_is_constant(input);
            reads_data[node->index] |= is_data && !op_has(node->op, OP_READS_SHAPE_ONLY);
            int group =
                producer ? groups[producer->index] + (is_data && op_is_shape_input(node->op, slot)) : 0;
            groups[node->index] = MAX(groups[node->index], group);
        }
        if (node->sources.count > 0 && reads_data[node->index]) {
            Placement *placement = entry_of(placements, node->sources.items[0]);
            placement->group = MAX(placement->group, groups[node->index] + 1);
        }
    }
}

static void place_by_selection(Placements *placements, const Options *options) {
    for (int i = 0; i < options->backends.count; i++)
        add_backend(placements, options->backends.items[i]);
    for (int i = 0; i < options->selection.count; i++) {
        if (options->selection.items[i].backend)
            add_backend(placements, options->selection.items[i].backend);
    }
    if (placements->backends.count == 0)
        add_backend(placements, "cpu");

    // A model that Rabbet cannot run can still be cut.
    Arena *scratch = arena_child(placements->arena);
    Graph *core = NULL;
    error_free(model_lower(placements->model, scratch, &core));
    if (core)
        group_by_shape_inputs(placements, core, scratch);
    arena_destroy(scratch);
}

// ---- By compiling ----

// A file's node may have become several, as when Transposes are put around it. Its own op decides.
static void note_node(Placements *placements, const Node *node, Placement placement) {
    for (int i = 0; i < node->sources.count; i++) {
        Placement *known = entry_of(placements, node->sources.items[i]);
        if (!known->verdict.backend || node_is(node->sources.items[i], node->op_name))
            *known = placement;
    }
}

static void note_step(Placements *placements, const Step *step, int stage) {
    Arena *arena = placements->arena;
    if (step->kind == STEP_ENGINE) {
        Placement placement = {{arena_string(arena, step->backend->name)}, stage + 1};
        for (int i = 0; i < step->segment.node_count; i++)
            note_node(placements, step->segment.nodes[i], placement);
    } else if (step->kind != STEP_VIEW) {
        const char *reason = step->kind == STEP_CONTROL_FLOW     ? "the runtime runs control flow"
                             : step->kind == STEP_DATA_DEPENDENT ? "its data decides its shapes"
                             : step->reason                      ? step->reason
                                                                 : "no back end was asked";
        note_node(placements, step->node, (Placement){{NO_ENGINE, arena_string(arena, reason)}});
    }
}

// Nodes that compiling removes or leaves to the plan get no entry, and go with their neighbours.
static Error *place_by_compiling(Placements *placements, rabbet_model *model, const Options *options,
                                 const rabbet_host *host) {
    Arena *scratch = arena_child(placements->arena);
    Program *program = NULL;
    TRY(model_compile(model, options, host, &program));
    program_adopt(scratch, program);
    for (int i = 0; i < program->backend_count; i++)
        add_backend(placements, program->backends[i].name);
    for (int i = 0; i < program->routines.count; i++) {
        const Routine *routine = program->routines.items[i];
        for (int stage = 0; stage < routine->stage_count; stage++) {
            for (int step = 0; step < routine->stages[stage].steps.count; step++)
                note_step(placements, &routine->stages[stage].steps.items[step], stage);
        }
    }
    arena_destroy(scratch);
    return NULL;
}

Error *placements_find(Arena *arena, rabbet_model *model, const Options *options, const rabbet_host *host,
                       Placements *out_placements) {
    *out_placements = (Placements){arena, &model->model, &options->selection};
    if (options->selection.count == 0)
        return place_by_compiling(out_placements, model, options, host);
    place_by_selection(out_placements, options);
    return NULL;
}

Placement placement_of(const Placements *placements, const Node *node) {
    // An engine file's nodes have the same sources as those that they are lowered to.
    bool has_source = placements->model->origin && node->sources.count > 0;
    const Placement *entry =
        map_get_address(&placements->by_node, has_source ? node->sources.items[0] : node);
    Placement placement = entry ? *entry : (Placement){0};
    if (placements->selection->count > 0)
        placement.verdict =
            selection_judge(placements->selection, placements->model->format->nature_of, node);
    return placement;
}
