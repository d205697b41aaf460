#include "graph/constant.h"
#include "graph/verify.h"
#include "ops/fold.h"
#include "passes/pass.h"

enum {
    // One rewrite makes way for another, but real models settle in two or three rounds.
    MAX_ROUNDS = 6,
    // Weights that were folded into others are freed whenever this much has been made.
    COLLECT_AFTER_BYTES = 2 << 20,
};

typedef struct Pass {
    const char *name;
    const char *summary;
    Rule rule;
    GraphRule graph_rule;
} Pass;

static const Pass passes[] = {
    {"dead-code", "Remove the nodes that no output depends on", .graph_rule = remove_dead_code},
    {"fold", "Compute what depends only on constants and known shapes", .rule = fold_constants},
    {"merge", "Compute equal subexpressions once", .graph_rule = merge_common_subexpressions},
};

typedef struct Optimizer {
    const PassOptions *options;
    Arena *scratch;
    bool has_changed;
    size_t uncollected_bytes;
} Optimizer;

// What was learned since the node was built may show it to be invalid. In a region that is left to run time,
// since the region may be a branch that is never taken.
static Error *infer_again(Optimizer *optimizer, Node *node) {
    if (node->graph == node->graph->root)
        return node_error(node, node_infer(node));
    arena_reset(optimizer->scratch);
    Tensor *before = ARENA_ARRAY(optimizer->scratch, Tensor, node->output_count);
    for (int port = 0; port < node->output_count; port++)
        before[port] = node->outputs[port]->tensor;
    Error *error = node_infer(node);
    for (int port = 0; port < node->output_count && error; port++)
        node->outputs[port]->tensor = tensor_like(&before[port], SHAPE_UNKNOWN);
    return error;
}

static void apply_rule(Optimizer *optimizer, Rule rule, Node *node) {
    Graph *graph = node->graph;
    int first_new = graph->constants.count;
    optimizer->has_changed |= rule(node);
    for (int i = first_new; i < graph->constants.count; i++)
        optimizer->uncollected_bytes += tensor_bytes(&graph->constants.items[i]->tensor);
    if (optimizer->uncollected_bytes >= COLLECT_AFTER_BYTES) {
        constants_collect(graph->root);
        optimizer->uncollected_bytes = 0;
    }
}

static Error *apply_pass(Optimizer *optimizer, const Pass *pass, Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++)
            TRY(apply_pass(optimizer, pass, node->regions.items[i]));
        if (!pass->rule)
            continue;
        Error *error = infer_again(optimizer, node);
        if (error && graph == graph->root)
            return error;
        if (!error)
            apply_rule(optimizer, pass->rule, node);
        error_free(error);
    }
    if (pass->graph_rule)
        optimizer->has_changed |= pass->graph_rule(graph, optimizer->options);
    return NULL;
}

static Error *run_pass(Optimizer *optimizer, const Pass *pass, Graph *root) {
    TRY(apply_pass(optimizer, pass, root));
    graph_sweep(root);
    constants_collect(root);
#ifndef NDEBUG
    TRY(error_context(graph_verify(root), "after the pass %s", pass->name));
#endif
    return NULL;
}

static Error *run_until_settled(Optimizer *optimizer, Graph *root) {
    optimizer->has_changed = true;
    for (int round = 0; round < MAX_ROUNDS && optimizer->has_changed; round++) {
        optimizer->has_changed = false;
        for (int i = 0; i < COUNT_OF(passes); i++)
            TRY(run_pass(optimizer, &passes[i], root));
    }
    return NULL;
}

Error *passes_optimize(Graph *graph, const PassOptions *options) {
    Optimizer optimizer = {.options = options, .scratch = arena_child(graph->arena)};
    Error *error = run_until_settled(&optimizer, graph);
    arena_destroy(optimizer.scratch);
    return error;
}
