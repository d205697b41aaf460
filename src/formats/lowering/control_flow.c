#include "formats/lowering/control_flow.h"

#include "formats/lowering/regions.h"
#include "formats/lowering/variables.h"
#include "graph/constant.h"
#include "ops/control_flow.h"

// ---- If ----

// One side of an If: a graph, or several that an index chooses among. That is then the last argument.
typedef struct Side {
    const Graph *const *graphs;
    int first;
    int end;
    bool has_index;
} Side;

typedef struct Branching {
    Lowering *lowering;
    Variables variables;
    ValueList captures; // the arguments, and then the variables
} Branching;

static const char absent_name[] = "(absent)";

Value *build_absent(Builder *builder) {
    Value *absent = constant_create(builder->graph, RABBET_BOOL, SHAPE(0));
    absent->name = absent_name;
    return absent;
}

static bool is_absent(const Graph *region, int port) {
    return region->outputs.items[port].value->name == absent_name;
}

static void fill_absent(Graph *region, const Graph *other, Arena *scratch) {
    int count = region->outputs.count;
    GraphOutput *outputs = arena_copy(scratch, region->outputs.items, count * sizeof *outputs);
    graph_clear_outputs(region);
    for (int port = 0; port < count; port++) {
        const Tensor *like = &other->outputs.items[port].value->tensor;
        if (outputs[port].value->name == absent_name && !is_absent(other, port) &&
            like->dtype != RABBET_LIST) {
            Shape empty = {MAX(like->shape.rank, 0)};
            Value *filler = constant_create(region, like->dtype, empty);
            memset(filler->tensor.data, 0, tensor_bytes(&filler->tensor));
            outputs[port] = (GraphOutput){"", filler};
        }
        graph_add_output(region, outputs[port].name, outputs[port].value);
    }
}

static Error *lower_sides(Lowering *lowering, Value *condition, const Side sides[2], ValueList arguments);

static Error *lower_side(Lowering *lowering, Side side, ValueList arguments) {
    Builder *builder = lowering->builder;
    const Graph *graph = side.graphs[side.first];
    if (side.end - side.first == 1) {
        arguments.count -= side.has_index;
        return lower_body(lowering->scope, graph, builder->graph, arguments, lowering->output_count,
                          lowering->outputs);
    }
    int middle = (side.first + side.end) / 2;
    Value *is_early =
        build(builder, "Less", arguments.items[arguments.count - 1], build_int(builder, middle));
    Side halves[2] = {[IF_THEN] = side, [IF_ELSE] = side};
    halves[IF_THEN].end = halves[IF_ELSE].first = middle;
    return lower_sides(lowering, is_early, halves, arguments);
}

static Error *lower_branch(const Branching *branching, Side side, Graph **out_region) {
    Lowering inner = *branching->lowering;
    Graph *region = *out_region = graph_create_region(inner.builder->graph);
    Builder builder = {.graph = region};
    builder_set_source(&builder, inner.builder->sources.items[0]);
    inner.builder = &builder;
    inner.outputs = ARENA_ARRAY(inner.scratch, Value *, inner.output_count);
    ValueList captures = region_capture(region, branching->captures, inner.scratch);
    captures.count -= branching->variables.count;
    variables_set(&branching->variables, captures.items + captures.count);
    Error *error = lower_side(&inner, side, captures);
    if (error)
        builder_fail(&builder, error);
    TRY(builder_take_error(&builder));
    ValueList results = values_joined(inner.scratch, (ValueList){inner.outputs, inner.output_count},
                                      variables_get(&branching->variables, inner.scratch));
    for (int port = 0; port < results.count; port++)
        graph_add_output(region, results.items[port]->name, results.items[port]);
    return NULL;
}

// Exporters guard code with a test of its operands' shapes, so a branch may well be invalid for the shapes
// at hand. That is an error only if the branch is taken.
static Error *lower_branches(const Branching *branching, const Side sides[2], Graph *out_regions[2]) {
    Error *errors[2];
    for (int i = 0; i < 2; i++)
        errors[i] = lower_branch(branching, sides[i], &out_regions[i]);
    int failed = errors[IF_THEN] ? IF_THEN : IF_ELSE;
    for (int i = 0; i < 2 && !errors[failed]; i++)
        fill_absent(out_regions[i], out_regions[!i], branching->lowering->scratch);
    if (!errors[failed])
        return NULL;
    if (errors[!failed] || !error_blames_the_model(errors[failed])) {
        error_free(errors[!failed]);
        return errors[failed];
    }
    region_make_failing(out_regions[failed], out_regions[!failed],
                        branching->lowering->builder->sources.items[0], errors[failed]);
    return NULL;
}

static Error *lower_sides(Lowering *lowering, Value *condition, const Side sides[2], ValueList arguments) {
    const Tensor *known = &condition->tensor;
    if (known->data && known->dtype == RABBET_BOOL && tensor_count(known) == 1)
        return lower_side(lowering, sides[tensor_int(known, 0) ? IF_THEN : IF_ELSE], arguments);
    Arena *scratch = lowering->scratch;
    Branching branching = {lowering, lowering_variables(lowering)};
    branching.captures = values_joined(scratch, arguments, variables_get(&branching.variables, scratch));
    int count = lowering->output_count + branching.variables.count;
    if (count == 0)
        return NULL;
    Graph *regions[2];
    TRY(lower_branches(&branching, sides, regions));
    ValueList passed = captures_passed(branching.captures, scratch);
    Value **results = ARENA_ARRAY(scratch, Value *, count);
    build_control_flow(lowering->builder, "If", values_joined(scratch, VALUES(condition), passed),
                       passed.count, regions, 2, count, results);
    for (int port = 0; port < count; port++) {
        if (is_absent(regions[IF_THEN], port) && is_absent(regions[IF_ELSE], port))
            results[port] = build_absent(lowering->builder);
    }
    lowering_set_outputs(lowering, (ValueList){results, count});
    variables_set(&branching.variables, results + lowering->output_count);
    return NULL;
}

Error *lower_branching(Lowering *lowering, Value *condition, const Graph *const branches[2],
                       ValueList arguments) {
    return lower_sides(lowering, condition, (Side[]){{branches, 0, 1}, {branches, 1, 2}}, arguments);
}

Error *lower_cases(Lowering *lowering, Value *index, const Graph *const *branches, int count,
                   ValueList arguments) {
    return lower_side(lowering, (Side){branches, 0, count, true},
                      values_joined(lowering->scratch, arguments, VALUES(index)));
}

// ---- While ----
//
// These formats carry everything that the body reads, its weights too. What the body hands on unchanged is
// captured instead, so that a constant is still one in there.

typedef struct While {
    Lowering *lowering;
    const Graph *condition;
    const Graph *body;
    bool *changes; // for each of the node's inputs
    Variables variables;
} While;

static bool is_handed_on(const Model *model, const Graph *body, int index) {
    const Value *value = body->outputs.items[index].value;
    while (value->producer && model->format->nature_of(value->producer) == NATURE_FREE &&
           node_input(value->producer, value->port))
        value = value->producer->inputs[value->port];
    return value == body->inputs.items[index];
}

// Those of all the loop's values that change, or those that do not.
static ValueList choose(const While *loop, Value *const *values, bool changes) {
    ValueVector chosen = {0};
    for (int i = 0; i < loop->body->inputs.count; i++) {
        if (loop->changes[i] == changes)
            VECTOR_PUSH(loop->lowering->scratch, &chosen, values[i]);
    }
    return (ValueList){chosen.items, chosen.count};
}

// The way back. What is carried ends with the variables, which are set.
static ValueList unpack(const While *loop, ValueList carried, ValueList captures) {
    int count = loop->body->inputs.count;
    Value **values = ARENA_ARRAY(loop->lowering->scratch, Value *, count);
    for (int i = 0; i < count; i++)
        values[i] = loop->changes[i] ? *carried.items++ : *captures.items++;
    variables_set(&loop->variables, carried.items);
    return (ValueList){values, count};
}

static ValueList pack(const While *loop, Value *const *values) {
    Arena *scratch = loop->lowering->scratch;
    return values_joined(scratch, choose(loop, values, true), variables_get(&loop->variables, scratch));
}

static Error *build_condition(const While *loop, Builder *builder, ValueList values, Value **out_condition) {
    Value *answer = NULL;
    TRY(lower_body(loop->lowering->scope, loop->condition, builder->graph, values, 1, &answer));
    *out_condition =
        build(builder, "Reshape", build_cast(builder, answer, RABBET_BOOL), build_ints(builder, (Ints){0}));
    return NULL;
}

static Error *build_trip(const LoopRecipe *recipe, const Trip *trip) {
    const While *loop = recipe->context;
    ValueList values = unpack(loop, trip->carried, trip->captures);
    Value **next = ARENA_ARRAY(loop->lowering->scratch, Value *, values.count);
    TRY(lower_body(loop->lowering->scope, loop->body, trip->builder->graph, values, values.count, next));
    TRY(build_condition(loop, trip->builder, (ValueList){next, values.count}, &trip->results[0]));
    ValueList carried = pack(loop, next);
    for (int i = 0; i < carried.count; i++)
        trip->results[1 + i] = carried.items[i];
    return NULL;
}

Error *lower_while(Lowering *lowering, const Graph *condition, const Graph *body) {
    ValueList values = lowering_inputs(lowering);
    REQUIRE(body->inputs.count == values.count && body->outputs.count == values.count,
            "it carries %d values, but its body has %d inputs and %d outputs", values.count,
            body->inputs.count, body->outputs.count);
    While loop = {lowering, condition, body, ARENA_ARRAY(lowering->scratch, bool, values.count),
                  lowering_variables(lowering)};
    for (int i = 0; i < values.count; i++) {
        REQUIRE(values.items[i], "carried value %d is omitted", i);
        loop.changes[i] = !is_handed_on(lowering->model, body, i);
    }
    LoopRecipe recipe = {.lowering = lowering, .builder = lowering->builder, .build_body = build_trip};
    recipe.context = &loop;
    TRY(build_condition(&loop, lowering->builder, values, &recipe.condition));
    recipe.initial = pack(&loop, values.items);
    recipe.captures = choose(&loop, values.items, false);
    ValueList results = recipe.initial;
    if (results.count > 0)
        TRY(build_loop(&recipe, &results));
    lowering_set_outputs(lowering, unpack(&loop, results, recipe.captures));
    return NULL;
}
