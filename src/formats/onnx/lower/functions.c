#include "formats/onnx/lower/functions.h"

#include "formats/lowering/regions.h"
#include "formats/onnx/lower/lower.h"
#include "formats/onnx/read.h"

enum {
    MAX_NESTING = 2 * MAX_REGION_DEPTH, // of calls and regions together
    // Many times the largest real model. A few lines of functions can stand for any number of nodes.
    MAX_EXPANDED_NODES = 1 << 20,
};

static void survey_function(const Model *model, OnnxFunctionRecord *function, int level);

// Adds to the survey of what holds the graph, `depth` regions further out. `level` bounds the recursion.
static void survey_graph(const Model *model, const Graph *graph, int depth, int level, Expansion *expansion) {
    expansion->depth = MAX(expansion->depth, depth);
    FOR_EACH_NODE (node, graph) {
        OnnxFunctionRecord *function = onnx_function(model, node);
        if (function) {
            survey_function(model, function, level + depth + 1);
            expansion->depth = MAX(expansion->depth, depth + 1 + function->expansion.depth);
            expansion->size = MIN(expansion->size + function->expansion.size, MAX_EXPANDED_NODES + 1);
        }
        expansion->size += graph->root != model->graph;
        expansion->has_unsupported_op |= !onnx_supports(model, node);
        for (int i = 0; i < node->regions.count; i++)
            survey_graph(model, node->regions.items[i], depth + 1, level, expansion);
    }
}

// While it is surveyed it counts as too deep, which is what a recursive call then finds.
static void survey_function(const Model *model, OnnxFunctionRecord *function, int level) {
    if (function->expansion.size > 0)
        return;
    function->expansion = (Expansion){.size = 1, .depth = MAX_NESTING + 1};
    if (level > MAX_NESTING)
        return;
    Expansion expansion = {.size = 1};
    survey_graph(model, function->body, 0, level, &expansion);
    function->expansion = expansion;
}

void functions_survey(const Model *model) {
    const OnnxModelRecord *record = model->record;
    for (int i = 0; i < record->functions.count; i++)
        survey_function(model, record->functions.items[i], 0);
}

Error *functions_check(const Model *model) {
    Expansion expansion = {0};
    if (((const OnnxModelRecord *)model->record)->functions.count > 0)
        survey_graph(model, model->graph, 0, 0, &expansion);
    REQUIRE(expansion.depth <= MAX_NESTING,
            "the model's functions call themselves, or are nested more than %d deep", MAX_NESTING);
    if (expansion.size > MAX_EXPANDED_NODES)
        return error_unsupported("the model's functions expand to more than %d nodes", MAX_EXPANDED_NODES);
    return NULL;
}

Error *scope_resolve(const CallScope *scope, const Attribute *attribute, Attribute *out_resolved) {
    const OnnxAttribute *proto = attribute->record;
    *out_resolved = *attribute;
    if (!proto || !*proto->ref_attr_name)
        return NULL;
    REQUIRE(scope->outermost_call, "the attribute %s refers to a function's, outside of any function",
            attribute->name);
    const Attribute *given = attribute_find(scope->attributes, proto->ref_attr_name);
    if (given && given->kind == ATTRIBUTE_REGION)
        return error_unsupported("a graph cannot be passed to a function, as its attribute %s is",
                                 given->name);
    *out_resolved = given ? *given : (Attribute){0};
    out_resolved->name = given ? attribute->name : NULL;
    return NULL;
}

Error *lower_call(Lowering *lowering) {
    const Node *call = lowering->node;
    const OnnxFunctionRecord *function = onnx_function(lowering->model, call);
    const Graph *body = function->body;
    ValueList operands = lowering_operands(lowering);
    REQUIRE(operands.count <= body->inputs.count && call->output_count <= body->outputs.count,
            "the function has %d inputs and %d outputs, but the call has %d and %d", body->inputs.count,
            body->outputs.count, operands.count, call->output_count);
    Value **inputs = ARENA_ARRAY(lowering->scratch, Value *, body->inputs.count);
    for (int slot = 0; slot < operands.count; slot++)
        inputs[slot] = operands.items[slot];
    for (int i = 0; i < function->defaults.count; i++)
        VECTOR_PUSH(lowering->scratch, &lowering->attributes, function->defaults.items[i]);

    CallScope scope = *lowering->scope;
    scope.outermost_call = scope.outermost_call ? scope.outermost_call : call;
    scope.attributes = (AttributeList){lowering->attributes.items, lowering->attributes.count};
    scope.identity = hash_bytes(scope.identity, &(uintptr_t){(uintptr_t)call}, sizeof(uintptr_t));
    return lower_body(&scope, body, lowering->builder->graph, (ValueList){inputs, body->inputs.count},
                      lowering->output_count, lowering->outputs);
}
