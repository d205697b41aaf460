#include "formats/onnx/lower/lower.h"

#include <inttypes.h>

#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/functions.h"
#include "formats/onnx/lower/kept.h"
#include "formats/onnx/read.h"

#define ADDRESS_OF(name) &(name),
static const LoweringFamily *const families[] = {LOWERING_FAMILIES(ADDRESS_OF)};

static const LoweringRule *find_listed_rule(const Node *node, int64_t opset) {
    for (int family = 0; family < COUNT_OF(families); family++) {
        if (!text_equal(families[family]->domain, node->domain))
            continue;
        for (int i = 0; i < families[family]->count; i++) {
            const LoweringRule *rule = &families[family]->rules[i];
            if (rule->op_name[0] == node->op_name[0] && node_is(node, rule->op_name) &&
                opset >= rule->first_opset && opset <= rule->last_opset)
                return rule;
        }
    }
    return NULL;
}

// A model's own definition of an op holds, unless it cannot be lowered and the op is known anyway.
static const LoweringRule *find_rule(const Model *model, const Node *node, int64_t opset) {
    static const LoweringRule custom_rule = {.lower = lower_custom};
    static const LoweringRule call_rule = {.lower = lower_call};
    static const LoweringRule declared_rule = {.lower = lower_declared};
    if (custom_kernels_find(&model->kernels, node))
        return &custom_rule;
    const LoweringRule *listed = find_listed_rule(node, opset);
    const OnnxFunctionRecord *function = onnx_function(model, node);
    if (!listed && !function && kept_is_declared(model, node))
        return &declared_rule;
    return function && !(listed && function->expansion.has_unsupported_op) ? &call_rule : listed;
}

// An opset that is too new is no fault of any op's, so it is left for onnx_lower to report.
static const LoweringRule *find_nearest_rule(const Model *model, const Node *node) {
    return find_rule(model, node, MIN(onnx_node_opset(model, node), NEWEST));
}

bool onnx_supports(const Model *model, const Node *node) {
    const LoweringRule *rule = find_nearest_rule(model, node);
    return rule && !(rule->lower == lower_call && onnx_function(model, node)->expansion.has_unsupported_op);
}

const Graph *onnx_callee(const Model *model, const Node *node) {
    const OnnxFunctionRecord *function = onnx_function(model, node);
    return function && find_nearest_rule(model, node)->lower == lower_call ? function->body : NULL;
}

// A hint about memory from the first opsets, or a tool's private note.
static bool is_hint(const Attribute *attribute) {
    return text_equal(attribute->name, "consumed_inputs") || strncmp(attribute->name, "__", 2) == 0;
}

static Error *resolve_attributes(Lowering *lowering) {
    int count = lowering->attributes.count;
    lowering->attributes.count = 0;
    for (int i = 0; i < count; i++) {
        Attribute attribute;
        TRY(scope_resolve(lowering->scope, &lowering->attributes.items[i], &attribute));
        if (attribute.name && !is_hint(&attribute))
            lowering->attributes.items[lowering->attributes.count++] = attribute;
    }
    return NULL;
}

static Error *lower_node(Lowering *lowering) {
    int64_t opset = onnx_node_opset(lowering->model, lowering->node);
    const LoweringRule *rule = find_rule(lowering->model, lowering->node, opset);
    if (!rule)
        return error_unsupported("this op is not supported at opset %" PRId64, opset);
    lowering->opset = (int)opset;
    TRY(resolve_attributes(lowering));
    return lower_or_keep(lowering, rule);
}

Error *onnx_lower(const Model *model, Graph *core) {
    static const Dialect dialect = {lower_node};
    if (onnx_opset(model, "") > NEWEST)
        return error_unsupported("the model uses opset %" PRId64 ", and the newest that Rabbet knows is %d",
                                 onnx_opset(model, ""), NEWEST);
    TRY(functions_check(model));
    return lower_model(&dialect, model, core);
}
