#include "formats/raising/raising.h"

Error *raise_to_all(Raising *raising, Value *const *results) {
    TRY(builder_take_error(raising->builder));
    Node *node = raising->node;
    for (int port = 0; port < node->output_count; port++) {
        if (!*results[port]->name)
            results[port]->name = node->outputs[port]->name;
        value_replace(node->outputs[port], results[port]);
    }
    node_remove(node);
    return NULL;
}

Error *raise_to(Raising *raising, Value *result) {
    return raise_to_all(raising, &result);
}

Error *raising_refuse(Raising *raising, int needed_opset, const char *detail) {
    raising->needed_opset = needed_opset;
    return error_unsupported("%s%s%s", raising->node->op_name, *detail ? " " : "", detail);
}

void raising_set_input(Raising *raising, int slot, Value *value) {
    Node *node = raising->node;
    int count = MAX(node->input_count, slot + 1);
    Value **inputs = ARENA_ARRAY(raising->scratch, Value *, count);
    for (int i = 0; i < count; i++)
        inputs[i] = i == slot ? value : node_input(node, i);
    while (count > 0 && !inputs[count - 1])
        count--;
    node_set_inputs(node, (ValueList){inputs, count});
}

bool raising_has(const Raising *raising, const char *name) {
    return attribute_find(node_attributes(raising->node), name) != NULL;
}

bool raising_expand(Raising *raising, Expander expand) {
    Value **results = ARENA_ARRAY(raising->scratch, Value *, raising->node->output_count);
    if (!expand(raising->builder, raising->node, results))
        return false;
    Error *error = raise_to_all(raising, results);
    if (error)
        builder_fail(raising->builder, error);
    return true;
}
