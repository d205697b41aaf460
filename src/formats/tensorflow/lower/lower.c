#include "formats/tensorflow/lower/lower.h"

#include "formats/tensorflow/lower/control_flow.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/ragged.h"
#include "formats/tensorflow/lower/variables.h"

#define ADDRESS_OF(name) &(name),
static const TensorflowFamily *const families[] = {TENSORFLOW_FAMILIES(ADDRESS_OF)};

static const TensorflowRule *find_rule(const Model *model, const Node *node) {
    static const TensorflowRule custom_rule = {.lower = lower_custom};
    if (custom_kernels_find(&model->kernels, node))
        return &custom_rule;
    for (int family = 0; family < COUNT_OF(families); family++) {
        for (int i = 0; i < families[family]->count; i++) {
            const TensorflowRule *rule = &families[family]->rules[i];
            if (rule->op_name[0] == node->op_name[0] && node_is(node, rule->op_name))
                return rule;
        }
    }
    return NULL;
}

bool tensorflow_supports(const Model *model, const Node *node) {
    return tensorflow_calls_by_name(node) || find_rule(model, node);
}

const char *tensorflow_core_op(const Lowering *lowering) {
    return find_rule(lowering->model, lowering->node)->core_op;
}

const void *tensorflow_rule_detail(const Lowering *lowering) {
    return find_rule(lowering->model, lowering->node)->detail;
}

DType tensorflow_type_attribute(const Lowering *lowering, const char *attribute, DType fallback) {
    return (DType)node_int_or(lowering->node, attribute, fallback);
}

bool tensorflow_is_complex(const Lowering *lowering) {
    static const char *const attributes[] = {"T", "Tparams", "SrcT", "DstT", "dtype", "element_dtype"};
    for (int i = 0; i < COUNT_OF(attributes); i++) {
        DType dtype = tensorflow_type_attribute(lowering, attributes[i], RABBET_UNDEFINED);
        if (dtype_in(dtype, DTYPE(COMPLEX64) | DTYPE(COMPLEX128)))
            return true;
    }
    return false;
}

static Error *lower_node(Lowering *lowering) {
    const TensorflowRule *rule = find_rule(lowering->model, lowering->node);
    if (!rule)
        return error_unsupported("this op is not supported");
    if (!rule->takes_complex && tensorflow_is_complex(lowering))
        return error_unsupported("this op is not supported for complex numbers");
    if (tensorflow_takes_ragged(lowering))
        return tensorflow_lower_ragged(lowering);
    if (rule->lower)
        return rule->lower(lowering);
    return lower_to(lowering, build_value(lowering->builder, rule->core_op, NO_ATTRIBUTES,
                                          (ValueList){lowering->inputs.items, lowering->inputs.count}));
}

Error *tensorflow_lower(const Model *model, Graph *core) {
    static const Dialect dialect = {lower_node, tensorflow_initialize, .has_complex = true};
    return lower_model(&dialect, model, core);
}
