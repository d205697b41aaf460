#include "formats/tensorflow/restate/restate.h"

#include "formats/tensorflow/lower/control_flow.h"
#include "formats/tensorflow/lower/lower.h"
#include "formats/tensorflow/lower/variables.h"
#include "formats/tensorflow/restate/arrays.h"
#include "formats/tensorflow/restate/copying.h"
#include "graph/cut.h"

enum {
    // A function is copied once for each set of results that is wanted of it, and real models need a few.
    MAX_COPIES_OF_A_NODE = 256,
    // Calls are inlined, and a small file can nest them so that there are billions.
    MAX_INLINED_NODES = 1 << 22,
    MAX_LOOP_ROUNDS = 8,
};

// What its callers need to know of a copied graph.
typedef struct Summary {
    bool *reads;   // by input
    bool must_run; // it assigns a variable, or may
    bool touches_variables;
    int64_t size; // with its regions inlined
    int height;
} Summary;

// ---- Nodes ----

Node *restate_add(Restater *restater, Graph *graph, const Node *source, const char *op_name, ValueList inputs,
                  int output_count) {
    Node *node = graph_add_node(graph, NULL, op_name, inputs, output_count);
    restater->budget--;
    if (source) {
        node->name = source->name;
        node_add_source(node, source);
    }
    for (int port = 0; port < output_count; port++)
        node_set_output(node, port, graph_add_value(graph, ""));
    return node;
}

static Value *add_integer(Graph *graph, Node *before, int32_t integer) {
    Tensor *tensor = ARENA_NEW(graph->arena, Tensor);
    *tensor = (Tensor){RABBET_INT32, .data = arena_copy(graph->arena, &integer, sizeof integer)};
    Node *node = graph_add_node(graph, before, "Const", (ValueList){0}, 1);
    node_set_attribute(node, tensor_attribute("value", tensor));
    node_set_output(node, 0, graph_add_value(graph, ""));
    return node->outputs[0];
}

Value *restate_integer(Restater *restater, Graph *graph, const Node *source, int32_t integer) {
    restater->budget--;
    Value *value = add_integer(graph, NULL, integer);
    if (source)
        node_add_source(value->producer, source);
    return value;
}

// ---- Summaries ----

static bool is_read(const Value *input, const bool *is_needed, const char *wishes) {
    for (const Use *use = input->uses; use; use = use->next) {
        if (use->node ? is_needed[use->node->index] : !wishes || wishes[use->slot] != WISH_HAND_ON)
            return true;
    }
    return false;
}

static const Summary *summary_of(Restater *restater, const Graph *graph, const char *wishes) {
    Summary *summary = map_get_address(&restater->summaries, graph);
    if (summary)
        return summary;
    summary = ARENA_NEW(restater->scratch, Summary);
    map_put_address(restater->scratch, &restater->summaries, graph, summary);
    const bool *is_needed = graph_find_needed(graph, restater->scratch);
    summary->reads = ARENA_ARRAY(restater->scratch, bool, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++)
        summary->reads[i] = is_read(graph->inputs.items[i], is_needed, wishes);
    for (int i = 0; i < graph->effects.count; i++)
        summary->must_run |= !graph->effects.items[i].observer;
    FOR_EACH_NODE (node, graph) {
        if (!is_needed[node->index])
            continue;
        summary->size++;
        summary->touches_variables |= tensorflow_access(node) != ACCESS_NONE;
        for (int i = 0; i < node->regions.count; i++) {
            const Summary *inner = map_get_address(&restater->summaries, node->regions.items[i]);
            summary->touches_variables |= inner->touches_variables;
            summary->size += inner->size;
            summary->height = MAX(summary->height, inner->height + 1);
        }
    }
    return summary;
}

static Error *check_summary(const Summary *summary) {
    if (summary->height > MAX_REGION_DEPTH)
        return error_unsupported("calls, conditions and loops are nested more than %d deep",
                                 MAX_REGION_DEPTH);
    if (summary->size > MAX_INLINED_NODES)
        return error_unsupported("its calls add up to more than %d nodes", MAX_INLINED_NODES);
    return NULL;
}

// The arguments are the node's last inputs. If their number is wrong, lowering will say so.
static bool is_argument_read(Restater *restater, const Node *node, int slot) {
    for (int i = 0; i < node->regions.count; i++) {
        const Graph *region = node->regions.items[i];
        int index = slot - (node->input_count - region->inputs.count);
        if (index < 0 || summary_of(restater, region, NULL)->reads[index])
            return true;
    }
    return node->regions.count == 0;
}

Error *restate_settle(Restater *restater, Node *node, const char *wishes) {
    bool must_run = false;
    bool touches_variables = false;
    for (int i = 0; i < node->regions.count; i++) {
        const Graph *region = node->regions.items[i];
        const Summary *summary =
            summary_of(restater, region, region == tensorflow_function(node, "body") ? wishes : NULL);
        TRY(check_summary(summary));
        must_run |= summary->must_run;
        touches_variables |= summary->touches_variables;
    }
    // Control flow that only reads variables is an effect too, so that it is handed them.
    if (must_run || touches_variables)
        VECTOR_PUSH(node->graph->arena, &node->graph->effects, (Effect){node, must_run ? NULL : node});
    Value *dummy = NULL;
    for (int slot = 0; slot < node->input_count; slot++) {
        if ((wishes && wishes[slot] == WISH_KEEP) || is_argument_read(restater, node, slot))
            continue;
        dummy = dummy ? dummy : add_integer(node->graph, node, 0);
        node_set_input(node, slot, dummy);
    }
    return NULL;
}

// ---- Graphs ----

static char *same_wishes(Arena *arena, int count, char wish) {
    return memset(ARENA_ARRAY(arena, char, count + 1), wish, count);
}

static Error *copy_graph(Restater *restater, const Graph *graph, const char *wishes, Graph *copy) {
    if (!map_get_address(&restater->is_met, graph))
        restater->budget += (int64_t)MAX_COPIES_OF_A_NODE * (graph->node_count + graph->outputs.count);
    map_put_address(restater->scratch, &restater->is_met, graph, restater);
    copy->name = graph->name;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        graph_add_input(copy, input->name, &input->tensor)->alias = input->alias;
    }
    Arena *arena = arena_child(restater->scratch);
    Survey survey;
    TRY(survey_graph(arena, graph, wishes, &survey));
    TRY(restate_nodes(restater, &survey, copy));
    arena_destroy(arena);
    return check_summary(summary_of(restater, copy, wishes));
}

static Error *copy_function(Restater *restater, const Graph *function, const char *wishes, Graph **out_copy) {
    const char *key = arena_format(restater->scratch, "%p %s", (const void *)function, wishes);
    *out_copy = map_get(&restater->copies, key);
    if (*out_copy)
        return NULL;
    *out_copy = graph_create_region(restater->root);
    map_put(restater->scratch, &restater->copies, key, *out_copy);
    return copy_graph(restater, function, wishes, *out_copy);
}

// ---- Nodes that call functions ----

static char *wishes_of(Restater *restater, const Survey *survey, const Node *node, const Graph *function,
                       char otherwise) {
    char *wishes = same_wishes(restater->scratch, function->outputs.count, otherwise);
    for (int port = 0; port < MIN(node->output_count, function->outputs.count); port++) {
        if (node->outputs[port] && survey->is_read[node->outputs[port]->index])
            wishes[port] = WISH_KEEP;
    }
    return wishes;
}

static Error *copy_callees(Restater *restater, const Survey *survey, const Node *node, Node *copy) {
    const Graph *taken = NULL;
    int64_t known = node_input(node, 0) ? survey->liveness.known[node->inputs[0]->index] : -1;
    if (known >= 0)
        taken = tensorflow_function(node, known ? "then_branch" : "else_branch");
    for (int i = 0; i < node->regions.count; i++) {
        const Graph *function = taken ? taken : node->regions.items[i];
        Graph *region = NULL;
        TRY(copy_function(restater, function, wishes_of(restater, survey, node, function, WISH_DROP),
                          &region));
        VECTOR_PUSH(copy->graph->arena, &copy->regions, region);
    }
    return restate_settle(restater, copy, NULL);
}

// A value must be carried if it is read after the loop, or on the way to another that must.
static Error *copy_loop(Restater *restater, const Survey *survey, const Node *node, Node *copy) {
    const Graph *condition = tensorflow_function(node, "cond");
    const Graph *body = tensorflow_function(node, "body");
    int count = node->input_count;
    REQUIRE(condition && body->inputs.count == count && body->outputs.count == count &&
                condition->inputs.count == count,
            "it carries %d values, which its condition must take, and its body take and give", count);
    Graph *regions[2];
    TRY(copy_function(restater, condition,
                      same_wishes(restater->scratch, condition->outputs.count, WISH_KEEP), &regions[0]));
    char *wishes = wishes_of(restater, survey, node, body, WISH_HAND_ON);
    bool has_grown = true;
    for (int round = 1; has_grown; round++) {
        TRY(copy_function(restater, body, wishes, &regions[1]));
        has_grown = false;
        for (int i = 0; i < count; i++) {
            bool is_needed = round == MAX_LOOP_ROUNDS || summary_of(restater, regions[0], NULL)->reads[i] ||
                             summary_of(restater, regions[1], NULL)->reads[i];
            has_grown |= is_needed && wishes[i] != WISH_KEEP;
            wishes[i] = is_needed ? WISH_KEEP : wishes[i];
        }
    }
    tensorflow_set_functions(copy, regions, 2);
    return restate_settle(restater, copy, wishes);
}

Error *restate_node(Restater *restater, const Survey *survey, const Node *node, Graph *graph,
                    ValueList inputs, Node **out_copy) {
    inputs.count = node_is(node, "Print") ? MIN(inputs.count, 1) : inputs.count;
    const char *op_name = tensorflow_calls_by_name(node) ? "PartitionedCall" : node->op_name;
    if (is_early_array_op(node) && tensorflow_supports(restater->model, node))
        op_name = arena_format(graph->arena, "%.*s3", (int)strlen(op_name) - 1, op_name);
    int output_count = node_is(node, "TensorArrayV2") ? MAX(node->output_count, 2) : node->output_count;
    Node *copy = *out_copy = restate_add(restater, graph, node, op_name, inputs, output_count);
    copy->record = node->record;
    for (int i = 0; i < node->attributes.count; i++)
        VECTOR_PUSH(graph->arena, &copy->attributes, node->attributes.items[i]);
    for (int port = 0; port < node->output_count; port++) {
        if (node->outputs[port]) {
            copy->outputs[port]->name = node->outputs[port]->name;
            copy->outputs[port]->tensor = node->outputs[port]->tensor;
        }
    }
    // An unknown op that something waits for may do anything, so it must be refused and not skipped.
    if (tensorflow_access(node) == ACCESS_ASSIGNS ||
        (survey->is_awaited[node->index] && !tensorflow_supports(restater->model, node)))
        VECTOR_PUSH(graph->arena, &graph->effects, (Effect){copy});
    if (node->regions.count == 0 || !tensorflow_supports(restater->model, node))
        return NULL;
    bool is_loop =
        (node_is(node, "While") || node_is(node, "StatelessWhile")) && tensorflow_function(node, "body");
    return (is_loop ? copy_loop : copy_callees)(restater, survey, node, copy);
}

Error *tensorflow_restate(const Model *model, Arena *arena, Graph **out_graph) {
    Restater restater = {model, arena_child(arena), graph_create(arena)};
    *out_graph = restater.root;
    graph_copy_symbols(restater.root, model->graph);
    const char *wishes = same_wishes(restater.scratch, model->graph->outputs.count, WISH_KEEP);
    Error *error = copy_graph(&restater, model->graph, wishes, restater.root);
    arena_destroy(restater.scratch);
    return error;
}
