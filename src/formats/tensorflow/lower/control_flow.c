// Calls, branches and loops, and the ops that only log or check.
#include "formats/tensorflow/lower/control_flow.h"

#include "formats/formulas/extents.h"
#include "formats/lowering/control_flow.h"
#include "formats/lowering/regions.h"
#include "formats/tensorflow/lower/families.h"
#include "ops/control_flow.h"

const Graph *tensorflow_function(const Node *node, const char *attribute) {
    const Attribute *found = attribute_find(node_attributes(node), attribute);
    bool is_function = found && found->kind == ATTRIBUTE_REGION && found->integer < node->regions.count;
    return is_function ? node->regions.items[found->integer] : NULL;
}

bool tensorflow_calls_by_name(const Node *node) {
    const Graph *function = tensorflow_function(node, "f");
    return function && node_is(node, function->name);
}

void tensorflow_set_functions(Node *node, Graph *const *functions, int count) {
    static const char *const of_if[] = {"else_branch", "then_branch"};
    static const char *const of_while[] = {"cond", "body"};
    int64_t *indices = ARENA_ARRAY(node->graph->arena, int64_t, count);
    for (int i = 0; i < count; i++) {
        indices[i] = i;
        VECTOR_PUSH(node->graph->arena, &node->regions, functions[i]);
    }
    if (node_is(node, "Case")) {
        node_set_attribute(node, ints_attribute("branches", (Ints){indices, count}));
        return;
    }
    for (int i = 0; i < 2; i++)
        node_set_attribute(
            node, (Attribute){(node_is(node, "If") ? of_if : of_while)[i], ATTRIBUTE_REGION, .integer = i});
}

// ---- Functions ----

static Error *take_function(const Lowering *lowering, const char *attribute, const Graph **out_function) {
    *out_function = tensorflow_function(lowering->node, attribute);
    REQUIRE(*out_function, "the attribute %s must name a function of the library", attribute);
    return NULL;
}

// A function may be called from many places, with other shapes at each, so what is learnt of its loops is
// kept apart.
static CallScope scope_of_call(const Lowering *lowering) {
    CallScope scope = *lowering->scope;
    scope.identity = hash_bytes(scope.identity, &(uintptr_t){(uintptr_t)lowering->node}, sizeof(uintptr_t));
    return scope;
}

static Error *lower_call(Lowering *lowering) {
    const Graph *function = NULL;
    TRY(take_function(lowering, "f", &function));
    CallScope scope = scope_of_call(lowering);
    return lower_body(&scope, function, lowering->builder->graph, lowering_operands(lowering),
                      lowering->output_count, lowering->outputs);
}

// A scalar is true unless it is zero, and anything else unless it is empty.
static Value *build_truth(Builder *builder, Value *x) {
    if (value_rank(x) == 0)
        return build_cast(builder, x, RABBET_BOOL);
    Value *is_filled = build_with_number(builder, "Greater", build(builder, "Size", x), 0);
    if (value_rank(x) != RANK_UNKNOWN)
        return is_filled;
    Value *has_axes =
        build_with_number(builder, "Greater", build(builder, "Size", build(builder, "Shape", x)), 0);
    Value *truths = build_index_list(builder, build_cast(builder, x, RABBET_BOOL));
    Value *any = build_cast(builder, build_lone(builder, build(builder, "ReduceSum", truths)), RABBET_BOOL);
    return build(builder, "Or", any, build(builder, "And", has_axes, is_filled));
}

static Error *lower_to_bool(Lowering *lowering) {
    return lower_to(lowering, build_truth(lowering->builder, lowering_input(lowering, 0)));
}

static ValueList arguments_of(const Lowering *lowering) {
    return values_between(lowering_operands(lowering), MIN(lowering->inputs.count, 1),
                          lowering->inputs.count);
}

static Error *lower_if(Lowering *lowering) {
    const Graph *branches[2];
    TRY(take_function(lowering, "then_branch", &branches[IF_THEN]));
    TRY(take_function(lowering, "else_branch", &branches[IF_ELSE]));
    CallScope scope = scope_of_call(lowering);
    Lowering call = *lowering;
    call.scope = &scope;
    Value *condition = build_truth(lowering->builder, lowering_input(lowering, 0));
    return lower_branching(&call, condition, branches, arguments_of(lowering));
}

static Error *lower_case(Lowering *lowering) {
    const Node *node = lowering->node;
    Ints indices = node_ints(node, "branches");
    REQUIRE(indices.count > 0, "it has no branches");
    const Graph **branches = ARENA_ARRAY(lowering->scratch, const Graph *, indices.count);
    for (int i = 0; i < indices.count; i++) {
        REQUIRE(indices.items[i] >= 0 && indices.items[i] < node->regions.count, "branch %d is no function",
                i);
        branches[i] = node->regions.items[indices.items[i]];
    }
    CallScope scope = scope_of_call(lowering);
    Lowering call = *lowering;
    call.scope = &scope;
    Builder *builder = lowering->builder;
    // An index that is out of range on either side takes the last branch.
    Value *index = build_cast(builder, build_lone(builder, lowering_input(lowering, 0)), RABBET_INT64);
    index = build(builder, "Where", build_with_number(builder, "Less", index, 0),
                  build_int(builder, indices.count), index);
    return lower_cases(&call, index, branches, indices.count, arguments_of(lowering));
}

static Error *lower_tensorflow_while(Lowering *lowering) {
    const Graph *condition = NULL;
    const Graph *body = NULL;
    TRY(take_function(lowering, "cond", &condition));
    TRY(take_function(lowering, "body", &body));
    CallScope scope = scope_of_call(lowering);
    Lowering call = *lowering;
    call.scope = &scope;
    return lower_while(&call, condition, body);
}

// ---- Optionals, in which a branch hands its inner values to its gradient. One is its value itself. ----

static Error *lower_wrapper(Lowering *lowering) {
    if (lowering->inputs.count != 1 || lowering->output_count > 1)
        return error_unsupported("an optional must hold just one tensor");
    return lower_to(lowering, lowering_input(lowering, 0));
}

static Error *lower_none(Lowering *lowering) {
    return lower_to(lowering, build_absent(lowering->builder));
}

static Error *lower_has_value(Lowering *lowering) {
    const Node *maker = node_input(lowering->node, 0) ? lowering->node->inputs[0]->producer : NULL;
    if (!node_is(maker, "OptionalNone") && !node_is(maker, "OptionalFromValue"))
        return error_unsupported("whether this optional has a value depends on the run");
    return lower_to(lowering,
                    build_scalar(lowering->builder, RABBET_BOOL, node_is(maker, "OptionalFromValue")));
}

// ---- Ops that are gone by now ----

static Error *lower_passing_on(Lowering *lowering) {
    return lower_to(lowering, lowering_input(lowering, 0));
}

// Restating leaves nothing that needs these, unless the file reads an output that they do not have.
static Error *lower_nothing(Lowering *lowering) {
    (void)lowering;
    return NULL;
}

#define ANY_TYPE(op_name, rule) \
    { op_name, rule, .takes_complex = true }

static const TensorflowRule rules[] = {
    ANY_TYPE("Case", lower_case),
    ANY_TYPE("If", lower_if),
    ANY_TYPE("OptionalFromValue", lower_wrapper),
    ANY_TYPE("OptionalGetValue", lower_wrapper),
    ANY_TYPE("OptionalHasValue", lower_has_value),
    ANY_TYPE("OptionalNone", lower_none),
    ANY_TYPE("PartitionedCall", lower_call),
    ANY_TYPE("Print", lower_passing_on),
    ANY_TYPE("RefIdentity", lower_passing_on),
    ANY_TYPE("StatefulPartitionedCall", lower_call),
    ANY_TYPE("StatelessCase", lower_case),
    ANY_TYPE("StatelessIf", lower_if),
    ANY_TYPE("StatelessWhile", lower_tensorflow_while),
    {"ToBool", lower_to_bool},
    ANY_TYPE("While", lower_tensorflow_while),

    {"Enter", lower_nothing},
    {"Exit", lower_nothing},
    {"LoopCond", lower_nothing},
    {"Merge", lower_nothing},
    {"NextIteration", lower_nothing},
    {"RefEnter", lower_nothing},
    {"RefExit", lower_nothing},
    {"RefMerge", lower_nothing},
    {"RefNextIteration", lower_nothing},
    {"RefSwitch", lower_nothing},
    {"Switch", lower_nothing},
    {"_SwitchN", lower_nothing},

    {"Assert", lower_nothing},
    {"ControlTrigger", lower_nothing},
    {"FlushSummaryWriter", lower_nothing},
    {"PrintV2", lower_nothing},
    {"WriteAudioSummary", lower_nothing},
    {"WriteHistogramSummary", lower_nothing},
    {"WriteImageSummary", lower_nothing},
    {"WriteRawProtoSummary", lower_nothing},
    {"WriteScalarSummary", lower_nothing},
    {"WriteSummary", lower_nothing},
};

const TensorflowFamily tensorflow_control_flow_lowerings = {rules, COUNT_OF(rules)};
