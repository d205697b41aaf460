#include "driver/simplify.h"

#include "driver/convert.h"

typedef struct Simplifier {
    Arena *arena;
    rabbet_model *model;
    const Options *options;
    rabbet_model *handle;
} Simplifier;

// Adds `change` to the count of each op that is left out. Returns whether any fell below zero.
static bool tally_left_out(const Simplifier *simplifier, Arena *arena, const Graph *graph, int change,
                           Map *counts) {
    bool is_overdrawn = false;
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++)
            is_overdrawn |= tally_left_out(simplifier, arena, node->regions.items[i], change, counts);
        if (!selection_judge(&simplifier->options->selection, simplifier->model->model.format->nature_of,
                             node)
                 .reason)
            continue;
        if (!map_get(counts, node->op_name))
            map_put(arena, counts, node->op_name, ARENA_NEW(arena, int));
        is_overdrawn |= (*(int *)map_get(counts, node->op_name) += change) < 0;
    }
    return is_overdrawn;
}

// Whether the passes give a model with no more of any op that is left out than there was.
static bool are_harmless(const Simplifier *simplifier, PassSet passes) {
    Options options = *simplifier->options;
    options.simplifies = false;
    options.passes = passes;
    options.warnings = (Warnings){0};
    Arena *scratch = arena_child(simplifier->arena);
    Model rewritten;
    Error *error = model_rewrite(scratch, simplifier->model, &options, &rewritten);
    Map counts = {0};
    tally_left_out(simplifier, scratch, simplifier->model->model.graph, 1, &counts);
    bool is_harmless = !error && !tally_left_out(simplifier, scratch, rewritten.graph, -1, &counts);
    error_free(error);
    arena_destroy(scratch);
    return is_harmless;
}

// What a pass brings in depends on the model and on the opset, so each is simply tried.
static PassSet choose_passes(const Simplifier *simplifier) {
    const Model *model = &simplifier->model->model;
    PassSet wanted = ~model->format->unwanted_passes(model->format->natural_opset(model));
    if (are_harmless(simplifier, wanted))
        return wanted;
    PassSet chosen = 0;
    for (int i = 0; passes_name(i); i++) {
        PassSet pass = passes_named(passes_name(i)) & wanted;
        if (pass && are_harmless(simplifier, chosen | pass))
            chosen |= pass;
    }
    return chosen;
}

static Error *simplify(void *context) {
    Simplifier *simplifier = context;
    if (simplifier->model->model.origin) {
        simplifier->handle = model_derive(simplifier->arena, simplifier->model);
        return NULL;
    }
    if (!simplifier->model->model.format->raise)
        return error_unsupported("joined parts cannot be simplified; convert them to one model first");
    Options options = *simplifier->options;
    if (options.selection.count > 0) {
        options.simplifies = false;
        options.passes = choose_passes(simplifier);
    }
    simplifier->handle = model_derive(simplifier->arena, simplifier->model);
    if (!options.simplifies && !options.passes) {
        warning_report(&options.warnings, error_unsupported("the model is left as it is, since every way to "
                                                            "simplify it brings in an op that is left out"));
        return NULL;
    }
    Model rewritten;
    TRY(model_rewrite(simplifier->arena, simplifier->model, &options, &rewritten));
    rewritten.arena = simplifier->arena;
    simplifier->handle->model = rewritten;
    return NULL;
}

Error *model_simplify(rabbet_model *model, const Options *options, rabbet_model **out_model) {
    Simplifier simplifier = {arena_create(), model, options};
    TRY(model_error(model, arena_initialize(simplifier.arena, simplify, &simplifier)));
    *out_model = simplifier.handle;
    return NULL;
}
