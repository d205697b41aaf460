#include "formats/tflite/raise/kept.h"

#include "formats/tflite/raise/labels.h"

// Its record tells what the core's copy does not: its label, and whether it is state.
static Value *copy_constant(Raising *raising, const Value *source, Map *constants) {
    Graph *graph = raising->node->graph;
    Value *copy = map_get_address(constants, source);
    if (copy && copy->graph == graph)
        return copy;
    copy = build_view(raising->builder, source);
    copy->name = source->name;
    copy->record = source->record;
    map_put_address(raising->scratch, constants, source, copy);
    return copy;
}

Error *tflite_raise_kept(Raising *raising, const Kept *kept, Map *constants) {
    Node *node = raising->node;
    const Node *source = kept->source;
    Value **inputs = ARENA_ARRAY(raising->scratch, Value *, source->input_count);
    for (int slot = 0; slot < source->input_count; slot++) {
        const Value *declared = source->inputs[slot];
        inputs[slot] = value_is_constant(declared) ? copy_constant(raising, declared, constants)
                                                   : node_input(node, slot);
    }
    Value **outputs = ARENA_ARRAY(node->graph->arena, Value *, source->output_count);
    memcpy(outputs, node->outputs, node->output_count * sizeof(Value *));
    node->outputs = outputs;
    node->output_count = source->output_count;
    for (int port = 0; port < source->output_count; port++) {
        const Value *declared = source->outputs[port];
        if (declared && !outputs[port])
            tflite_add_output(node, port, declared->tensor.dtype, shape_of_rank(value_rank(declared)));
        if (tflite_quantization(declared))
            value_label(outputs[port], tflite_quantization(declared));
    }
    node->domain = source->domain;
    node->record = source->record;
    return tflite_raise_as(raising, source->op_name, kept->attributes,
                           (ValueList){inputs, source->input_count});
}
