#include "formats/tflite/raise/raising.h"

#include "graph/constant.h"

static void set_options(Node *node, AttributeList options) {
    for (int i = 0; i < options.count; i++)
        node_set_attribute(node, options.items[i]);
}

Error *tflite_raise_as(Raising *raising, const char *op_name, AttributeList options, ValueList inputs) {
    TRY(builder_take_error(raising->builder));
    Node *node = raising->node;
    node->op_name = op_name;
    node->capture_count = 0;
    // The options may borrow from the former attributes.
    memset(&node->attributes, 0, sizeof node->attributes);
    set_options(node, options);
    node_set_inputs(node, inputs);
    return NULL;
}

Error *tflite_raise_expanded(Raising *raising, Expander expand) {
    return raising_expand(raising, expand) ? NULL : tflite_refuse(raising, "of unknown rank");
}

Error *tflite_require_rank(Raising *raising, const Value *value, int limit) {
    if (value_rank(value) == RANK_UNKNOWN)
        return tflite_refuse(raising, "of unknown rank");
    if (value_rank(value) > limit)
        return tflite_refuse(raising, arena_format(raising->scratch, "of more than %d axes", limit));
    return NULL;
}

// ---- Emitting ----

Node *tflite_emit_node(Builder *builder, const char *op_name, AttributeList options, ValueList inputs,
                       int output_count) {
    Node *node = graph_add_node(builder->graph, builder->before, op_name, inputs, output_count);
    set_options(node, options);
    for (int i = 0; i < builder->sources.count; i++)
        node_add_source(node, builder->sources.items[i]);
    return node;
}

Value *tflite_add_output(Node *node, int port, DType dtype, Shape shape) {
    Value *output = graph_add_value(node->graph, "");
    output->tensor = (Tensor){.dtype = dtype, .shape = shape};
    node_set_output(node, port, output);
    return output;
}

Value *tflite_emit(Builder *builder, const char *op_name, AttributeList options, ValueList inputs,
                   DType dtype, Shape shape) {
    return tflite_add_output(tflite_emit_node(builder, op_name, options, inputs, 1), 0, dtype, shape);
}

Value *tflite_emit_like(Builder *builder, const char *op_name, AttributeList options, ValueList inputs) {
    const Tensor *first = &inputs.items[0]->tensor;
    return tflite_emit(builder, op_name, options, inputs, first->dtype, first->shape);
}

Value *tflite_emit_shape(Builder *builder, Value *value) {
    return tflite_emit(builder, "SHAPE", ATTRIBUTES(int_attribute("out_type", TFLITE_INT32)), VALUES(value),
                       RABBET_INT32,
                       value_rank(value) == RANK_UNKNOWN ? shape_of_rank(1) : SHAPE(value_rank(value)));
}

Value *tflite_emit_copy(Builder *builder, Value *value) {
    const Shape *shape = value_shape(value);
    Value *target = shape_is_static(shape) ? build_int32_list(builder, (Ints){shape->dims, shape->rank})
                                           : tflite_emit_shape(builder, value);
    return tflite_emit_like(builder, "RESHAPE", NO_ATTRIBUTES, VALUES(value, target));
}

void tflite_remove_unread(Graph *graph) {
    FOR_EACH_NODE_BACKWARDS (node, graph) {
        bool is_needed = node->output_count == 0;
        for (int port = 0; port < node->output_count; port++)
            is_needed |= node->outputs[port] && node->outputs[port]->uses;
        if (!is_needed)
            node_remove(node);
    }
}

// ---- Operands ----

static Value *build_saturated(Builder *builder, const Tensor *integers) {
    Value *narrow = constant_create(builder->graph, RABBET_INT32, integers->shape);
    int32_t *elements = narrow->tensor.data;
    for (int64_t i = 0; i < tensor_count(integers); i++) {
        int64_t integer = tensor_int(integers, i);
        elements[i] = (int32_t)CLAMP(integer, INT32_MIN, INT32_MAX);
    }
    return narrow;
}

Value *build_int32(Builder *builder, Value *integers) {
    if (value_is_constant(integers) && integers->tensor.dtype == RABBET_INT64)
        return build_saturated(builder, &integers->tensor);
    const Node *cast = integers->producer;
    bool was_widened = (node_is(cast, "Cast") || node_is(cast, "CAST")) &&
                       integers->tensor.dtype == RABBET_INT64 &&
                       cast->inputs[0]->tensor.dtype == RABBET_INT32;
    return was_widened ? cast->inputs[0] : build_cast(builder, integers, RABBET_INT32);
}

Value *build_int32_list(Builder *builder, Ints ints) {
    return build_int32(builder, build_ints(builder, ints));
}

Value *build_int32_scalar(Builder *builder, int64_t integer) {
    return build_int32(builder, build_int(builder, integer));
}
