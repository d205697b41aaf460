#include "formats/lowering/regions.h"

#include <inttypes.h>

#include "graph/constant.h"
#include "ops/control_flow.h"

enum {
    // Real loops settle in two or three rounds. After this many, nothing is assumed of what they carry.
    MAX_WIDENING_ROUNDS = 12
};

Error *lowering_take_graph(Lowering *lowering, const char *name, const Graph **out_graph) {
    const Attribute *attribute = lowering_take(lowering, name, ATTRIBUTE_REGION);
    REQUIRE(attribute, "the attribute %s is missing", name);
    *out_graph = lowering->node->regions.items[attribute->integer];
    return NULL;
}

ValueList values_between(ValueList values, int begin, int end) {
    return (ValueList){end > begin ? values.items + begin : NULL, end - begin};
}

ValueList values_joined(Arena *arena, ValueList first, ValueList second) {
    Value **items = ARENA_ARRAY(arena, Value *, first.count + second.count);
    for (int i = 0; i < first.count + second.count; i++)
        items[i] = i < first.count ? first.items[i] : second.items[i - first.count];
    return (ValueList){items, first.count + second.count};
}

ValueList lowering_operands(const Lowering *lowering) {
    return (ValueList){lowering->inputs.items, lowering->inputs.count - lowering->node->capture_count};
}

ValueList lowering_captures(const Lowering *lowering) {
    ValueList operands = lowering_operands(lowering);
    return values_between(operands, operands.count, lowering->inputs.count);
}

// ---- Captures ----

static bool is_passed(const Value *capture) {
    return capture && !value_is_constant(capture);
}

ValueList region_capture(Graph *region, ValueList captures, Arena *arena) {
    Value **inner = ARENA_ARRAY(arena, Value *, captures.count);
    for (int i = 0; i < captures.count; i++) {
        const Value *outer = captures.items[i];
        if (is_passed(outer)) {
            inner[i] = graph_add_input(region, outer->name, &outer->tensor);
            inner[i]->tensor.partial = outer->tensor.partial;
        } else if (outer) {
            inner[i] = constant_view(region, outer, *value_shape(outer));
        }
    }
    return (ValueList){inner, captures.count};
}

ValueList captures_passed(ValueList captures, Arena *arena) {
    ValueVector passed = {0};
    for (int i = 0; i < captures.count; i++) {
        if (is_passed(captures.items[i]))
            VECTOR_PUSH(arena, &passed, captures.items[i]);
    }
    return (ValueList){passed.items, passed.count};
}

// ---- Loops ----
//
// The body is first built for the types of the initial values. Where its results differ from them, that
// part of the type is opened and the body is built again. What was opened is remembered when an outer loop
// is built again in its turn, or the work would double with each level of nesting.

typedef struct Opening {
    unsigned axes;
    bool is_rank_open;
    Tensor list; // the widest type so far, if the value is a list
} Opening;

static Arena *loop_scratch(const LoopRecipe *recipe) {
    return recipe->lowering ? recipe->lowering->scratch : recipe->builder->graph->arena;
}

static Opening *find_openings(const LoopRecipe *recipe) {
    const Lowering *lowering = recipe->lowering;
    if (!lowering)
        return ARENA_ARRAY(loop_scratch(recipe), Opening, recipe->initial.count);
    Memo *memo = lowering->scope->memo;
    // A node may make two loops, one inside the other.
    bool is_inner = recipe->builder != lowering->builder;
    const char *key = arena_format(lowering->scratch, "%" PRIx64 " %p %d", lowering->scope->identity,
                                   (void *)lowering->node, is_inner);
    Opening *openings = map_get(&memo->loops, key);
    if (!openings) {
        openings = ARENA_ARRAY(memo->arena, Opening, recipe->initial.count);
        map_put(memo->arena, &memo->loops, arena_string(memo->arena, key), openings);
    }
    return openings;
}

static Value *add_carried(Graph *body, const Value *initial, const Opening *opening) {
    Tensor type = initial->tensor;
    if (type.dtype == RABBET_LIST && opening->list.dtype == RABBET_LIST)
        type = tensor_either(&type, &opening->list);
    if (opening->is_rank_open || type.dtype == RABBET_LIST)
        type.shape = SHAPE_UNKNOWN;
    for (int axis = 0; axis < type.shape.rank; axis++) {
        if (opening->axes >> axis & 1)
            type.shape.dims[axis] = graph_symbol(body, NULL);
    }
    return graph_add_input(body, initial->name, &type);
}

// Opens what the result contradicts, and says whether there was any such thing.
static bool widen(Opening *opening, const Tensor *assumed, const Tensor *result) {
    Tensor either = tensor_either(assumed, result);
    if (assumed->dtype == RABBET_LIST) {
        opening->list = either;
        return either.item_rank != assumed->item_rank || either.list_kind != assumed->list_kind;
    }
    bool has_widened = either.shape.rank != assumed->shape.rank;
    opening->is_rank_open |= has_widened;
    for (int axis = 0; axis < either.shape.rank; axis++) {
        if (either.shape.dims[axis] == DIM_UNKNOWN && !(opening->axes >> axis & 1)) {
            opening->axes |= 1U << axis;
            has_widened = true;
        }
    }
    return has_widened;
}

static Error *fill_body(const LoopRecipe *recipe, const Opening *openings, Graph *body) {
    Arena *scratch = loop_scratch(recipe);
    Builder builder = {.graph = body};
    builder_set_source(&builder, recipe->builder->sources.items[0]);
    int result_count = 1 + recipe->initial.count + recipe->stack_count;
    Trip trip = {&builder, .results = ARENA_ARRAY(scratch, Value *, result_count)};
    trip.number = graph_add_input(body, "", &(Tensor){.dtype = RABBET_INT64});
    graph_add_input(body, "", &(Tensor){.dtype = RABBET_BOOL});
    Value **carried = ARENA_ARRAY(scratch, Value *, recipe->initial.count);
    for (int i = 0; i < recipe->initial.count; i++)
        carried[i] = add_carried(body, recipe->initial.items[i], &openings[i]);
    trip.carried = (ValueList){carried, recipe->initial.count};
    trip.captures = region_capture(body, recipe->captures, scratch);

    Error *error = recipe->build_body(recipe, &trip);
    if (error)
        builder_fail(&builder, error);
    TRY(builder_take_error(&builder));
    if (!trip.results[0])
        trip.results[0] = build_scalar(&builder, RABBET_BOOL, true);
    for (int i = 0; i < result_count; i++)
        graph_add_output(body, trip.results[i]->name, trip.results[i]);
    return NULL;
}

static Error *settle_body(const LoopRecipe *recipe, Graph **out_body) {
    Opening *openings = find_openings(recipe);
    bool has_widened = true;
    for (int round = 1; has_widened; round++) {
        Graph *body = *out_body = graph_create_region(recipe->builder->graph);
        TRY(fill_body(recipe, openings, body));
        has_widened = false;
        for (int i = 0; i < recipe->initial.count; i++) {
            const Tensor *assumed = &body->inputs.items[LOOP_FIRST_CARRIED + i]->tensor;
            const Tensor *result = &body->outputs.items[1 + i].value->tensor;
            TRY(check_same_type(assumed, result, i));
            has_widened |= widen(&openings[i], assumed, result);
            if (round == MAX_WIDENING_ROUNDS) {
                openings[i].is_rank_open = true;
                openings[i].list.item_rank = RANK_UNKNOWN;
            }
        }
    }
    return NULL;
}

Error *build_loop(const LoopRecipe *recipe, ValueList *out_results) {
    Arena *scratch = loop_scratch(recipe);
    TRY(builder_take_error(recipe->builder));
    for (int i = 0; i < recipe->initial.count; i++)
        REQUIRE(recipe->initial.items[i], "carried value %d is omitted", i);
    Graph *body = NULL;
    TRY(settle_body(recipe, &body));
    ValueList captures = captures_passed(recipe->captures, scratch);
    ValueList operands =
        values_joined(scratch, VALUES(recipe->trip_count, recipe->condition), recipe->initial);
    int count = recipe->initial.count + recipe->stack_count;
    Value **results = ARENA_ARRAY(scratch, Value *, count);
    build_control_flow(recipe->builder, "Loop", values_joined(scratch, operands, captures), captures.count,
                       &body, 1, count, results);
    *out_results = (ValueList){results, count};
    return builder_take_error(recipe->builder);
}
