#include "formats/onnx/raise/raising.h"

void raising_drop(Raising *raising, const char *name) {
    Node *node = raising->node;
    int kept = 0;
    for (int i = 0; i < node->attributes.count; i++) {
        if (!text_equal(node->attributes.items[i].name, name))
            node->attributes.items[kept++] = node->attributes.items[i];
    }
    node->attributes.count = kept;
}

// Gives NULL for one that is omitted.
static Error *take_constant(Raising *raising, int slot, const char *name, int needed_opset,
                            const Tensor **out_tensor) {
    const Value *input = node_input(raising->node, slot);
    if (input && !value_is_constant(input))
        return raising_refuse(raising, needed_opset,
                              arena_format(raising->scratch, "with computed %s", name));
    *out_tensor = input ? &input->tensor : NULL;
    raising_set_input(raising, slot, NULL);
    return NULL;
}

Error *raising_move_to_attribute(Raising *raising, int slot, const char *name, int needed_opset) {
    const Tensor *list = NULL;
    TRY(take_constant(raising, slot, name, needed_opset, &list));
    if (!list)
        return NULL;
    int count = (int)tensor_count(list);
    int64_t *integers = ARENA_ARRAY(raising->scratch, int64_t, count);
    for (int i = 0; i < count; i++)
        integers[i] = tensor_int(list, i);
    node_set_attribute(raising->node, ints_attribute(name, (Ints){integers, count}));
    return NULL;
}

Error *raising_move_to_float(Raising *raising, int slot, const char *name, int needed_opset) {
    const Tensor *number = NULL;
    TRY(take_constant(raising, slot, name, needed_opset, &number));
    if (number && tensor_count(number) == 1)
        node_set_attribute(raising->node, float_attribute(name, (float)tensor_float(number, 0)));
    return NULL;
}
