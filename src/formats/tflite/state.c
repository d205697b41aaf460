#include "formats/tflite/state.h"

#include "formats/tflite/records.h"
#include "graph/cut.h"

typedef struct Sharing {
    const char *name;
    const Node *inside; // a node of the part that uses it
    const Node *outside;
    bool changes;
} Sharing;

typedef struct Survey {
    Arena *arena;
    Map by_name;
    VECTOR(Sharing *) variables;
    const Node *user; // in the main graph
    bool is_inside;
} Survey;

bool tflite_is_initializer(const Node *node) {
    return node_is(node, "CALL_ONCE") && node->input_count == 0 && node->output_count == 0;
}

bool tflite_has_resources(const Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        if (node_is(node, "VAR_HANDLE") || node_is(node, "HASHTABLE"))
            return true;
        for (int i = 0; i < node->regions.count && !tflite_is_initializer(node); i++) {
            if (tflite_has_resources(node->regions.items[i]))
                return true;
        }
    }
    return false;
}

static void note_use(Survey *survey, const char *name, bool changes) {
    Sharing *sharing = map_get(&survey->by_name, name);
    if (!sharing) {
        sharing = arena_copy(survey->arena, &(Sharing){name}, sizeof(Sharing));
        map_put(survey->arena, &survey->by_name, name, sharing);
        VECTOR_PUSH(survey->arena, &survey->variables, sharing);
    }
    *(survey->is_inside ? &sharing->inside : &sharing->outside) = survey->user;
    sharing->changes |= changes;
}

static void survey_node(Survey *survey, const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (tflite_is_variable(input))
            note_use(survey, input->name, true);
        else if (input && node_is(input->producer, "VAR_HANDLE"))
            note_use(survey, node_string(input->producer, "shared_name"), !node_is(node, "READ_VARIABLE"));
    }
    for (int i = 0; i < node->regions.count && !tflite_is_initializer(node); i++) {
        FOR_EACH_NODE (inner, node->regions.items[i])
            survey_node(survey, inner);
    }
}

Error *tflite_check_part(const Model *whole, const NodeVector *nodes, Arena *scratch) {
    const bool *is_needed = graph_find_needed(whole->graph, scratch);
    bool *is_inside = ARENA_ARRAY(scratch, bool, whole->graph->node_count);
    for (int i = 0; i < nodes->count; i++)
        is_inside[nodes->items[i]->index] = true;
    Survey survey = {scratch};
    FOR_EACH_NODE (node, whole->graph) {
        survey.user = node;
        survey.is_inside = is_inside[node->index];
        if (is_needed[node->index])
            survey_node(&survey, node);
    }
    for (int i = 0; i < survey.variables.count; i++) {
        const Sharing *sharing = survey.variables.items[i];
        if (sharing->inside && sharing->outside && sharing->changes)
            return error_unsupported(
                "parts cannot share state, but the variable '%s' is used by %s in one and by %s in another",
                sharing->name, sharing->inside->op_name, sharing->outside->op_name);
    }
    return NULL;
}
