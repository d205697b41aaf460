#include "driver/tailor.h"

#include "driver/lower.h"
#include "graph/constant.h"
#include "graph/cut.h"

typedef struct Tailor {
    Model *model;
    const Options *options;
    Arena *scratch;
    ValueVector named_values;
    Map values; // by name
    ValueVector inputs;
    ValueVector outputs;
} Tailor;

static StringVector names_of(Arena *arena, const ValueVector *values) {
    StringVector names = {0};
    for (int i = 0; i < values->count; i++)
        VECTOR_PUSH(arena, &names, values->items[i]->name);
    return names;
}

static bool contains(const ValueVector *values, const Value *value) {
    for (int i = 0; i < values->count; i++) {
        if (values->items[i] == value)
            return true;
    }
    return false;
}

static Error *add_named(Tailor *tailor, const char *name, ValueVector *values) {
    Value *value = map_get(&tailor->values, name);
    if (!value) {
        StringVector names = names_of(tailor->scratch, &tailor->named_values);
        const char *nearest = text_nearest(name, &names);
        return nearest
                   ? error_invalid("the model has no value named '%s'; the nearest is '%s'", name, nearest)
                   : error_invalid("the model has no value named '%s'", name);
    }
    if (!contains(values, value))
        VECTOR_PUSH(tailor->scratch, values, value);
    return NULL;
}

static Error *find_ends(Tailor *tailor) {
    const Graph *graph = tailor->model->graph;
    const Options *options = tailor->options;
    tailor->named_values = graph_named_values(graph, tailor->scratch);
    for (int i = 0; i < tailor->named_values.count; i++) {
        Value *value = tailor->named_values.items[i];
        map_put(tailor->scratch, &tailor->values, value->name, value);
        if (value->alias && !map_get(&tailor->values, value->alias))
            map_put(tailor->scratch, &tailor->values, value->alias, value);
    }
    for (int i = 0; i < options->inputs.count; i++)
        TRY(add_named(tailor, options->inputs.items[i].name, &tailor->inputs));
    for (int i = 0; i < options->outputs.count; i++)
        TRY(add_named(tailor, options->outputs.items[i], &tailor->outputs));
    for (int i = 0; i < graph->outputs.count && options->outputs.count == 0; i++)
        VECTOR_PUSH(tailor->scratch, &tailor->outputs, graph->outputs.items[i].value);
    return NULL;
}

static Error *replace_symbol(Arena *scratch, const Graph *graph, Dim symbol, int64_t size) {
    ValueVector values = graph_named_values(graph, scratch);
    for (int i = 0; i < values.count; i++) {
        Shape *shape = &values.items[i]->tensor.shape;
        for (int axis = 0; axis < shape->rank; axis++)
            shape->dims[axis] = shape->dims[axis] == symbol ? size : shape->dims[axis];
        TRY(shape_check(shape));
    }
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++)
            TRY(replace_symbol(scratch, node->regions.items[i], symbol, size));
    }
    return NULL;
}

static Error *fix_dim(Tailor *tailor, const DimOption *option) {
    const Graph *graph = tailor->model->graph;
    const Dim *symbol = map_get(&graph->symbols, option->name);
    if (!symbol) {
        StringVector names = {0};
        for (int i = 0; i < graph->symbol_names.count; i++) {
            if (graph->symbol_names.items[i])
                VECTOR_PUSH(tailor->scratch, &names, graph->symbol_names.items[i]);
        }
        return error_invalid("the model has no dimension named '%s'; it has %s", option->name,
                             text_join(tailor->scratch, &names, "'", NAMES_IN_A_MESSAGE));
    }
    return error_context(replace_symbol(tailor->scratch, graph, *symbol, option->size), "dimension '%s'",
                         option->name);
}

// An engine file's graph has been optimized for the sizes that were known.
static Error *keep_built_sizes(const Value *value, Shape *shape) {
    REQUIRE(!shape_differs(value_shape(value), shape),
            "the engine file was built for '%s' of the shape %s, so it cannot be given %s", value->name,
            shape_text(value_shape(value)).text, shape_text(shape).text);
    for (int axis = 0; axis < value_rank(value); axis++)
        shape->dims[axis] = dim_merge(value_shape(value)->dims[axis], shape->dims[axis]);
    return NULL;
}

// What the file declares of an inner value is often for one size of input only, so any shape may be given.
static Error *fix_shape(Tailor *tailor, const ShapeOption *option) {
    const ValueVector *inputs = &tailor->model->graph->inputs;
    Value *value = map_get(&tailor->values, option->input);
    if (!contains(inputs, value) && !contains(&tailor->inputs, value)) {
        StringVector names = names_of(tailor->scratch, inputs);
        return error_invalid("the model has no input '%s'; it has %s", option->input,
                             text_join(tailor->scratch, &names, "'", NAMES_IN_A_MESSAGE));
    }
    REQUIRE(!contains(inputs, value) || value_rank(value) == RANK_UNKNOWN ||
                value_rank(value) == option->shape.rank,
            "input '%s' has the shape %s, so it cannot be given %s", option->input,
            shape_text(value_shape(value)).text, shape_text(&option->shape).text);
    Shape shape = option->shape;
    if (tailor->model->origin)
        TRY(keep_built_sizes(value, &shape));
    tailor->model->has_stale_shapes |= !shape_same(value_shape(value), &shape);
    value->tensor.shape = shape;
    return NULL;
}

static Error *fix_constant(Tailor *tailor, const ConstantOption *option) {
    Graph *graph = tailor->model->graph;
    Value *input = map_get(&tailor->values, option->input);
    REQUIRE(contains(&graph->inputs, input), "the model has no input '%s' to make a constant", option->input);
    REQUIRE(input->tensor.dtype == option->value.dtype &&
                !shape_differs(value_shape(input), &option->value.shape),
            "input '%s' is %s %s, so it cannot be the constant %s %s", option->input,
            dtype_name(input->tensor.dtype), shape_text(value_shape(input)).text,
            dtype_name(option->value.dtype), shape_text(&option->value.shape).text);
    Value *constant = constant_borrow(graph, input->name, &option->value);
    value_replace(input, constant);
    for (int i = 0; i < tailor->outputs.count; i++)
        tailor->outputs.items[i] = tailor->outputs.items[i] == input ? constant : tailor->outputs.items[i];
    int kept = 0;
    for (int i = 0; i < graph->inputs.count; i++) {
        if (graph->inputs.items[i] != input)
            graph->inputs.items[kept++] = graph->inputs.items[i];
    }
    graph->inputs.count = kept;
    return NULL;
}

// Lowers what leads to the value, if it can be, to learn what the file does not declare.
static void infer_type(Tailor *tailor, Value *value) {
    graph_set_outputs(tailor->model->graph, VALUES(value));
    Arena *scratch = arena_child(tailor->scratch);
    Graph *core = NULL;
    error_free(model_lower(tailor->model, scratch, &core));
    if (core) {
        const Tensor *inferred = &core->outputs.items[0].value->tensor;
        Shape shape = shape_of_rank(inferred->shape.rank);
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = MAX(inferred->shape.dims[axis], DIM_UNKNOWN); // its symbols are not ours
        value->tensor =
            tensor_like(inferred, value_rank(value) == RANK_UNKNOWN ? shape : *value_shape(value));
    }
    arena_destroy(scratch);
}

static Error *type_new_input(Tailor *tailor, const InputOption *option) {
    Value *value = map_get(&tailor->values, option->name);
    if (value->producer && (value->tensor.dtype == RABBET_UNDEFINED || value_rank(value) == RANK_UNKNOWN))
        infer_type(tailor, value);
    if (value->tensor.dtype == RABBET_UNDEFINED)
        value->tensor.dtype = option->dtype;
    REQUIRE(value->tensor.dtype != RABBET_UNDEFINED,
            "the model does not tell the type of '%s'; give a tensor for it", option->name);
    return NULL;
}

static Error *tailor_model(Tailor *tailor) {
    const Options *options = tailor->options;
    tailor->model->is_as_read = options->inputs.count + options->outputs.count + options->dims.count +
                                    options->shapes.count + options->constants.count ==
                                0;
    TRY(find_ends(tailor));
    for (int i = 0; i < options->dims.count; i++)
        TRY(fix_dim(tailor, &options->dims.items[i]));
    for (int i = 0; i < options->shapes.count; i++)
        TRY(fix_shape(tailor, &options->shapes.items[i]));
    for (int i = 0; i < options->constants.count; i++)
        TRY(fix_constant(tailor, &options->constants.items[i]));
    if (options->inputs.count + options->outputs.count == 0)
        return NULL;
    for (int i = 0; i < options->inputs.count; i++)
        TRY(type_new_input(tailor, &options->inputs.items[i]));
    graph_set_outputs(tailor->model->graph, (ValueList){tailor->outputs.items, tailor->outputs.count});
    graph_cut(tailor->model->graph, (ValueList){tailor->inputs.items, tailor->inputs.count});
    return NULL;
}

Error *model_tailor(Model *model, const Options *options) {
    Tailor tailor = {model, options, arena_child(model->arena)};
    Error *error = tailor_model(&tailor);
    arena_destroy(tailor.scratch);
    return error;
}
