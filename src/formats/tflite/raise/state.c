// State. Each variable is read as a run begins and assigned as it ends, and a CALL_ONCE sets its first value.
#include "formats/tflite/raise/control_flow.h"
#include "graph/constant.h"

static Value *emit_handle(Builder *builder, const char *name) {
    AttributeList options =
        ATTRIBUTES(string_attribute("container", ""), string_attribute("shared_name", name));
    return tflite_emit(builder, "VAR_HANDLE", options, (ValueList){0}, RABBET_UNDEFINED, SHAPE_SCALAR);
}

// XNNPACK takes over the variables of floats, and holds them to their first shape. So those that may change
// shape are stored as the integers with the same bits.
static DType stored_dtype(const Tensor *type) {
    return type->dtype == RABBET_FLOAT32 && !shape_is_static(&type->shape) ? RABBET_INT32 : type->dtype;
}

static Value *emit_bits(Builder *builder, Value *value, DType dtype) {
    return value->tensor.dtype == dtype
               ? value
               : tflite_emit(builder, "BITCAST", NO_ATTRIBUTES, VALUES(value), dtype, *value_shape(value));
}

static void emit_assignment(Builder *builder, Value *handle, const Tensor *type, Value *value) {
    Value *stored = emit_bits(builder, value, stored_dtype(type));
    tflite_emit_node(builder, "ASSIGN_VARIABLE", NO_ATTRIBUTES, VALUES(handle, stored), 0);
}

// LiteRT fits what it reads to the variable's shape only if the file declares no axes for it.
static Value *emit_read(Builder *builder, Value *handle, const Tensor *type) {
    bool is_static = shape_is_static(&type->shape);
    Value *read = tflite_emit(builder, "READ_VARIABLE", NO_ATTRIBUTES, VALUES(handle), stored_dtype(type),
                              is_static ? type->shape : SHAPE_UNKNOWN);
    if (is_static)
        return read;
    Value *copy = tflite_emit_copy(builder, read);
    copy->tensor.shape = type->shape;
    return emit_bits(builder, copy, type->dtype);
}

static void drop_hidden_ends(Graph *core) {
    int count = graph_visible_output_count(core);
    const GraphOutput *outputs = arena_copy(core->arena, core->outputs.items, count * sizeof(GraphOutput));
    graph_clear_outputs(core);
    for (int i = 0; i < count; i++)
        graph_add_output(core, outputs[i].name, outputs[i].value);
    core->inputs.count = graph_visible_input_count(core);
    core->initial_state.count = 0;
}

void tflite_raise_state(Graph *core) {
    if (core->initial_state.count == 0)
        return;
    Builder once = {.graph = graph_create_region(core)};
    Builder start = {.graph = core, .before = core->first};
    Builder end = {.graph = core};
    once.graph->name = "initialize";
    Node *call = tflite_emit_node(&start, "CALL_ONCE", ATTRIBUTES(region_attribute("init_subgraph_index", 0)),
                                  (ValueList){0}, 0);
    VECTOR_PUSH(core->arena, &call->regions, once.graph);
    Value **handles = ARENA_ARRAY(core->arena, Value *, core->initial_state.count);
    for (int i = 0; i < core->initial_state.count; i++) {
        Value *input = core->inputs.items[graph_visible_input_count(core) + i];
        emit_assignment(&once, emit_handle(&once, input->name), &input->tensor,
                        constant_borrow(once.graph, "", &core->initial_state.items[i]));
        handles[i] = emit_handle(&start, input->name);
        Value *read = emit_read(&start, handles[i], &input->tensor);
        read->name = input->name;
        value_replace(input, read);
    }
    for (int i = 0; i < core->initial_state.count; i++) {
        const Value *input = core->inputs.items[graph_visible_input_count(core) + i];
        emit_assignment(&end, handles[i], &input->tensor,
                        core->outputs.items[graph_visible_output_count(core) + i].value);
    }
    drop_hidden_ends(core);
}
