// If and Loop.
#include "ops/control_flow.h"

#include "formats/lowering/control_flow.h"
#include "formats/lowering/regions.h"
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"
#include "graph/constant.h"

// ---- If ----

static Error *lower_if(Lowering *lowering) {
    const Graph *branches[2];
    TRY(lowering_take_graph(lowering, "then_branch", &branches[IF_THEN]));
    TRY(lowering_take_graph(lowering, "else_branch", &branches[IF_ELSE]));
    ValueList operands = lowering_operands(lowering);
    REQUIRE(operands.count == 1 && operands.items[0], "If takes one input, the condition");
    for (int i = 0; i < 2; i++)
        REQUIRE(branches[i]->outputs.count == lowering->node->output_count,
                "it has %d outputs, but a branch has %d", lowering->node->output_count,
                branches[i]->outputs.count);
    return lower_branching(lowering, operands.items[0], branches, lowering_captures(lowering));
}

// ---- Loop ----

// Some exporters declare the trip number and the condition as lists of one.
static Value *as_declared(Builder *builder, Value *scalar, const Value *declared) {
    return value_rank(declared) == 1 ? build(builder, "Reshape", scalar, build_size(builder, 1)) : scalar;
}

// A loop may carry a tensor where its body expects an optional.
static Value *fit_optional(Builder *builder, Value *value, const Value *expected) {
    bool needs_wrapping =
        tensor_is_optional_tensor(&expected->tensor) && value && value->tensor.dtype != RABBET_LIST;
    return needs_wrapping ? build(builder, "Optional", value) : value;
}

// A trip begins only while the condition holds, so the body knows it to be true.
static Error *build_loop_body(const LoopRecipe *recipe, const Trip *trip) {
    const Graph *body = recipe->context;
    Arena *scratch = recipe->lowering->scratch;
    Builder *builder = trip->builder;
    ValueList counters = VALUES(
        as_declared(builder, trip->number, body->inputs.items[LOOP_TRIP]),
        as_declared(builder, build_scalar(builder, RABBET_BOOL, true), body->inputs.items[LOOP_CONDITION]));
    ValueList inputs =
        values_joined(scratch, counters, values_joined(scratch, trip->carried, trip->captures));
    TRY(lower_body(recipe->lowering->scope, body, builder->graph, inputs, body->outputs.count,
                   trip->results));
    for (int i = 0; i < trip->carried.count; i++)
        trip->results[1 + i] = fit_optional(builder, trip->results[1 + i], trip->carried.items[i]);
    return NULL;
}

static bool is_at_most_zero(const Value *value) {
    return value_is_constant(value) && tensor_count(&value->tensor) == 1 &&
           tensor_int(&value->tensor, 0) <= 0;
}

// A body that never runs need not be valid, as when it takes the rows of a matrix that has none. The stacks
// then have only their declared types to go by.
static Error *lower_without_trips(const LoopRecipe *recipe, Error *error) {
    const Graph *body = recipe->context;
    if (!error_blames_the_model(error) ||
        !(is_at_most_zero(recipe->trip_count) || is_at_most_zero(recipe->condition)))
        return error;
    ValueVector stacks = {0};
    for (int i = 1 + recipe->initial.count; i < body->outputs.count; i++) {
        const Tensor *item = &body->outputs.items[i].value->tensor;
        if (!dtype_in(item->dtype, DTYPES_WHOLE_BYTES) || item->shape.rank == MAX_RANK)
            return error;
        Shape shape = {.rank = MAX(item->shape.rank, 0) + 1};
        for (int axis = 1; axis < shape.rank; axis++)
            shape.dims[axis] = MAX(item->shape.dims[axis - 1], 0);
        VECTOR_PUSH(recipe->lowering->scratch, &stacks,
                    constant_create(recipe->builder->graph, item->dtype, shape));
    }
    error_free(error);
    lowering_set_outputs(recipe->lowering, values_joined(recipe->lowering->scratch, recipe->initial,
                                                         (ValueList){stacks.items, stacks.count}));
    return NULL;
}

// The specification ignores the body's condition where the node has none. ONNX Runtime obeys it all the
// same, and models are made to run there.
static Error *lower_loop(Lowering *lowering) {
    const Graph *body = NULL;
    TRY(lowering_take_graph(lowering, "body", &body));
    ValueList operands = lowering_operands(lowering);
    int carried_count = MAX(operands.count - LOOP_FIRST_CARRIED, 0);
    int body_input_count = body->inputs.count - lowering->node->capture_count;
    REQUIRE(body_input_count == LOOP_FIRST_CARRIED + carried_count && body->outputs.count > carried_count,
            "it carries %d values, but its body has %d inputs and %d outputs", carried_count,
            body_input_count, body->outputs.count);
    Value **initial = ARENA_ARRAY(lowering->scratch, Value *, carried_count);
    for (int i = 0; i < carried_count; i++)
        initial[i] = fit_optional(lowering->builder, operands.items[LOOP_FIRST_CARRIED + i],
                                  body->inputs.items[LOOP_FIRST_CARRIED + i]);
    LoopRecipe recipe = {
        .lowering = lowering,
        .builder = lowering->builder,
        .trip_count = operands.count > LOOP_TRIP ? operands.items[LOOP_TRIP] : NULL,
        .condition = operands.count > LOOP_CONDITION ? operands.items[LOOP_CONDITION] : NULL,
        .initial = {initial, carried_count},
        .captures = lowering_captures(lowering),
        .stack_count = body->outputs.count - 1 - carried_count,
        .build_body = build_loop_body,
        .context = body,
    };
    ValueList results;
    Error *error = build_loop(&recipe, &results);
    if (error)
        return lower_without_trips(&recipe, error);
    lowering_set_outputs(lowering, results);
    for (int i = 0; i < MIN(carried_count, lowering->output_count); i++) {
        bool is_declared_plain = dtype_in(body->outputs.items[1 + i].value->tensor.dtype, DTYPES_ALL);
        if (is_declared_plain && tensor_is_optional_tensor(&results.items[i]->tensor))
            lowering->outputs[i] = build(lowering->builder, "OptionalGetElement", results.items[i]);
    }
    return NULL;
}

static const LoweringRule rules[] = {{"If", 1, NEWEST, lower_if}, {"Loop", 1, NEWEST, lower_loop}};

const LoweringFamily control_flow_lowerings = {"", rules, COUNT_OF(rules)};
