#include "runtime/lifetimes.h"

#include "runtime/stages.h"

typedef struct Tracker {
    Routine *routine;
    ValueVector **last_uses; // by value: the list that will release it; NULL to keep it
} Tracker;

static void note_use(Tracker *tracker, const Value *value, ValueVector *last_uses, int position,
                     bool escapes) {
    tracker->last_uses[value->index] = last_uses;
    ValueRole *owner = &tracker->routine->values[tracker->routine->values[value->index].owner->index];
    owner->last_position = position;
    owner->is_pooled |= escapes;
}

static bool is_from_earlier_stage(const Routine *routine, const Value *value, int stage) {
    return !value->producer || routine->nodes[value->producer->index].stage < stage;
}

static void track_step(Tracker *tracker, Step *step, int stage) {
    Routine *routine = tracker->routine;
    bool is_unplanned = step->kind == STEP_DATA_DEPENDENT || step->kind == STEP_CONTROL_FLOW;
    for (int slot = 0; slot < step->inputs.count; slot++) {
        const Value *input = step->inputs.items[slot];
        if (input)
            note_use(tracker, input, &step->last_uses, step->position,
                     is_unplanned || is_from_earlier_stage(routine, input, stage));
    }
    if (step->kind == STEP_VIEW)
        routine->values[step->outputs.items[0]->index].owner =
            routine->values[step->inputs.items[0]->index].owner;
    for (int port = 0; port < step->outputs.count; port++)
        note_use(tracker, step->outputs.items[port], &step->last_uses, step->position, false);
}

// Returns the next position.
static int track_stage(Tracker *tracker, int index, int position) {
    Stage *stage = &tracker->routine->stages[index];
    for (int i = 0; i < stage->keys.count; i++) {
        if (stage->keys.items[i].by_contents)
            note_use(tracker, stage->keys.items[i].value, &stage->last_uses, position, true);
    }
    for (int i = 0; i < stage->steps.count; i++) {
        stage->steps.items[i].position = position++;
        track_step(tracker, &stage->steps.items[i], index);
    }
    return position;
}

static ValueVector values_of(const Graph *graph, Arena *arena) {
    ValueVector values = {0};
    for (int i = 0; i < graph->constants.count; i++)
        VECTOR_PUSH(arena, &values, graph->constants.items[i]);
    for (int i = 0; i < graph->inputs.count; i++)
        VECTOR_PUSH(arena, &values, graph->inputs.items[i]);
    FOR_EACH_NODE (node, graph) {
        for (int port = 0; port < node->output_count; port++)
            VECTOR_PUSH(arena, &values, node->outputs[port]);
    }
    return values;
}

void lifetimes_assign(Routine *routine, Arena *arena) {
    const Graph *graph = routine->graph;
    Arena *scratch = arena_child(arena);
    Tracker tracker = {routine, ARENA_ARRAY(scratch, ValueVector *, graph->value_count)};
    ValueVector values = values_of(graph, scratch);
    routine->values = ARENA_ARRAY(arena, ValueRole, graph->value_count);
    for (int i = 0; i < values.count; i++)
        routine->values[values.items[i]->index].owner = values.items[i];

    for (int i = 0; i < graph->inputs.count; i++)
        note_use(&tracker, graph->inputs.items[i], &routine->stages[0].last_uses, 0, true);
    int position = 0;
    for (int stage = 0; stage < routine->stage_count; stage++)
        position = track_stage(&tracker, stage, position);
    for (int i = 0; i < graph->outputs.count; i++)
        note_use(&tracker, graph->outputs.items[i].value, NULL, position, true);

    for (int i = 0; i < values.count; i++) {
        Value *value = values.items[i];
        ValueVector *last_uses = tracker.last_uses[value->index];
        if (last_uses && !value_is_constant(value) && !value_is_planned(routine, value))
            VECTOR_PUSH(arena, last_uses, value);
    }
    arena_destroy(scratch);
}
