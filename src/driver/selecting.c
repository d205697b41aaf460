#include "driver/selecting.h"

#include "ops/builder.h"

// ---- Checking ----

static bool matches_any(const SelectionRule *rule, const Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        if (selection_rule_matches(rule, node))
            return true;
        for (int i = 0; i < node->regions.count; i++) {
            if (matches_any(rule, node->regions.items[i]))
                return true;
        }
    }
    return false;
}

static void gather_names(Arena *arena, const Graph *graph, rabbet_match match, StringVector *names) {
    FOR_EACH_NODE (node, graph) {
        VECTOR_PUSH(arena, names, match == RABBET_MATCH_OP ? node->op_name : node_label(node));
        for (int i = 0; i < node->regions.count; i++)
            gather_names(arena, node->regions.items[i], match, names);
    }
}

static Error *explain_no_match(const Model *model, const SelectionRule *rule, Arena *scratch) {
    StringVector names = {0};
    gather_names(scratch, model_as_written(model), rule->match, &names);
    const char *nearest = text_nearest(rule->pattern, &names);
    const char *hint =
        nearest ? arena_format(scratch, "the nearest is '%s'", nearest)
                : "names are those of the model's own format, which 'rabbet inspect --nodes' lists";
    return error_invalid("no %s matches '%s'; %s", rule->match == RABBET_MATCH_OP ? "op" : "node",
                         rule->pattern, hint);
}

// A list of what a device can do is not wrong for naming ops that one model lacks.
static bool is_absent_op(const Model *model, const SelectionRule *rule) {
    Node probe = {.domain = "", .op_name = rule->pattern, .graph = model->graph};
    // An engine file does not know the ops of the format that it was built from.
    return rule->match == RABBET_MATCH_OP && (model->origin || model->format->supports(model, &probe));
}

Error *selection_check(const Model *model, const Selection *selection, const Warnings *warnings,
                       Arena *arena) {
    Arena *scratch = arena_child(arena);
    StringVector absent = {0};
    for (int i = 0; i < selection->count; i++) {
        const SelectionRule *rule = &selection->items[i];
        if (text_equal(rule->pattern, "*") || matches_any(rule, model_as_written(model)))
            continue;
        if (!is_absent_op(model, rule))
            return explain_no_match(model, rule, scratch);
        VECTOR_PUSH(scratch, &absent, rule->pattern);
    }
    if (absent.count > 0)
        warning_report(warnings, error_invalid("the selection names %s, which the model does not use",
                                               text_join(scratch, &absent, "'", NAMES_IN_A_MESSAGE)));
    arena_destroy(scratch);
    return NULL;
}

// ---- Optimizing ----

static Error *run_fence(const OpCall *call) {
    memcpy(call->outputs[0]->data, call->inputs[0]->data, tensor_bytes(call->inputs[0]));
    return NULL;
}

// An op that no pass knows, so none looks past it. It runs only to be folded, behind a computed weight.
static const Op fence = {"Fence", 1, 1, .run = run_fence};

// Arithmetic on shapes is no engine's work, and the passes need its contents.
static void raise_fences(const Model *model, const Selection *selection, Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++)
            raise_fences(model, selection, node->regions.items[i]);
        Verdict verdict = selection_judge(selection, model->format->nature_of, node);
        for (int slot = 0; slot < node->input_count && !op_has(node->op, OP_READS_SHAPE_ONLY); slot++) {
            Value *input = node->inputs[slot];
            if (!input || !input->producer || input->tensor.partial || op_is_shape_input(node->op, slot) ||
                verdict_equal(verdict, selection_judge(selection, model->format->nature_of, input->producer)))
                continue;
            Builder builder = {graph, node};
            Value *fenced = NULL;
            build_op(&builder, &fence, NO_ATTRIBUTES, VALUES(input), 1, &fenced);
            node_set_input(node, slot, fenced);
        }
    }
}

static void remove_fences(Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++)
            remove_fences(node->regions.items[i]);
        if (node->op == &fence) {
            value_replace(node->outputs[0], node->inputs[0]);
            node_remove(node);
        }
    }
}

Error *selection_optimize(const Model *model, const Selection *selection, Graph *core,
                          const PassOptions *options) {
    if (selection->count == 0)
        return passes_optimize(core, options);
    raise_fences(model, selection, core);
    TRY(passes_optimize(core, options));
    remove_fences(core);
    graph_sweep(core);
    return NULL;
}
