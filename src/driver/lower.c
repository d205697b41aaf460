#include "driver/lower.h"

#include "base/text.h"
#include "graph/cut.h"
#include "graph/verify.h"

enum { OPS_IN_A_MESSAGE = 100 };

#define BLOCKED_LAYOUT_DOMAIN "com.microsoft.nchwc."
#define BLOCKED_LAYOUT_ADVICE \
    "; ONNX Runtime laid this model out for one CPU, so use the unoptimized file that it came from"

typedef struct Census {
    Arena *scratch;
    const Model *model;
    StringVector ops; // in order of appearance
    Map counts;
    VECTOR(const Graph *) callees; // each function is counted once, however often it is called
    Map is_called;
} Census;

static void count_op(Census *census, const Node *node) {
    const char *op =
        arena_format(census->scratch, "%s%s%s", node->domain, *node->domain ? "." : "", node->op_name);
    int *count = map_get(&census->counts, op);
    if (!count) {
        count = ARENA_NEW(census->scratch, int);
        map_put(census->scratch, &census->counts, op, count);
        VECTOR_PUSH(census->scratch, &census->ops, op);
    }
    ++*count;
}

static void count_unsupported(Census *census, const Graph *graph) {
    const bool *is_needed = graph_find_needed(graph, census->scratch);
    FOR_EACH_NODE (node, graph) {
        if (!is_needed[node->index])
            continue;
        const Format *format = census->model->format;
        const Graph *callee = format->callee ? format->callee(census->model, node) : NULL;
        if (callee && !map_get(&census->is_called, callee->name)) {
            map_put(census->scratch, &census->is_called, callee->name, census);
            VECTOR_PUSH(census->scratch, &census->callees, callee);
        }
        if (!callee && !format->supports(census->model, node))
            count_op(census, node);
        for (int i = 0; i < node->regions.count; i++)
            count_unsupported(census, node->regions.items[i]);
    }
}

static Error *check_support(const Model *model, Arena *scratch) {
    Census census = {scratch, model};
    count_unsupported(&census, model->graph);
    for (int i = 0; i < census.callees.count; i++)
        count_unsupported(&census, census.callees.items[i]);
    if (census.ops.count == 0)
        return NULL;
    for (int i = 0; i < census.ops.count; i++) {
        int count = *(int *)map_get(&census.counts, census.ops.items[i]);
        census.ops.items[i] =
            arena_format(scratch, "%s (%d node%s)", census.ops.items[i], count, count == 1 ? "" : "s");
    }
    const char *list = text_join(scratch, &census.ops, "", OPS_IN_A_MESSAGE);
    return error_unsupported("unsupported op%s: %s%s", census.ops.count == 1 ? "" : "s", list,
                             strstr(list, BLOCKED_LAYOUT_DOMAIN) ? BLOCKED_LAYOUT_ADVICE : "");
}

Error *model_restate(const Model *model, Arena *arena, const Model **out_model) {
    *out_model = model;
    if (!model->format->restate)
        return NULL;
    Model *restated = arena_copy(arena, model, sizeof *model);
    *out_model = restated;
    return model->format->restate(model, arena, &restated->graph);
}

Error *model_lower(const Model *model, Arena *arena, Graph **out_core) {
    TRY(model_restate(model, arena, &model));
    Arena *scratch = arena_child(arena);
    Error *error = check_support(model, scratch);
    arena_destroy(scratch);
    TRY(error);
    Graph *core = graph_create(arena);
    TRY(model->format->lower(model, core));
    graph_sweep(core);
#ifndef NDEBUG
    TRY(error_context(graph_verify(core), "after lowering"));
#endif
    *out_core = core;
    return NULL;
}
