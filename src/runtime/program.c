#include "runtime/program.h"

#include "graph/constant.h"
#include "runtime/engines.h"
#include "runtime/lifetimes.h"
#include "runtime/stages.h"

void warning_report(const Warnings *warnings, Error *error) {
    if (warnings->handler)
        warnings->handler(warnings->context, error->message);
    error_free(error);
}

// A weight that a kernel only moves, such as a table of embeddings, stays in its file.
static void align_constants(const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        bool is_moved = op_has(node->op, OP_MOVES_DATA) && op_moves_input(node->op, slot);
        if (value_is_constant(node->inputs[slot]) && !is_moved)
            constant_data(node->inputs[slot]);
    }
}

static StepKind kind_of(const Op *op) {
    if (op_has(op, OP_CONTROL_FLOW))
        return STEP_CONTROL_FLOW;
    if (op_has(op, OP_DATA_DEPENDENT))
        return STEP_DATA_DEPENDENT;
    return op_has(op, OP_VIEW) ? STEP_VIEW : STEP_KERNEL;
}

static Step portable_step(const Node *node) {
    align_constants(node);
    return (Step){.kind = kind_of(node->op),
                  .node = node,
                  .inputs = node_inputs(node),
                  .outputs = {node->outputs, node->output_count}};
}

static Error *add_planned_steps(Program *program, Routine *routine, int index, const Warnings *warnings) {
    Stage *stage = &routine->stages[index];
    Arena *scratch = arena_child(program->arena);
    PieceVector pieces = {0};
    TRY(engines_compile(program, routine, index, warnings, scratch, &pieces));
    for (int i = 0; i < pieces.count; i++) {
        const Piece *piece = pieces.items[i];
        Step step = piece->owner ? *(Step *)piece->engine : portable_step(piece->nodes.items[0]);
        step.reason = piece->reason;
        VECTOR_PUSH(program->arena, &stage->steps, step);
    }
    arena_destroy(scratch);
    for (int i = 0; i < stage->planned_values.count; i++)
        align_constants(stage->planned_values.items[i]->producer);
    return NULL;
}

static Error *compile_routine(Program *program, Graph *graph, const Warnings *warnings,
                              Routine **out_routine) {
    Arena *arena = program->arena;
    Routine *routine = *out_routine = ARENA_NEW(arena, Routine);
    routine->graph = graph;
    routine->index = program->routines.count;
    VECTOR_PUSH(arena, &program->routines, routine);

    stages_assign(routine, arena);
    for (int stage = 0; stage < routine->stage_count; stage++)
        TRY(add_planned_steps(program, routine, stage, warnings));
    FOR_EACH_NODE (node, graph) {
        if (!node_ends_stage(node))
            continue;
        Step step = portable_step(node);
        step.bodies = ARENA_ARRAY(arena, Routine *, node->regions.count);
        for (int i = 0; i < node->regions.count; i++)
            TRY(compile_routine(program, node->regions.items[i], warnings, &step.bodies[i]));
        VECTOR_PUSH(arena, &routine->stages[routine->nodes[node->index].stage].steps, step);
    }
    lifetimes_assign(routine, arena);
    return NULL;
}

Error *program_compile(Program *program, Graph *graph, const Warnings *warnings) {
    Routine *main_routine = NULL;
    return compile_routine(program, graph, warnings, &main_routine);
}

Program *program_retain(Program *program) {
    atomic_fetch_add(&program->references, 1);
    return program;
}

void program_release(Program *program) {
    if (program && atomic_fetch_sub(&program->references, 1) == 1)
        arena_destroy(program->arena);
}

static void release(void *program) {
    program_release(program);
}

void program_adopt(Arena *arena, Program *program) {
    arena_defer(arena, release, program);
}
