#include "formats/tensorflow/attributes.h"

// NULL if it cannot be a C string.
static const char *text_of(Arena *arena, Bytes bytes) {
    if (bytes.size == 0)
        return "";
    return memchr(bytes.data, 0, bytes.size) ? NULL : arena_text(arena, bytes.data, bytes.size);
}

static Attribute decode_strings(Arena *arena, const char *name, const TensorflowList *list) {
    const char **strings = ARENA_ARRAY(arena, const char *, list->s.count);
    for (int i = 0; i < list->s.count; i++) {
        strings[i] = text_of(arena, list->s.items[i]);
        if (!strings[i])
            return (Attribute){name};
    }
    return (Attribute){name, ATTRIBUTE_STRINGS, list->s.count, .strings = strings};
}

// An empty list does not tell of what, and is taken for one of integers.
static Attribute decode_list(Arena *arena, const char *name, const TensorflowList *list) {
    if (list->shape.count > 0 || list->tensor.count > 0 || list->func.count > 0)
        return (Attribute){name};
    if (list->s.count > 0)
        return decode_strings(arena, name, list);
    if (list->f.count > 0)
        return floats_attribute(name, (Floats){list->f.items, list->f.count});
    if (list->b.count > 0)
        return ints_attribute(name, (Ints){list->b.items, list->b.count});
    if (list->i.count > 0)
        return ints_attribute(name, (Ints){list->i.items, list->i.count});
    int64_t *dtypes = ARENA_ARRAY(arena, int64_t, list->type.count);
    for (int i = 0; i < list->type.count; i++)
        dtypes[i] = tensorflow_dtype(list->type.items[i]);
    return ints_attribute(name, (Ints){dtypes, list->type.count});
}

static Attribute decode_plain(Arena *arena, const char *name, const TensorflowAttribute *proto) {
    if (proto->list)
        return decode_list(arena, name, proto->list);
    if (PROTO_HAS(proto, i))
        return int_attribute(name, proto->i);
    if (PROTO_HAS(proto, b))
        return int_attribute(name, proto->b != 0);
    if (PROTO_HAS(proto, type))
        return int_attribute(name, tensorflow_dtype(proto->type));
    if (PROTO_HAS(proto, f))
        return float_attribute(name, proto->f);
    const char *text = PROTO_HAS(proto, s) ? text_of(arena, proto->s) : NULL;
    return text ? string_attribute(name, text) : (Attribute){name};
}

Error *tensorflow_decode_attribute(TensorDecoder *decoder, const TensorflowAttributeEntry *entry,
                                   Attribute *out_attribute) {
    const TensorflowAttribute *proto = entry->value;
    *out_attribute = proto ? decode_plain(decoder->arena, entry->key, proto) : (Attribute){entry->key};
    if (proto && (proto->tensor || proto->shape)) {
        Tensor *tensor = ARENA_NEW(decoder->arena, Tensor);
        TRY(error_context(proto->tensor ? tensorflow_decode_tensor(decoder, proto->tensor, tensor)
                                        : tensorflow_decode_shape(proto->shape, &tensor->shape),
                          "attribute '%s'", entry->key));
        *out_attribute = tensor_attribute(entry->key, tensor);
    }
    out_attribute->record = proto;
    return NULL;
}
