#include "formats/tensorflow/restate/survey.h"

#include "formats/tensorflow/lower/variables.h"
#include "formats/tensorflow/restate/arrays.h"

// ---- What runs ----

static void need_node(Survey *survey, NodeVector *pending, Node *node) {
    if (!node || survey->is_needed[node->index] || survey->liveness.of_node[node->index] == &condition_never)
        return;
    survey->is_needed[node->index] = true;
    VECTOR_PUSH(survey->liveness.arena, pending, node);
}

static void need_value(Survey *survey, NodeVector *pending, const Value *value) {
    if (!value || survey->liveness.of_value[value->index] == &condition_never)
        return;
    survey->is_read[value->index] = true;
    need_node(survey, pending, value->producer);
}

static void add_root(Survey *survey, Node *node) {
    if (node->is_removed || survey->liveness.of_node[node->index])
        return;
    survey->is_awaited[node->index] = true;
    VECTOR_PUSH(survey->liveness.arena, &survey->roots, node);
}

// Functions from before there were control outputs count on all their assignments being run.
static void find_roots(Survey *survey) {
    const Graph *graph = survey->graph;
    for (int i = 0; i < graph->effects.count; i++)
        add_root(survey, graph->effects.items[i].node);
    FOR_EACH_NODE (node, graph) {
        if (graph->root->first != graph->first && tensorflow_access(node) == ACCESS_ASSIGNS)
            add_root(survey, node);
    }
}

static void find_needed(Survey *survey) {
    NodeVector pending = {0};
    for (int port = 0; port < survey->graph->outputs.count; port++) {
        if (survey->wishes[port] == WISH_KEEP)
            need_value(survey, &pending, survey->graph->outputs.items[port].value);
    }
    for (int i = 0; i < survey->roots.count; i++)
        need_node(survey, &pending, survey->roots.items[i]);
    while (pending.count > 0) {
        const Node *node = pending.items[--pending.count];
        for (int slot = 0; slot < node->input_count; slot++)
            need_value(survey, &pending, node->inputs[slot]);
        for (int i = 0; i < node->control_inputs.count; i++) {
            survey->is_awaited[node->control_inputs.items[i]->index] = true;
            need_node(survey, &pending, node->control_inputs.items[i]);
        }
    }
}

// An Identity shares its variable's memory, so its readers see later assignments too.
static void find_references(Survey *survey) {
    FOR_EACH_NODE (node, survey->graph) {
        FlowRole role = tensorflow_flow_role(node);
        bool is_carried = node_is(node, "RefMerge") && tensorflow_back_slot(node) > 0;
        bool passes_on = role == FLOW_SWITCH || role == FLOW_ENTER || is_carried ||
                         node_is(node, "Identity") || node_is(node, "RefIdentity") ||
                         node_is(node, "RefNextIteration") || node_is(node, "RefExit");
        bool is_reference = passes_on ? node_input(node, 0) && survey->is_reference[node->inputs[0]->index]
                                      : tensorflow_gives_reference(node);
        for (int port = 0; port < node->output_count; port++) {
            if (node->outputs[port])
                survey->is_reference[node->outputs[port]->index] = is_reference;
        }
    }
}

// ---- Joins ----

const Value *survey_merged(const Survey *survey, const Node *merge, const Condition *assumed, int *out_slot,
                           const Fork **out_open) {
    *out_open = NULL;
    for (*out_slot = 0; *out_slot < merge->input_count; ++*out_slot) {
        const Value *input = merge->inputs[*out_slot];
        const Fork *open = NULL;
        if (!input || !condition_may_hold(survey->liveness.of_value[input->index], assumed, &open))
            continue;
        if (!open)
            return input;
        if (!*out_open || open->number < (*out_open)->number)
            *out_open = open;
    }
    return NULL;
}

static Join *root_of(Join *join) {
    while (join->leader != join)
        join = join->leader = join->leader->leader;
    return join;
}

// Optimizers share these between unrelated conditions, and they cost nothing to copy.
static bool is_trivial(const Node *node) {
    return node_is(node, "Const") || node_is(node, "Identity") || node_is(node, "NoOp") ||
           tensorflow_flow_role(node) == FLOW_SWITCH;
}

// Walks back through a Merge's branches. `visitors` has the latest Join to have met each node.
static void join_by_shared_work(const Survey *survey, Node *merge, Join *join, Map *visitors) {
    Arena *arena = survey->liveness.arena;
    NodeVector pending = {0};
    VECTOR_PUSH(arena, &pending, merge);
    while (pending.count > 0) {
        const Node *node = pending.items[--pending.count];
        for (int edge = 0; edge < node->input_count + node->control_inputs.count; edge++) {
            Node *earlier = edge >= node->input_count ? node->control_inputs.items[edge - node->input_count]
                            : node->inputs[edge]      ? node->inputs[edge]->producer
                                                      : NULL;
            if (!earlier || condition_way(survey->liveness.of_node[earlier->index], join->fork) < 0)
                continue;
            Join *visitor = map_get_address(visitors, earlier);
            if (visitor && !is_trivial(earlier)) {
                root_of(visitor)->leader = root_of(join);
            } else if (visitor != join) {
                map_put_address(arena, visitors, earlier, join);
                VECTOR_PUSH(arena, &pending, earlier);
            }
        }
    }
}

static void find_joins(Survey *survey) {
    Arena *arena = survey->liveness.arena;
    Map *visitors = ARENA_ARRAY(arena, Map, survey->liveness.fork_count);
    FOR_EACH_NODE (node, survey->graph) {
        const Fork *fork = NULL;
        int slot = 0;
        if (!survey->is_needed[node->index] || tensorflow_flow_role(node) != FLOW_MERGE ||
            tensorflow_back_slot(node) >= 0 ||
            survey_merged(survey, node, survey->liveness.of_node[node->index], &slot, &fork) || !fork)
            continue;
        Join *join = survey->joins[node->index] = ARENA_NEW(arena, Join);
        *join = (Join){join, fork};
        join_by_shared_work(survey, node, join, &visitors[fork->number]);
    }
    FOR_EACH_NODE (node, survey->graph) {
        if (!survey->joins[node->index])
            continue;
        Join *root = survey->joins[node->index] = root_of(survey->joins[node->index]);
        VECTOR_PUSH(arena, &root->merges, node);
    }
}

Error *survey_graph(Arena *arena, const Graph *graph, const char *wishes, Survey *out_survey) {
    *out_survey = (Survey){
        .graph = graph,
        .wishes = wishes,
        .is_needed = ARENA_ARRAY(arena, bool, graph->node_count),
        .is_awaited = ARENA_ARRAY(arena, bool, graph->node_count),
        .is_read = ARENA_ARRAY(arena, bool, graph->value_count),
        .is_reference = ARENA_ARRAY(arena, bool, graph->value_count),
        .arrays = ARENA_ARRAY(arena, const Node *, graph->node_count),
        .joins = ARENA_ARRAY(arena, Join *, graph->node_count),
    };
    TRY(liveness_find(arena, graph, true, &out_survey->liveness));
    find_roots(out_survey);
    find_needed(out_survey);
    find_references(out_survey);
    find_joins(out_survey);
    return survey_early_arrays(out_survey);
}
