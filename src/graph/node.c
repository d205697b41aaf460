// What a node says of itself: its op, its attributes, and its name in the user's terms.
#include "graph/graph.h"

bool node_is_one_of(const Node *node, const char *const *op_names) {
    while (*op_names && !node_is(node, *op_names))
        op_names++;
    return *op_names != NULL;
}

void node_set_attribute(Node *node, Attribute attribute) {
    Attribute copy = attribute_copy(node->graph->arena, &attribute);
    const Attribute *existing = attribute_find(node_attributes(node), copy.name);
    if (existing)
        node->attributes.items[existing - node->attributes.items] = copy;
    else
        VECTOR_PUSH(node->graph->arena, &node->attributes, copy);
}

static const Attribute *find_of_kind(const Node *node, const char *name, AttributeKind kind) {
    const Attribute *attribute = attribute_find(node_attributes(node), name);
    return attribute && attribute->kind == kind ? attribute : NULL;
}

int64_t node_int_or(const Node *node, const char *name, int64_t fallback) {
    const Attribute *attribute = find_of_kind(node, name, ATTRIBUTE_INT);
    return attribute ? attribute->integer : fallback;
}

float node_float_or(const Node *node, const char *name, float fallback) {
    const Attribute *attribute = find_of_kind(node, name, ATTRIBUTE_FLOAT);
    return attribute ? attribute->real : fallback;
}

const char *node_string_or(const Node *node, const char *name, const char *fallback) {
    const Attribute *attribute = find_of_kind(node, name, ATTRIBUTE_STRING);
    return attribute ? attribute->string : fallback;
}

Ints node_ints(const Node *node, const char *name) {
    const Attribute *attribute = find_of_kind(node, name, ATTRIBUTE_INTS);
    return attribute ? (Ints){attribute->integers, attribute->count} : (Ints){0};
}

Floats node_floats(const Node *node, const char *name) {
    const Attribute *attribute = find_of_kind(node, name, ATTRIBUTE_FLOATS);
    return attribute ? (Floats){attribute->reals, attribute->count} : (Floats){0};
}

const Tensor *node_tensor(const Node *node, const char *name) {
    const Attribute *attribute = find_of_kind(node, name, ATTRIBUTE_TENSOR);
    return attribute ? attribute->tensor : NULL;
}

void node_add_source(Node *node, const Node *source) {
    for (int i = 0; i < node->sources.count; i++) {
        if (node->sources.items[i] == source)
            return;
    }
    VECTOR_PUSH(node->graph->arena, &node->sources, source);
}

static const Node *as_written(const Node *node) {
    return node->sources.count > 0 ? node->sources.items[0] : node;
}

const char *node_label(const Node *node) {
    node = as_written(node);
    const char *label = node->name;
    for (int port = 0; port < node->output_count && !*label; port++)
        label = node->outputs[port] ? node->outputs[port]->name : "";
    return label;
}

Error *node_error(const Node *node, Error *error) {
    if (!error)
        return NULL;
    return error_context(error, "node '%s' (%s)", node_label(node), as_written(node)->op_name);
}
