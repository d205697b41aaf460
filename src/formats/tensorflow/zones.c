#include "formats/tensorflow/zones.h"

#include "formats/tensorflow/liveness.h"

// A path from an Enter to an Exit may go round the loop, where the partitioner does not look, and an engine
// at both of its ends would wait for itself. So nodes are also told apart by their stage: the most loops that
// lie on one path to them.
typedef struct Staging {
    const Liveness *liveness;
    int *of_node;
    int *of_frame; // the latest among its Enters
} Staging;

static int stage_after_inputs(const Staging *staging, const Node *node) {
    int stage = 0;
    for (int slot = 0; slot < node->input_count; slot++) {
        const Node *producer = node->inputs[slot] ? node->inputs[slot]->producer : NULL;
        if (producer && !producer->runs_back)
            stage = MAX(stage, staging->of_node[producer->index]);
    }
    for (int i = 0; i < node->control_inputs.count; i++)
        stage = MAX(stage, staging->of_node[node->control_inputs.items[i]->index]);
    return stage;
}

// An Enter may come after an Exit of its frame, so this is repeated until it changes nothing.
static bool raise_stages(const Staging *staging, const Graph *graph) {
    bool has_changed = false;
    FOR_EACH_NODE (node, graph) {
        int stage = stage_after_inputs(staging, node);
        FlowRole role = tensorflow_flow_role(node);
        const Fork *entered =
            role == FLOW_ENTER ? condition_frame(staging->liveness->of_node[node->index]) : NULL;
        const Fork *left =
            role == FLOW_EXIT ? condition_frame(staging->liveness->of_value[node->inputs[0]->index]) : NULL;
        if (entered && stage > staging->of_frame[entered->number]) {
            staging->of_frame[entered->number] = stage;
            has_changed = true;
        }
        staging->of_node[node->index] = left ? MAX(stage, staging->of_frame[left->number]) + 1 : stage;
    }
    return has_changed;
}

// False if the graph's control flow makes no sense.
static bool fill_zones(const Graph *graph, Arena *scratch, int *zones) {
    Liveness liveness;
    Error *error = liveness_find(scratch, graph, false, &liveness);
    if (error) {
        error_free(error);
        return false;
    }
    Staging staging = {&liveness, ARENA_ARRAY(scratch, int, graph->node_count),
                       ARENA_ARRAY(scratch, int, liveness.fork_count)};
    for (int round = 0; raise_stages(&staging, graph); round++) {
        if (round > liveness.fork_count)
            return false;
    }
    Map known = {0};
    FOR_EACH_NODE (node, graph) {
        const Condition *condition = liveness.of_node[node->index];
        int *zone = &zones[node->index];
        if (tensorflow_flow_role(node) != FLOW_NONE || node_is(node, "ControlTrigger") ||
            condition == &condition_never) {
            *zone = ZONE_NONE;
        } else if (!node_is(node, "Const") || node->control_inputs.count > 0) {
            const char *key = arena_format(scratch, "%d %d", condition ? condition->number : 0,
                                           staging.of_node[node->index]);
            const int *same = map_get(&known, key);
            *zone = same ? *same : (int)known.count + 1;
            map_put(scratch, &known, key, zone);
        }
    }
    return true;
}

const int *tensorflow_find_zones(const Graph *graph, Arena *arena) {
    int *zones = ARENA_ARRAY(arena, int, graph->node_count);
    Arena *scratch = arena_child(arena);
    if (!fill_zones(graph, scratch, zones)) {
        for (int i = 0; i < graph->node_count; i++)
            zones[i] = ZONE_NONE;
    }
    arena_destroy(scratch);
    return zones;
}
