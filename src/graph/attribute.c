#include "graph/attribute.h"

const Attribute *attribute_find(AttributeList attributes, const char *name) {
    for (int i = 0; i < attributes.count; i++) {
        if (text_equal(attributes.items[i].name, name))
            return &attributes.items[i];
    }
    return NULL;
}

static const Tensor *copy_tensor(Arena *arena, const Tensor *tensor) {
    Tensor *copy = arena_copy(arena, tensor, sizeof *tensor);
    if (tensor->data && tensor_count(tensor) <= SMALL_TENSOR_ELEMENTS) {
        copy->data = arena_copy(arena, tensor->data, tensor_bytes(tensor));
        copy->is_mapped = false;
    }
    return copy;
}

static const char *const *copy_strings(Arena *arena, const char *const *strings, int count) {
    const char **copy = ARENA_ARRAY(arena, const char *, count);
    for (int i = 0; i < count; i++)
        copy[i] = arena_string(arena, strings[i]);
    return copy;
}

Attribute attribute_copy(Arena *arena, const Attribute *attribute) {
    Attribute copy = *attribute;
    copy.name = arena_string(arena, attribute->name);
    switch (attribute->kind) {
    case ATTRIBUTE_STRING:
        copy.string = arena_string(arena, attribute->string);
        break;
    case ATTRIBUTE_TENSOR:
        copy.tensor = copy_tensor(arena, attribute->tensor);
        break;
    case ATTRIBUTE_INTS:
        copy.integers = arena_copy(arena, attribute->integers, attribute->count * sizeof(int64_t));
        break;
    case ATTRIBUTE_FLOATS:
        copy.reals = arena_copy(arena, attribute->reals, attribute->count * sizeof(float));
        break;
    case ATTRIBUTE_STRINGS:
        copy.strings = copy_strings(arena, attribute->strings, attribute->count);
        break;
    default:
        break;
    }
    return copy;
}

static bool same_bytes(const void *a, const void *b, size_t size) {
    return size == 0 || memcmp(a, b, size) == 0;
}

static bool same_strings(const char *const *a, const char *const *b, int count) {
    for (int i = 0; i < count; i++) {
        if (!text_equal(a[i], b[i]))
            return false;
    }
    return true;
}

bool attribute_equal(const Attribute *a, const Attribute *b) {
    if (a->kind != b->kind || a->count != b->count || !text_equal(a->name, b->name))
        return false;
    switch (a->kind) {
    case ATTRIBUTE_INT:
        return a->integer == b->integer;
    case ATTRIBUTE_FLOAT:
        return same_bytes(&a->real, &b->real, sizeof(float));
    case ATTRIBUTE_STRING:
        return text_equal(a->string, b->string);
    case ATTRIBUTE_TENSOR:
        return a->tensor->data && b->tensor->data && tensor_equal(a->tensor, b->tensor);
    case ATTRIBUTE_INTS:
        return same_bytes(a->integers, b->integers, a->count * sizeof(int64_t));
    case ATTRIBUTE_FLOATS:
        return same_bytes(a->reals, b->reals, a->count * sizeof(float));
    case ATTRIBUTE_STRINGS:
        return same_strings(a->strings, b->strings, a->count);
    default:
        return false;
    }
}

const char *attribute_kind_name(AttributeKind kind) {
    static const char *const names[] = {
        [ATTRIBUTE_OPAQUE] = "of another kind",  [ATTRIBUTE_INT] = "an integer",
        [ATTRIBUTE_FLOAT] = "a float",           [ATTRIBUTE_STRING] = "a string",
        [ATTRIBUTE_TENSOR] = "a tensor",         [ATTRIBUTE_INTS] = "a list of integers",
        [ATTRIBUTE_FLOATS] = "a list of floats", [ATTRIBUTE_STRINGS] = "a list of strings",
        [ATTRIBUTE_REGION] = "a graph",
    };
    return names[kind];
}
