#include "ops/builder.h"

#include "graph/constant.h"
#include "graph/convert.h"
#include "ops/fold.h"

enum {
    // Enough for shape arithmetic and for vectors of parameters. Weights are left to the folding pass.
    FOLD_AT_ONCE_BYTES = 8 << 10
};

Builder builder_before(Node *node) {
    Builder builder = {.graph = node->graph, .before = node};
    builder_inherit(&builder, node);
    return builder;
}

Builder builder_after(const Value *value) {
    return (Builder){value->graph, value->producer ? value->producer->next : value->graph->first};
}

void builder_inherit(Builder *builder, const Node *node) {
    for (int i = 0; i < node->sources.count; i++)
        VECTOR_PUSH(builder->graph->arena, &builder->sources, node->sources.items[i]);
}

void builder_set_source(Builder *builder, const Node *source) {
    builder->sources.count = 0;
    VECTOR_PUSH(builder->graph->arena, &builder->sources, source);
}

Value *builder_fail(Builder *builder, Error *error) {
    if (builder->error)
        error_free(error);
    else
        builder->error = error;
    return graph_add_value(builder->graph, "");
}

Error *builder_take_error(Builder *builder) {
    Error *error = builder->error;
    builder->error = NULL;
    return error;
}

static Error *check_counts(const Op *op, ValueList inputs, int output_count) {
    REQUIRE(inputs.count <= op->max_inputs, "%s takes at most %d inputs, and has %d", op->name,
            op->max_inputs, inputs.count);
    int needed = op_has(op, OP_JOINS_INPUTS) ? MAX(inputs.count, op->min_inputs) : op->min_inputs;
    for (int slot = 0; slot < needed; slot++)
        REQUIRE(slot < inputs.count && inputs.items[slot], "%s lacks input %d", op->name, slot);
    REQUIRE((output_count >= 1 || op_has(op, OP_CONTROL_FLOW)) && output_count - 1 <= op->extra_outputs,
            "%s cannot have %d outputs", op->name, output_count);
    return NULL;
}

static bool has_rule(const Op *op, const char *name) {
    for (const AttributeRule *rule = op->attributes; rule && rule->attribute.name; rule++) {
        if (text_equal(rule->attribute.name, name))
            return true;
    }
    return false;
}

// They are stored in the order of the rules, so that equal nodes have equal lists.
static Error *set_attributes(Node *node, AttributeList attributes) {
    for (int i = 0; i < attributes.count; i++) {
        if (!has_rule(node->op, attributes.items[i].name))
            return error_unsupported("%s has no attribute '%s'", node->op_name, attributes.items[i].name);
    }
    for (const AttributeRule *rule = node->op->attributes; rule && rule->attribute.name; rule++) {
        const Attribute *fallback = &rule->attribute;
        const Attribute *given = attribute_find(attributes, fallback->name);
        REQUIRE(given || rule->presence != REQUIRED, "the attribute %s is missing", fallback->name);
        REQUIRE(!given || given->kind == fallback->kind, "the attribute %s must be %s, but is %s",
                fallback->name, attribute_kind_name(fallback->kind), attribute_kind_name(given->kind));
        if (given || rule->presence == HAS_DEFAULT)
            node_set_attribute(node, given ? *given : *fallback);
    }
    return NULL;
}

static const Op *find_op(Builder *builder, const char *op_name) {
    const Op *op = op_find(op_name);
    if (!op)
        builder_fail(builder, error_internal("%s is not a core op", op_name));
    return op;
}

// NULL if the builder has failed.
static Node *begin_node(Builder *builder, const Op *op, ValueList inputs, int output_count) {
    if (builder->error)
        return NULL;
    while (!op_has(op, OP_CONTROL_FLOW) && inputs.count > 0 && !inputs.items[inputs.count - 1])
        inputs.count--;
    builder->error = check_counts(op, inputs, output_count);
    if (builder->error)
        return NULL;
    Node *node = graph_add_node(builder->graph, builder->before, op->name, inputs, output_count);
    node->op = op;
    for (int port = 0; port < output_count; port++)
        node_set_output(node, port, graph_add_value(builder->graph, ""));
    for (int i = 0; i < builder->sources.count; i++)
        node_add_source(node, builder->sources.items[i]);
    return node;
}

static void finish_node(Builder *builder, Node *node, int output_count, Value **out_outputs) {
    if (node && !builder->error)
        builder->error = node_infer(node);
    bool is_sound = node && !builder->error;
    for (int port = 0; port < output_count; port++)
        out_outputs[port] = is_sound ? node->outputs[port] : graph_add_value(builder->graph, "");
    if (is_sound)
        node_fold(node, FOLD_AT_ONCE_BYTES, out_outputs);
    else if (node)
        node_remove(node);
}

void build_op(Builder *builder, const Op *op, AttributeList attributes, ValueList inputs, int output_count,
              Value **out_outputs) {
    Node *node = begin_node(builder, op, inputs, output_count);
    if (node)
        builder->error = set_attributes(node, attributes);
    finish_node(builder, node, output_count, out_outputs);
}

void build_node(Builder *builder, const char *op_name, AttributeList attributes, ValueList inputs,
                int output_count, Value **out_outputs) {
    build_op(builder, find_op(builder, op_name), attributes, inputs, output_count, out_outputs);
}

Value *build_value(Builder *builder, const char *op_name, AttributeList attributes, ValueList inputs) {
    Value *output = NULL;
    build_node(builder, op_name, attributes, inputs, 1, &output);
    return output;
}

void build_control_flow(Builder *builder, const char *op_name, ValueList inputs, int capture_count,
                        Graph *const *regions, int region_count, int output_count, Value **out_outputs) {
    Node *node = begin_node(builder, find_op(builder, op_name), inputs, output_count);
    if (node) {
        node->capture_count = capture_count;
        for (int i = 0; i < region_count; i++)
            VECTOR_PUSH(builder->graph->arena, &node->regions, regions[i]);
    }
    finish_node(builder, node, output_count, out_outputs);
}

Value *build_cast(Builder *builder, Value *value, DType dtype) {
    if (value->tensor.dtype == dtype)
        return value;
    return build_with(builder, "Cast", ATTRIBUTES(int_attribute("to", dtype)), value);
}

Value *build_int(Builder *builder, int64_t integer) {
    return constant_borrow(builder->graph, "", &(Tensor){RABBET_INT64, .data = &integer});
}

Value *build_ints(Builder *builder, Ints ints) {
    Value *constant = constant_create(builder->graph, RABBET_INT64, SHAPE(ints.count));
    if (ints.count > 0)
        memcpy(constant->tensor.data, ints.items, tensor_bytes(&constant->tensor));
    return constant;
}

Value *build_scalar(Builder *builder, DType dtype, double number) {
    if (!dtype_in(dtype, DTYPES_ALL))
        return builder_fail(builder, error_unsupported("%s is not a type of number", dtype_name(dtype)));
    Value *constant = constant_create(builder->graph, dtype, SHAPE_SCALAR);
    convert_elements(constant->tensor.data, dtype, &number, RABBET_FLOAT64, 1);
    return constant;
}
