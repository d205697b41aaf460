// Copies a graph's nodes on demand, each into the outermost scope in which it is certain to run. A Merge that
// a scope cannot decide opens one for each way, and is copied again in those. An Exit opens three: for the
// loop's condition, for its body, and for what follows the last trip.
//
// The work is a stack of tasks. One that lacks operands asks for them, and is run again when they are there.
#include "formats/tensorflow/lower/control_flow.h"
#include "formats/tensorflow/lower/variables.h"
#include "formats/tensorflow/restate/copying.h"
#include "graph/constant.h"

enum { SCOPE_CONDITION, SCOPE_BODY };

// An If, a Case or a While, as it is built.
typedef struct Construct {
    const Fork *fork;
    NodeVector merges;
    struct Scope *scopes; // one for each region
    int scope_count;
    ValueVector arguments; // of the outer graph
    Map argument_indices;
    struct Scope *after; // of a loop that is complete
} Construct;

typedef struct Scope {
    struct Scope *outer;
    Construct *construct; // NULL if it is no region
    Graph *graph;
    const Condition *assumed;
    Map tasks; // by node, or by frame
} Scope;

typedef enum Progress { WAITING, BEGUN, DONE } Progress;

typedef struct Task {
    Scope *scope;
    const Node *node;
    const Fork *frame; // if the task is the loop that the node leaves
    Progress progress;
    Construct *construct;
    Value **outputs; // at least two
} Task;

typedef struct Nester {
    Restater *restater;
    Survey *survey;
    Arena *arena;
    bool joins_merges;
    bool has_cycle;
    Value **inputs; // the copies of the graph's, by value
    VECTOR(Task *) stack;
    Error *error; // the first
} Nester;

static void fail(Nester *nester, const Node *node, Error *error) {
    if (nester->error)
        error_free(error);
    else
        nester->error = node ? node_error(node, error) : error;
}

// ---- Asking ----

static bool is_certain(const Condition *condition, const Scope *scope) {
    const Fork *open = NULL;
    return condition_may_hold(condition, scope->assumed, &open) && !open;
}

static Scope *home_of(const Nester *nester, Scope *scope, const Node *node) {
    const Condition *condition = nester->survey->liveness.of_node[node->index];
    while (scope->outer && is_certain(condition, scope->outer))
        scope = scope->outer;
    return scope;
}

static Task *task_for(Nester *nester, Scope *scope, const Node *node, const Fork *frame) {
    const void *key = frame ? (const void *)frame : node;
    Task *task = map_get_address(&scope->tasks, key);
    if (!task) {
        task = ARENA_NEW(nester->arena, Task);
        *task = (Task){scope, node, frame};
        task->outputs = ARENA_ARRAY(nester->arena, Value *, MAX(node->output_count, 2));
        map_put_address(nester->arena, &scope->tasks, key, task);
        nester->restater->budget--;
    }
    return task;
}

static void ask(Nester *nester, Task *task) {
    if (task->progress == WAITING)
        VECTOR_PUSH(nester->arena, &nester->stack, task);
    if (task->progress == BEGUN) {
        nester->has_cycle = true;
        fail(nester, task->node, error_unsupported("the control flow around it does not nest"));
    }
}

static void ask_node(Nester *nester, Scope *scope, const Node *node) {
    if (is_certain(nester->survey->liveness.of_node[node->index], scope))
        ask(nester, task_for(nester, home_of(nester, scope, node), node, NULL));
}

static void ask_value(Nester *nester, Scope *scope, const Value *value) {
    if (!value || !value->producer)
        return;
    const Condition *condition = nester->survey->liveness.of_value[value->index];
    if (condition == &condition_never)
        fail(nester, value->producer, error_invalid("its value is needed, but its branch is never taken"));
    else if (!is_certain(condition, scope))
        fail(nester, value->producer, error_unsupported("its value is needed outside its branch or loop"));
    else
        ask_node(nester, scope, value->producer);
}

// ---- Taking ----

static int add_argument(Nester *nester, Construct *construct, Value *outer) {
    VECTOR_PUSH(nester->arena, &construct->arguments, outer);
    for (int i = 0; i < construct->scope_count; i++)
        graph_add_input(construct->scopes[i].graph, "", &(Tensor){.shape = SHAPE_UNKNOWN});
    return construct->arguments.count - 1;
}

static Value *brought_in(Nester *nester, const Scope *scope, Value *value) {
    if (value->graph == scope->graph)
        return value;
    Value *outer = brought_in(nester, scope->outer, value);
    Construct *construct = scope->construct;
    if (!construct)
        return outer;
    int *index = map_get_address(&construct->argument_indices, outer);
    if (!index) {
        index = ARENA_NEW(nester->arena, int);
        *index = add_argument(nester, construct, outer);
        map_put_address(nester->arena, &construct->argument_indices, outer, index);
    }
    return scope->graph->inputs.items[*index];
}

// The copy of a value that has been asked for. A reference stays one.
static Value *take(Nester *nester, Scope *scope, const Value *value) {
    const Node *producer = value->producer;
    Value *copy =
        producer ? task_for(nester, home_of(nester, scope, producer), producer, NULL)->outputs[value->port]
                 : nester->inputs[value->index];
    if (copy)
        return brought_in(nester, scope, copy);
    fail(nester, producer, error_unsupported("'%s' has no value here", value->name));
    return graph_add_value(scope->graph, "");
}

static Value *take_contents(Nester *nester, Scope *scope, const Value *value) {
    Value *copy = take(nester, scope, value);
    if (!nester->survey->is_reference[value->index])
        return copy;
    return restate_add(nester->restater, scope->graph, value->producer, "ReadVariableOp", VALUES(copy), 1)
        ->outputs[0];
}

static bool gives_reference(const Nester *nester, const Node *node) {
    for (int port = 0; port < node->output_count; port++) {
        if (node->outputs[port])
            return nester->survey->is_reference[node->outputs[port]->index];
    }
    return false;
}

// For a node that passes the value on, as a reference if it can.
static Value *take_for(Nester *nester, Scope *scope, const Value *value, const Node *reader) {
    return (gives_reference(nester, reader) ? take : take_contents)(nester, scope, value);
}

// ---- Plain nodes ----

static bool passes_on(const Nester *nester, const Node *node) {
    return tensorflow_flow_role(node) != FLOW_NONE ||
           (gives_reference(nester, node) && !tensorflow_gives_reference(node));
}

// A loop's Switches do not ask for its condition, which would then be evaluated twice on each trip.
static void ask_operands(Nester *nester, Scope *scope, const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (input && !(slot == 1 && passes_on(nester, node) && node_is(input->producer, "LoopCond")))
            ask_value(nester, scope, input);
    }
}

static void finish_plain(Nester *nester, Task *task) {
    const Node *node = task->node;
    if (passes_on(nester, node)) {
        Value *input = take_for(nester, task->scope, node->inputs[0], node);
        for (int port = 0; port < node->output_count; port++)
            task->outputs[port] = input;
        return;
    }
    Value **inputs = ARENA_ARRAY(nester->arena, Value *, node->input_count);
    for (int slot = 0; slot < node->input_count; slot++) {
        bool is_handle = slot == 0 && tensorflow_access(node) != ACCESS_NONE;
        if (node->inputs[slot])
            inputs[slot] = (is_handle ? take : take_contents)(nester, task->scope, node->inputs[slot]);
    }
    Node *copy = NULL;
    Error *error = restate_node(nester->restater, nester->survey, node, task->scope->graph,
                                (ValueList){inputs, node->input_count}, &copy);
    // An assignment gives its reference back, so a loop that carries one is seen to keep the same variable.
    if (tensorflow_access(node) == ACCESS_ASSIGNS && node->output_count == 1 && node_input(node, 0))
        task->outputs[0] = inputs[0];
    else
        task->outputs = copy->outputs;
    if (error)
        fail(nester, node, error);
}

// The Const stands for the flow that the array's copy gives.
static void finish_first_flow(Nester *nester, Task *task, const Node *array) {
    const Task *maker = task_for(nester, home_of(nester, task->scope, array), array, NULL);
    task->outputs[0] = brought_in(nester, task->scope, maker->outputs[1]);
}

// ---- Constructs ----

static Construct *open_construct(Nester *nester, Task *task, const Fork *fork, int scope_count) {
    Construct *construct = task->construct = ARENA_NEW(nester->arena, Construct);
    *construct = (Construct){fork, .scopes = ARENA_ARRAY(nester->arena, Scope, scope_count), scope_count};
    for (int i = 0; i < scope_count; i++) {
        int way = fork->selector ? i : 0;
        construct->scopes[i] =
            (Scope){task->scope, construct, graph_create_region(task->scope->graph),
                    condition_with(&nester->survey->liveness, task->scope->assumed, fork, way)};
    }
    nester->restater->budget -= scope_count;
    return construct;
}

static Node *close_construct(Nester *nester, const Task *task, const char *op_name, ValueList inputs,
                             const char *wishes) {
    const Construct *construct = task->construct;
    Graph **regions = ARENA_ARRAY(nester->arena, Graph *, construct->scope_count);
    for (int i = 0; i < construct->scope_count; i++)
        regions[i] = construct->scopes[i].graph;
    Node *node = restate_add(nester->restater, task->scope->graph, task->node, op_name, inputs,
                             regions[construct->scope_count - 1]->outputs.count);
    tensorflow_set_functions(node, regions, construct->scope_count);
    Error *error = restate_settle(nester->restater, node, wishes);
    if (error)
        fail(nester, task->node, error);
    return node;
}

// ---- Branches ----

static void gather_merges(Nester *nester, Task *task) {
    Construct *construct = task->construct;
    const Join *join = nester->joins_merges ? nester->survey->joins[task->node->index] : NULL;
    VECTOR_PUSH(nester->arena, &construct->merges, (Node *)task->node);
    for (int i = 0; join && join->fork == construct->fork && i < join->merges.count; i++) {
        Node *merge = join->merges.items[i];
        if (!is_certain(nester->survey->liveness.of_node[merge->index], task->scope) ||
            home_of(nester, task->scope, merge) != task->scope)
            continue;
        Task *fellow = task_for(nester, task->scope, merge, NULL);
        if (fellow->progress == WAITING) {
            fellow->progress = BEGUN;
            VECTOR_PUSH(nester->arena, &construct->merges, merge);
        }
    }
}

static void begin_merge(Nester *nester, Task *task) {
    const Fork *fork = NULL;
    int slot = 0;
    const Value *merged = survey_merged(nester->survey, task->node, task->scope->assumed, &slot, &fork);
    if (merged) {
        ask_value(nester, task->scope, merged);
        return;
    }
    if (!fork || !fork->selector) {
        fail(nester, task->node,
             error_unsupported("there is a case in which none of its inputs has a value"));
        return;
    }
    Construct *construct = open_construct(nester, task, fork, fork->indexed_ways ? fork->indexed_ways : 2);
    gather_merges(nester, task);
    ask_value(nester, task->scope, fork->selector);
    for (int way = 0; way < construct->scope_count; way++) {
        for (int i = 0; i < construct->merges.count && nester->restater->budget > 0; i++)
            ask(nester, task_for(nester, &construct->scopes[way], construct->merges.items[i], NULL));
    }
}

static bool is_port_read(const Nester *nester, const Node *node, int port) {
    return port < node->output_count && node->outputs[port] &&
           nester->survey->is_read[node->outputs[port]->index];
}

static void finish_branches(Nester *nester, Task *task) {
    Construct *construct = task->construct;
    VECTOR(Value **) results = {0};
    for (int i = 0; i < construct->merges.count; i++) {
        const Node *merge = construct->merges.items[i];
        Task *fellow = task_for(nester, task->scope, merge, NULL);
        fellow->progress = DONE;
        for (int port = 0; port < 2; port++) {
            if (!is_port_read(nester, merge, port))
                continue;
            VECTOR_PUSH(nester->arena, &results, &fellow->outputs[port]);
            for (Scope *scope = construct->scopes; scope < construct->scopes + construct->scope_count;
                 scope++)
                graph_add_output(scope->graph, "", task_for(nester, scope, merge, NULL)->outputs[port]);
        }
    }
    ValueVector inputs = {0};
    VECTOR_PUSH(nester->arena, &inputs, take_contents(nester, task->scope, construct->fork->selector));
    for (int i = 0; i < construct->arguments.count; i++)
        VECTOR_PUSH(nester->arena, &inputs, construct->arguments.items[i]);
    const Node *node = close_construct(nester, task, construct->fork->indexed_ways ? "Case" : "If",
                                       (ValueList){inputs.items, inputs.count}, NULL);
    for (int i = 0; i < results.count; i++)
        *results.items[i] = node->outputs[i];
}

static void finish_merge(Nester *nester, Task *task) {
    const Fork *fork = NULL;
    int slot = 0;
    const Value *merged = survey_merged(nester->survey, task->node, task->scope->assumed, &slot, &fork);
    if (!merged) {
        finish_branches(nester, task);
        return;
    }
    task->outputs[0] = take_contents(nester, task->scope, merged);
    task->outputs[1] = restate_integer(nester->restater, task->scope->graph, task->node, slot);
}

// ---- Loops ----

static const Node *loop_operand(const Node *merge, bool runs_back) {
    int slot = tensorflow_back_slot(merge);
    return merge->inputs[runs_back ? slot : !slot]->producer;
}

static void bind_carried(Nester *nester, Scope *scope, const NodeVector *merges, Value *const *values) {
    for (int i = 0; i < merges->count; i++) {
        Task *task = task_for(nester, scope, merges->items[i], NULL);
        task->outputs[0] = values[i];
        task->progress = DONE;
    }
}

static Error *gather_carried(Nester *nester, Construct *loop) {
    REQUIRE(loop->fork->trip, "its loop has no LoopCond");
    for (int i = 0; i < loop->fork->merges.count; i++) {
        Node *merge = loop->fork->merges.items[i];
        if (!nester->survey->is_needed[merge->index])
            continue;
        REQUIRE(merge->input_count == 2 && tensorflow_flow_role(loop_operand(merge, false)) == FLOW_ENTER,
                "its loop's Merge '%s' must have one Enter and one NextIteration", merge->name);
        VECTOR_PUSH(nester->arena, &loop->merges, merge);
        add_argument(nester, loop, NULL);
    }
    return NULL;
}

static void begin_loop(Nester *nester, Task *task) {
    Construct *loop = open_construct(nester, task, task->frame, 2);
    Error *error = gather_carried(nester, loop);
    if (error) {
        fail(nester, task->node, error);
        return;
    }
    Scope *body = &loop->scopes[SCOPE_BODY];
    body->assumed = condition_with(&nester->survey->liveness, body->assumed, task->frame->trip, 1);
    for (int i = 0; i < 2; i++)
        bind_carried(nester, &loop->scopes[i], &loop->merges, loop->scopes[i].graph->inputs.items);
    for (int i = 0; i < loop->merges.count; i++) {
        const Node *enter = loop_operand(loop->merges.items[i], false);
        ask_value(nester, task->scope, enter->inputs[0]);
        for (int edge = 0; edge < enter->control_inputs.count; edge++)
            ask_node(nester, task->scope, enter->control_inputs.items[edge]);
    }
    ask_value(nester, &loop->scopes[SCOPE_CONDITION], task->frame->trip->selector);
    for (int i = 0; i < loop->merges.count; i++)
        ask_value(nester, body, loop->merges.items[i]->inputs[tensorflow_back_slot(loop->merges.items[i])]);
}

static void finish_loop(Nester *nester, Task *task) {
    Construct *loop = task->construct;
    Scope *condition = &loop->scopes[SCOPE_CONDITION];
    Scope *body = &loop->scopes[SCOPE_BODY];
    graph_add_output(condition->graph, "", take(nester, condition, task->frame->trip->selector));
    for (int i = 0; i < loop->merges.count; i++) {
        const Node *merge = loop->merges.items[i];
        graph_add_output(body->graph, "",
                         take_for(nester, body, merge->inputs[tensorflow_back_slot(merge)], merge));
        loop->arguments.items[i] =
            take_for(nester, task->scope, loop_operand(merge, false)->inputs[0], merge);
    }
    char *wishes = ARENA_ARRAY(nester->arena, char, loop->arguments.count + 1);
    for (int i = 0; i < loop->arguments.count; i++) {
        wishes[i] = i < loop->merges.count ? WISH_KEEP : WISH_HAND_ON;
        if (wishes[i] == WISH_HAND_ON)
            graph_add_output(body->graph, "", body->graph->inputs.items[i]);
    }
    const Node *node = close_construct(nester, task, "While",
                                       (ValueList){loop->arguments.items, loop->arguments.count}, wishes);
    loop->after = ARENA_NEW(nester->arena, Scope);
    *loop->after =
        (Scope){task->scope, NULL, task->scope->graph,
                condition_with(&nester->survey->liveness, condition->assumed, task->frame->trip, 0)};
    bind_carried(nester, loop->after, &loop->merges, node->outputs);
}

// It takes three turns: for the loop, for its input, and to finish.
static void ask_for_exit(Nester *nester, Task *task) {
    const Node *node = task->node;
    const Fork *frame = condition_frame(nester->survey->liveness.of_value[node->inputs[0]->index]);
    if (!frame || condition_way(task->scope->assumed, frame) >= 0) {
        fail(nester, node, error_invalid("its input does not come from a loop that has ended"));
        return;
    }
    Task *loop = task_for(nester, task->scope, node, frame);
    ask(nester, loop);
    if (loop->progress != DONE)
        return;
    task->construct = loop->construct;
    ask_value(nester, loop->construct->after, node->inputs[0]);
}

// ---- Running the tasks ----

static void ask_for(Nester *nester, Task *task) {
    const Node *node = task->node;
    FlowRole role = tensorflow_flow_role(node);
    bool is_new = task->progress == WAITING;
    task->progress = BEGUN;
    if (role == FLOW_EXIT && !task->frame)
        ask_for_exit(nester, task);
    else if (!is_new)
        return;
    else if (task->frame)
        begin_loop(nester, task);
    else if (tensorflow_back_slot(node) >= 0)
        fail(nester, node, error_unsupported("its value is needed outside its loop"));
    else if (role == FLOW_MERGE)
        begin_merge(nester, task);
    else if (nester->survey->arrays[node->index])
        ask_value(nester, task->scope, nester->survey->arrays[node->index]->outputs[0]);
    else
        ask_operands(nester, task->scope, node);
    for (int i = 0; i < node->control_inputs.count && !task->frame; i++)
        ask_node(nester, task->scope, node->control_inputs.items[i]);
}

static void finish(Nester *nester, Task *task) {
    FlowRole role = tensorflow_flow_role(task->node);
    if (task->frame)
        finish_loop(nester, task);
    else if (role == FLOW_EXIT)
        task->outputs[0] = take_for(nester, task->construct->after, task->node->inputs[0], task->node);
    else if (role == FLOW_MERGE)
        finish_merge(nester, task);
    else if (nester->survey->arrays[task->node->index])
        finish_first_flow(nester, task, nester->survey->arrays[task->node->index]);
    else
        finish_plain(nester, task);
    task->progress = DONE;
}

// So that tasks are done in the order in which they were asked for.
static void reverse_from(Nester *nester, int first) {
    for (int last = nester->stack.count - 1; first < last; first++, last--) {
        Task *task = nester->stack.items[first];
        nester->stack.items[first] = nester->stack.items[last];
        nester->stack.items[last] = task;
    }
}

static void run_tasks(Nester *nester) {
    reverse_from(nester, 0);
    while (nester->stack.count > 0 && !nester->error) {
        int count = nester->stack.count;
        Task *task = nester->stack.items[count - 1];
        if (task->progress != DONE)
            ask_for(nester, task);
        reverse_from(nester, count);
        if (nester->restater->budget <= 0)
            fail(nester, task->node, error_unsupported("the control flow around it is too tangled"));
        if (nester->stack.count > count || nester->error)
            continue;
        nester->stack.count--;
        if (task->progress != DONE)
            finish(nester, task);
    }
}

static void copy_all(Nester *nester, Graph *copy) {
    const Survey *survey = nester->survey;
    const Graph *graph = survey->graph;
    Scope scope = {.graph = copy};
    nester->inputs = ARENA_ARRAY(nester->arena, Value *, graph->value_count);
    for (int i = 0; i < graph->inputs.count; i++)
        nester->inputs[graph->inputs.items[i]->index] = copy->inputs.items[i];
    for (int i = 0; i < graph->constants.count; i++) { // inputs that the user has fixed
        const Value *constant = graph->constants.items[i];
        nester->inputs[constant->index] = constant_borrow(copy, constant->name, &constant->tensor);
    }
    for (int port = 0; port < graph->outputs.count; port++) {
        if (survey->wishes[port] == WISH_KEEP)
            ask_value(nester, &scope, graph->outputs.items[port].value);
    }
    for (int i = 0; i < survey->roots.count; i++)
        ask_node(nester, &scope, survey->roots.items[i]);
    run_tasks(nester);
    for (int port = 0; port < graph->outputs.count && !nester->error; port++) {
        const GraphOutput *output = &graph->outputs.items[port];
        graph_add_output(copy, output->name,
                         survey->wishes[port] == WISH_KEEP ? take_contents(nester, &scope, output->value)
                         : survey->wishes[port] == WISH_HAND_ON
                             ? copy->inputs.items[port]
                             : restate_integer(nester->restater, copy, NULL, 0));
    }
}

// If an optimizer has shared work between two conditions, and one needs the other's result, their Merges
// cannot be one node. Each is then taken alone.
Error *restate_nodes(Restater *restater, Survey *survey, Graph *copy) {
    Nester nester = {restater, survey, survey->liveness.arena, .joins_merges = true};
    copy_all(&nester, copy);
    if (!nester.has_cycle)
        return nester.error;
    error_free(nester.error);
    FOR_EACH_NODE (node, copy)
        node_remove(node);
    copy->first = copy->last = NULL;
    copy->effects.count = 0;
    nester = (Nester){restater, survey, survey->liveness.arena};
    copy_all(&nester, copy);
    return nester.error;
}
