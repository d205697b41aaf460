#include "runtime/stages.h"

#include "ops/weights.h"

static bool has_small_results(const Node *node) {
    for (int port = 0; port < node->output_count; port++) {
        const Tensor *tensor = &node->outputs[port]->tensor;
        if (!shape_is_static(&tensor->shape) || tensor_count(tensor) > SMALL_TENSOR_ELEMENTS)
            return false;
    }
    return true;
}

static bool is_shape_arithmetic(const Routine *routine, const Node *node) {
    if (op_has(node->op, OP_READS_SHAPE_ONLY))
        return true;
    if (node_ends_stage(node) || op_has(node->op, OP_RANDOM) || !has_small_results(node))
        return false;
    bool reads_shapes = false;
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (!input || value_is_constant(input))
            continue;
        if (!value_is_planned(routine, input))
            return false;
        reads_shapes = true;
    }
    return reads_shapes;
}

static int earliest_stage(const Routine *routine, const Node *node) {
    int stage = 0;
    for (int slot = 0; slot < node->input_count; slot++) {
        const Node *producer = node->inputs[slot] ? node->inputs[slot]->producer : NULL;
        if (!producer)
            continue;
        const NodeRole *role = &routine->nodes[producer->index];
        bool needs_data = op_is_shape_input(node->op, slot) && !role->is_planned && !node_ends_stage(node);
        stage = MAX(stage, role->stage + (needs_data || node_ends_stage(producer)));
    }
    return stage;
}

// `key_places` holds, for each value, where it was last added to some stage's keys.
static void add_key(Stage *stage, Arena *arena, int *key_places, StageKey key) {
    int *place = &key_places[key.value->index];
    if (*place < stage->keys.count && stage->keys.items[*place].value == key.value) {
        stage->keys.items[*place].by_contents |= key.by_contents;
        return;
    }
    *place = stage->keys.count;
    VECTOR_PUSH(arena, &stage->keys, key);
}

static void find_keys(Routine *routine, int stage_index, Arena *arena, int *key_places) {
    Stage *stage = &routine->stages[stage_index];
    for (int i = 0; i < stage->nodes.count; i++) {
        const Node *node = stage->nodes.items[i];
        for (int slot = 0; slot < node->input_count; slot++) {
            const Value *input = node->inputs[slot];
            if (!input || value_is_constant(input))
                continue;
            if (input->producer && routine->nodes[input->producer->index].stage == stage_index)
                continue;
            bool by_contents = op_is_shape_input(node->op, slot) || value_is_planned(routine, input);
            add_key(stage, arena, key_places, (StageKey){input, by_contents});
        }
    }
}

static void add_to_stage(Routine *routine, Node *node, Arena *arena) {
    NodeRole *role = &routine->nodes[node->index];
    Stage *stage = &routine->stages[role->stage];
    role->place = stage->nodes.count;
    VECTOR_PUSH(arena, &stage->nodes, node);
    for (int port = 0; port < node->output_count && role->is_planned; port++)
        VECTOR_PUSH(arena, &stage->planned_values, node->outputs[port]);
}

// Quantized weights wait for their first reader, so that its engine can pack them.
static void delay_weights(Routine *routine, const Node *node) {
    int stage = routine->stage_count - 1;
    for (const Use *use = node->outputs[0]->uses; use; use = use->next) {
        if (use->node)
            stage =
                MIN(stage,
                    op_is_shape_input(use->node->op, use->slot) ? 0 : routine->nodes[use->node->index].stage);
    }
    routine->nodes[node->index].stage = stage;
}

void stages_assign(Routine *routine, Arena *arena) {
    const Graph *graph = routine->graph;
    routine->nodes = ARENA_ARRAY(arena, NodeRole, graph->node_count);
    routine->stage_count = 1;
    FOR_EACH_NODE (node, graph) {
        NodeRole *role = &routine->nodes[node->index];
        role->stage = earliest_stage(routine, node);
        role->is_planned = is_shape_arithmetic(routine, node);
        routine->stage_count = MAX(routine->stage_count, role->stage + 1);
    }
    routine->stages = ARENA_ARRAY(arena, Stage, routine->stage_count);
    FOR_EACH_NODE (node, graph) {
        if (node->output_count == 1 && match_quantized_weights(node->outputs[0]))
            delay_weights(routine, node);
        if (!node_ends_stage(node))
            add_to_stage(routine, node, arena);
    }
    Arena *scratch = arena_child(arena);
    int *key_places = ARENA_ARRAY(scratch, int, graph->value_count);
    for (int stage = 0; stage < routine->stage_count; stage++)
        find_keys(routine, stage, arena, key_places);
    arena_destroy(scratch);
}
