#include "formats/tensorflow/edit.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

TensorflowNode *proto_node_create(Arena *arena, const char *name, const char *op) {
    TensorflowNode *node = proto_create(arena, &tensorflow_node_schema);
    node->name = name;
    node->op = op;
    return node;
}

TensorflowNode *proto_node_copy(Arena *arena, const TensorflowNode *node) {
    TensorflowNode *copy = arena_copy(arena, node, sizeof *node);
    PROTO_CLEAR(copy, input);
    return copy;
}

void proto_node_become(TensorflowNode *node, const char *op) {
    node->op = op;
    PROTO_CLEAR(node, attr);
    PROTO_CLEAR(node, experimental_type);
}

void proto_node_become_constant(Arena *arena, TensorflowNode *node, const Tensor *tensor) {
    proto_node_become(node, "Const");
    proto_node_set_type(arena, node, "dtype", tensorflow_data_type(tensor->dtype));
    proto_node_set(arena, node, "value")->tensor = tensorflow_encode_tensor(arena, tensor);
}

void proto_attributes_remove(Arena *arena, TensorflowAttributes *attributes, const char *key) {
    TensorflowAttributes kept = {0};
    for (int i = 0; i < attributes->count; i++) {
        if (!text_equal(attributes->items[i]->key, key))
            VECTOR_PUSH(arena, &kept, attributes->items[i]);
    }
    *attributes = kept;
}

TensorflowAttribute *proto_node_set(Arena *arena, TensorflowNode *node, const char *key) {
    TensorflowAttributeEntry *entry = proto_create(arena, &tensorflow_attribute_entry_schema);
    entry->key = key;
    entry->value = proto_create(arena, &tensorflow_attribute_schema);
    proto_attributes_remove(arena, &node->attr, key);
    VECTOR_PUSH(arena, &node->attr, entry);
    return entry->value;
}

void proto_node_set_type(Arena *arena, TensorflowNode *node, const char *key, int64_t data_type) {
    TensorflowAttribute *attribute = proto_node_set(arena, node, key);
    PROTO_SET(attribute, type, data_type);
}

TensorflowList *proto_node_edit_list(Arena *arena, TensorflowNode *node, const char *key) {
    const TensorflowAttribute *former = tensorflow_find_attribute(node, key);
    TensorflowList *list = proto_create(arena, &tensorflow_list_schema);
    if (former && former->list) {
        const TensorflowList *from = former->list;
        for (int i = 0; i < from->s.count; i++)
            VECTOR_PUSH(arena, &list->s, from->s.items[i]);
        for (int i = 0; i < from->i.count; i++)
            VECTOR_PUSH(arena, &list->i, from->i.items[i]);
        for (int i = 0; i < from->type.count; i++)
            VECTOR_PUSH(arena, &list->type, from->type.items[i]);
        for (int i = 0; i < from->shape.count; i++)
            VECTOR_PUSH(arena, &list->shape, from->shape.items[i]);
    }
    return proto_node_set(arena, node, key)->list = list;
}

void proto_node_label(Arena *arena, TensorflowNode *node, const char *name) {
    proto_attributes_remove(arena, &node->attr, NAME_ATTRIBUTE);
    if (*name && !text_equal(name, node->name))
        proto_node_set(arena, node, NAME_ATTRIBUTE)->s = text_bytes(name);
}

void proto_node_declare_output(Arena *arena, TensorflowNode *node, int port, int position, const char *name) {
    TensorflowList *list = proto_node_edit_list(arena, node, OUTPUTS_ATTRIBUTE);
    VECTOR_PUSH(arena, &list->s, text_bytes(name));
    VECTOR_PUSH(arena, &list->i, port);
    VECTOR_PUSH(arena, &list->i, position);
}

const char *proto_free_name(Arena *arena, const Map *taken, const char *wanted) {
    char *name = arena_format(arena, "%s%s", *wanted && strchr(ALPHANUMERIC ".", *wanted) ? "" : "x", wanted);
    for (char *rest = name; *(rest += strspn(rest, ALPHANUMERIC "._/->"));)
        *rest = '_';
    const char *free_name = name;
    for (size_t number = 1; map_get(taken, free_name); number = MAX(number + 1, taken->count))
        free_name = arena_format(arena, "%s__%zu", name, number);
    return free_name;
}
