#include "formats/tensorflow/liveness.h"

#include <stdio.h>

enum { MAX_CONDITION_SIZE = 256, UNKNOWN = -1 };

const Condition condition_never = {0};

FlowRole tensorflow_flow_role(const Node *node) {
    static const struct {
        const char *op_name;
        FlowRole role;
    } roles[] = {
        {"Enter", FLOW_ENTER},
        {"Exit", FLOW_EXIT},
        {"LoopCond", FLOW_LOOP_CONDITION},
        {"Merge", FLOW_MERGE},
        {"NextIteration", FLOW_NEXT_ITERATION},
        {"Switch", FLOW_SWITCH},
        {"_SwitchN", FLOW_SWITCH},
    };
    const char *op_name = node ? node->op_name : "";
    if (strncmp(op_name, "Ref", strlen("Ref")) == 0)
        op_name += strlen("Ref");
    for (int i = 0; i < COUNT_OF(roles); i++) {
        if (text_equal(op_name, roles[i].op_name))
            return roles[i].role;
    }
    return FLOW_NONE;
}

int tensorflow_back_slot(const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        const Node *producer = node->inputs[slot] ? node->inputs[slot]->producer : NULL;
        if (producer && producer->runs_back)
            return slot;
    }
    return -1;
}

// ---- Conditions. Their size is bounded, so these may recurse. ----

static const Condition *prepend(Liveness *liveness, const Fork *fork, int way, const Condition *rest) {
    if (rest == &condition_never)
        return rest;
    char key[48];
    snprintf(key, sizeof key, "%d %d %d", fork->number, way, rest ? rest->number : 0);
    Condition *condition = map_get(&liveness->conditions, key);
    if (!condition) {
        condition = ARENA_NEW(liveness->arena, Condition);
        *condition =
            (Condition){fork, way, rest, rest ? rest->size + 1 : 1, (int)liveness->conditions.count + 1};
        map_put(liveness->arena, &liveness->conditions, arena_string(liveness->arena, key), condition);
    }
    return condition;
}

static const Condition *both(Liveness *liveness, const Condition *a, const Condition *b) {
    if (a == b || !a || !b)
        return a ? a : b;
    if (a == &condition_never || b == &condition_never || (a->fork == b->fork && a->way != b->way))
        return &condition_never;
    if (a->fork->number < b->fork->number)
        return both(liveness, b, a);
    return prepend(liveness, a->fork, a->way, both(liveness, a->rest, a->fork == b->fork ? b->rest : b));
}

// What holds whichever of them does.
static const Condition *either(Liveness *liveness, const Condition *a, const Condition *b) {
    if (a == &condition_never || b == &condition_never)
        return a == &condition_never ? b : a;
    if (a == b || !a)
        return a;
    const Condition *rest = either(liveness, a->rest, b);
    return condition_way(b, a->fork) == a->way ? prepend(liveness, a->fork, a->way, rest) : rest;
}

static const Condition *outside(Liveness *liveness, const Condition *condition, const Fork *frame) {
    if (!condition)
        return NULL;
    const Condition *rest = outside(liveness, condition->rest, frame);
    bool is_inside = condition->fork == frame || condition->fork->frame == frame;
    return is_inside ? rest : prepend(liveness, condition->fork, condition->way, rest);
}

const Condition *condition_with(Liveness *liveness, const Condition *condition, const Fork *fork, int way) {
    return both(liveness, condition, prepend(liveness, fork, way, NULL));
}

int condition_way(const Condition *condition, const Fork *fork) {
    while (condition && condition->fork != fork)
        condition = condition->rest;
    return condition ? condition->way : -1;
}

const Fork *condition_frame(const Condition *condition) {
    while (condition && condition->fork && condition->fork->selector)
        condition = condition->rest;
    return condition ? condition->fork : NULL;
}

bool condition_may_hold(const Condition *condition, const Condition *assumed, const Fork **out_open) {
    *out_open = NULL;
    if (condition == &condition_never)
        return false;
    for (; condition && condition != assumed; condition = condition->rest) {
        int way = condition_way(assumed, condition->fork);
        if (way < 0)
            *out_open = condition->fork;
        else if (way != condition->way)
            return false;
    }
    return true;
}

// ---- Selectors ----

typedef struct Analysis {
    Liveness *liveness;
    bool trusts_defaults;
    const Value **origins; // by value: what it is a copy of, or NULL
    Map forks;             // by selector
    Map frames;            // by name
} Analysis;

static const Value *origin_of(const Analysis *analysis, const Value *value) {
    return analysis->origins[value->index] ? analysis->origins[value->index] : value;
}

static int64_t known_input(const Liveness *liveness, const Node *node, int slot) {
    return node_input(node, slot) ? liveness->known[node->inputs[slot]->index] : UNKNOWN;
}

static int64_t known_constant(const Tensor *tensor) {
    bool can_select = tensor && tensor->data && tensor->shape.rank == 0 &&
                      dtype_in(tensor->dtype, DTYPE(BOOL) | DTYPES_INDEX);
    return can_select ? MAX(tensor_int(tensor, 0), UNKNOWN) : UNKNOWN;
}

// Just enough folding for the flags that tell training from inference.
static int64_t known_result(const Liveness *liveness, const Node *node) {
    int64_t first = known_input(liveness, node, 0);
    int64_t second = known_input(liveness, node, 1);
    FlowRole role = tensorflow_flow_role(node);
    if (node_is(node, "Const"))
        return known_constant(node_tensor(node, "value"));
    if (node_is(node, "Identity") || node_is(node, "PlaceholderWithDefault") || node_is(node, "Squeeze") ||
        role == FLOW_SWITCH || role == FLOW_ENTER)
        return first;
    if (first == UNKNOWN)
        return UNKNOWN;
    if (node_is(node, "LogicalNot"))
        return !first;
    if (node_is(node, "Cast") && node_int(node, "DstT") == RABBET_BOOL)
        return first != 0;
    if (second != UNKNOWN && (node_is(node, "LogicalAnd") || node_is(node, "LogicalOr")))
        return node_is(node, "LogicalOr") ? first || second : first && second;
    return UNKNOWN;
}

static Fork *add_fork(Liveness *liveness, const Value *selector, const Condition *where) {
    Fork *fork = ARENA_NEW(liveness->arena, Fork);
    *fork = (Fork){liveness->fork_count++, selector, .frame = condition_frame(where)};
    return fork;
}

static Fork *fork_of(Analysis *analysis, const Value *selector, int indexed_ways) {
    Liveness *liveness = analysis->liveness;
    Fork *fork = map_get_address(&analysis->forks, selector);
    if (!fork) {
        fork = add_fork(liveness, selector, liveness->of_value[selector->index]);
        fork->indexed_ways = indexed_ways;
        map_put_address(liveness->arena, &analysis->forks, selector, fork);
    }
    return fork;
}

// ---- Nodes ----

static const Condition *condition_to_run(Liveness *liveness, const Node *node) {
    bool is_merge = tensorflow_flow_role(node) == FLOW_MERGE;
    const Condition *condition = is_merge ? &condition_never : NULL;
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (input && !(input->producer && input->producer->runs_back))
            condition = (is_merge ? either : both)(liveness, condition, liveness->of_value[input->index]);
        if (condition && condition->size > MAX_CONDITION_SIZE)
            return condition;
    }
    for (int i = 0; i < node->control_inputs.count && !is_merge; i++) {
        condition = both(liveness, condition, liveness->of_node[node->control_inputs.items[i]->index]);
        if (condition && condition->size > MAX_CONDITION_SIZE)
            return condition;
    }
    return condition;
}

static Error *follow_switch(Analysis *analysis, const Node *node, const Condition *condition) {
    Liveness *liveness = analysis->liveness;
    REQUIRE(node_input(node, 1), "it has no predicate");
    int64_t ways = node_is(node, "_SwitchN") ? node_int(node, "num_outs") : 0;
    REQUIRE(node->output_count <= (ways ? ways : 2) && ways <= UINT16_MAX, "it cannot have %d outputs",
            node->output_count);
    const Value *selector = origin_of(analysis, node->inputs[1]);
    int64_t known = liveness->known[selector->index];
    const Fork *fork = fork_of(analysis, selector, (int)ways);
    REQUIRE(fork->indexed_ways == ways, "another Switch has the same predicate, but other outputs");
    for (int way = 0; way < node->output_count; way++) {
        if (!node->outputs[way])
            continue;
        const Condition **own = &liveness->of_value[node->outputs[way]->index];
        if (known == UNKNOWN)
            *own = condition_with(liveness, condition, fork, way);
        else if (way != MIN(known, ways ? ways - 1 : 1))
            *own = &condition_never;
    }
    return NULL;
}

static Fork *frame_entered(Analysis *analysis, const Node *enter, const Condition *condition) {
    Arena *arena = analysis->liveness->arena;
    const Fork *outer = condition_frame(condition);
    const char *key =
        arena_format(arena, "%d %s", outer ? outer->number : -1, node_string(enter, "frame_name"));
    Fork *frame = map_get(&analysis->frames, key);
    if (!frame) {
        frame = add_fork(analysis->liveness, NULL, condition);
        map_put(arena, &analysis->frames, key, frame);
    }
    return frame;
}

// Takes the condition into a frame or out of it, and tells a frame of its nodes.
static Error *follow_frames(Analysis *analysis, Node *node, const Condition **condition) {
    FlowRole role = tensorflow_flow_role(node);
    if (role == FLOW_ENTER)
        *condition =
            condition_with(analysis->liveness, *condition, frame_entered(analysis, node, *condition), 0);
    if (role != FLOW_EXIT && role != FLOW_LOOP_CONDITION && tensorflow_back_slot(node) < 0)
        return NULL;
    Fork *frame = (Fork *)condition_frame(*condition);
    REQUIRE(frame, "it is part of a loop, but no Enter leads to it");
    if (role == FLOW_EXIT) {
        *condition = outside(analysis->liveness, *condition, frame);
    } else if (role == FLOW_MERGE) {
        VECTOR_PUSH(analysis->liveness->arena, &frame->merges, node);
    } else if (node->output_count > 0 && node->outputs[0]) {
        REQUIRE(!frame->trip, "its loop has another LoopCond");
        analysis->liveness->of_value[node->outputs[0]->index] = *condition;
        frame->trip = fork_of(analysis, node->outputs[0], 0);
    }
    return NULL;
}

static Error *follow_node(Analysis *analysis, Node *node) {
    Liveness *liveness = analysis->liveness;
    FlowRole role = tensorflow_flow_role(node);
    REQUIRE(role == FLOW_NONE || node_input(node, 0), "it has no input");
    const Condition *condition = condition_to_run(liveness, node);
    if (condition && condition->size > MAX_CONDITION_SIZE)
        return error_unsupported("it hangs on more than %d conditions", MAX_CONDITION_SIZE);
    if (condition != &condition_never)
        TRY(follow_frames(analysis, node, &condition));
    liveness->of_node[node->index] = condition;
    bool passes_on = role == FLOW_SWITCH || (node_is(node, "Identity") && node_input(node, 0));
    int64_t known = analysis->trusts_defaults ? known_result(liveness, node) : UNKNOWN;
    for (int port = 0; port < node->output_count; port++) {
        const Value *output = node->outputs[port];
        if (!output)
            continue;
        liveness->of_value[output->index] = condition;
        liveness->known[output->index] = known;
        analysis->origins[output->index] = passes_on ? origin_of(analysis, node->inputs[0]) : NULL;
    }
    return role == FLOW_SWITCH && condition != &condition_never ? follow_switch(analysis, node, condition)
                                                                : NULL;
}

Error *liveness_find(Arena *arena, const Graph *graph, bool trusts_defaults, Liveness *out_liveness) {
    *out_liveness = (Liveness){
        .arena = arena,
        .of_node = ARENA_ARRAY(arena, const Condition *, graph->node_count),
        .of_value = ARENA_ARRAY(arena, const Condition *, graph->value_count),
        .known = ARENA_ARRAY(arena, int64_t, graph->value_count),
    };
    for (int i = 0; i < graph->value_count; i++)
        out_liveness->known[i] = UNKNOWN;
    Analysis analysis = {out_liveness, trusts_defaults,
                         ARENA_ARRAY(arena, const Value *, graph->value_count)};
    FOR_EACH_NODE (node, graph)
        TRY(node_error(node, follow_node(&analysis, node)));
    return NULL;
}
