#include "passes/rewrite.h"

enum {
    // Far more than any pattern has. It keeps the merging of an endless chain linear.
    MAX_SOURCES = 128
};

Value *build_variant(Builder *builder, const Node *node, AttributeList changes, ValueList first_inputs) {
    Arena *scratch = arena_child(node->graph->arena);
    int input_count = MAX(node->input_count, first_inputs.count);
    Value **inputs = ARENA_ARRAY(scratch, Value *, input_count);
    for (int slot = 0; slot < input_count; slot++)
        inputs[slot] = slot < first_inputs.count ? first_inputs.items[slot] : node->inputs[slot];
    // Of two attributes with one name, the builder takes the first.
    int count = changes.count + node->attributes.count;
    Attribute *attributes = ARENA_ARRAY(scratch, Attribute, count);
    for (int i = 0; i < count; i++)
        attributes[i] = i < changes.count ? changes.items[i] : node->attributes.items[i - changes.count];
    Value *output = build_value(builder, node->op_name, (AttributeList){attributes, count},
                                (ValueList){inputs, input_count});
    arena_destroy(scratch);
    return output;
}

bool node_is_read(const Node *node) {
    for (int port = 0; port < node->output_count; port++) {
        if (node->outputs[port]->uses)
            return true;
    }
    return false;
}

static void inherit_sources(Node *heir, const Node *node) {
    for (int i = 0; i < node->sources.count && heir->sources.count < MAX_SOURCES; i++)
        node_add_source(heir, node->sources.items[i]);
}

// Dead nodes go at once, since they would count as readers in the next match.
static void remove_with_unread_producers(Node *last, Node *heir) {
    Arena *scratch = arena_child(last->graph->arena);
    NodeVector removed = {0};
    node_remove(last);
    VECTOR_PUSH(scratch, &removed, last);
    while (removed.count > 0) {
        const Node *node = removed.items[--removed.count];
        if (heir && !heir->is_removed)
            inherit_sources(heir, node);
        for (int slot = 0; slot < node->input_count; slot++) {
            Node *producer = node->inputs[slot] ? node->inputs[slot]->producer : NULL;
            if (producer && !producer->is_removed && !node_is_read(producer)) {
                node_remove(producer);
                VECTOR_PUSH(scratch, &removed, producer);
            }
        }
    }
    arena_destroy(scratch);
}

bool rewrite_outputs(Builder *builder, Node *node, Value *const *replacements) {
    if (builder->error) {
        error_free(builder_take_error(builder));
        return false;
    }
    for (int port = 0; port < node->output_count; port++) {
        Value *replacement = replacements[port];
        if (!*replacement->name && replacement->producer)
            replacement->name = node->outputs[port]->name;
        value_replace(node->outputs[port], replacement);
    }
    remove_with_unread_producers(node, node->output_count > 0 ? replacements[0]->producer : NULL);
    return true;
}

bool rewrite_as(Builder *builder, Node *node, Value *replacement) {
    return node->output_count == 1 && rewrite_outputs(builder, node, &replacement);
}

bool rewrite_as_existing(Node *node, Value *replacement) {
    return rewrite_as(&(Builder){.graph = node->graph}, node, replacement);
}
