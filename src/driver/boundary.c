#include "driver/boundary.h"

#include "driver/lower.h"
#include "graph/cut.h"

// The lowered graph has symbols of its own, with the names of the model's.
static Dim in_model_terms(const Graph *graph, const Value *lowered, int axis) {
    Dim dim = value_shape(lowered)->dims[axis];
    const char *name = graph_symbol_name(lowered->graph, dim);
    const Dim *symbol = name ? map_get(&graph->root->symbols, name) : NULL;
    return symbol ? *symbol : dim_is_known(dim) ? dim : DIM_UNKNOWN;
}

static void learn_type(Value *output, const Value *lowered) {
    // What the core has no type for, such as a sequence of maps, is lowered to something else.
    if (output->tensor.dtype != RABBET_UNDEFINED && output->tensor.dtype != lowered->tensor.dtype)
        return;
    Shape declared = *value_shape(output);
    Shape shape = value_rank(lowered) == RANK_UNKNOWN ? declared : shape_of_rank(value_rank(lowered));
    for (int axis = 0; axis < value_rank(lowered); axis++) {
        Dim inferred = in_model_terms(output->graph, lowered, axis);
        shape.dims[axis] = declared.rank == shape.rank ? dim_merge(declared.dims[axis], inferred) : inferred;
    }
    output->tensor = tensor_like(&lowered->tensor, shape);
}

// Of `count` outputs, from the one at `first`.
static Error *learn_types(const Model *model, Arena *arena, int first, int count) {
    Graph graph = *model->graph;
    graph.outputs.items += first;
    graph.outputs.count = count;
    Model part = *model;
    part.graph = &graph;
    Arena *scratch = arena_child(arena);
    Graph *core = NULL;
    Error *error = model_lower(&part, scratch, &core);
    for (int i = 0; i < count && !error; i++) {
        if (graph.outputs.items[i].value->producer)
            learn_type(graph.outputs.items[i].value, core->outputs.items[i].value);
    }
    arena_destroy(scratch);
    return error;
}

// The copy has outputs of its own, which stand for the graph's.
static Graph *view_graph(const Model *model, Arena *arena) {
    Graph *graph = graph_view(model->graph, arena);
    for (int i = 0; i < graph->outputs.count; i++) {
        Value *value = graph->outputs.items[i].value =
            arena_copy(arena, graph->outputs.items[i].value, sizeof(Value));
        if (model->has_stale_shapes && value->producer)
            value->tensor.shape = shape_of_rank(value_rank(value));
    }
    return graph;
}

Error *model_type_outputs(const Model *model, Arena *arena, const Warnings *warnings, Model *out_view) {
    *out_view = *model;
    if (model->is_as_read)
        return NULL;
    const Graph *graph = out_view->graph = view_graph(model, arena);
    Error *error = learn_types(out_view, arena, 0, graph->outputs.count);
    if (!error || error->status != RABBET_UNSUPPORTED)
        return error;
    error_free(error);
    // An op that Rabbet does not know may stand in the way of only some.
    for (int i = 0; i < graph->outputs.count; i++) {
        const GraphOutput *output = &graph->outputs.items[i];
        error = learn_types(out_view, arena, i, 1);
        if (error && output->value->tensor.dtype == RABBET_UNDEFINED)
            warning_report(warnings,
                           error_context(error, "the type of output '%s' is not known", output->name));
        else
            error_free(error);
    }
    return NULL;
}
