#include "ops/operators.h"

const Operator *operator_find(const Node *node) {
    static const Operator *const families[] = {
        attention_operators,     convolution_operators, gather_operators,
        normalization_operators, pooling_operators,     product_operators,
        reduction_operators,     remap_operators,       view_operators,
    };
    for (int i = 0; i < COUNT_OF(families); i++) {
        for (const Operator *entry = families[i]; entry->name; entry++) {
            if (node_is(node, entry->name))
                return entry;
        }
    }
    return elementwise_operator(node);
}

static bool has_known_type(const Value *value) {
    return !value || dtype_facts(host->value_dtype(value)).size > 0;
}

const char *operator_refusal(const Node *node) {
    const Operator *entry = operator_find(node);
    if (!entry)
        return "the GPU has no kernel for this op";
    bool has_known_types = has_known_type(host->node_output(node, 0));
    for (int slot = 0; slot < host->node_input_count(node); slot++)
        has_known_types &= has_known_type(host->node_input(node, slot));
    if (!has_known_types)
        return "the GPU has only float32, float16, bfloat16, int64, int32, int8, uint8 and bool";
    if (host->node_output_count(node) > 1 && !node_is(node, "Split"))
        return "the GPU gives only this op's first output";
    return entry->refusal ? entry->refusal(node) : NULL;
}
