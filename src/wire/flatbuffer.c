#include "wire/flatbuffer.h"

void *flat_create(Arena *arena, const FlatSchema *schema) {
    char *table = arena_allocate(arena, 1, schema->size);
    *(const FlatSchema **)table = schema;
    for (int i = 0; i < schema->field_count; i++) {
        if (schema->fields[i].fallback != 0)
            *(int64_t *)(table + schema->fields[i].offset) = schema->fields[i].fallback;
    }
    return table;
}

size_t flat_width(FlatType type) {
    return type <= FLAT_UINT8                          ? 1
           : type == FLAT_UINT16                       ? 2
           : type == FLAT_INT64 || type == FLAT_UINT64 ? 8
                                                       : 4;
}

int64_t flat_int(FlatArray array, int64_t index) {
    size_t width = flat_width(array.type);
    int64_t bits = 0;
    memcpy(&bits, (const char *)array.data + index * width, width);
    switch (array.type) {
    case FLAT_BOOL:
        return bits != 0;
    case FLAT_INT8:
        return (int8_t)bits;
    case FLAT_INT32:
        return (int32_t)bits;
    default:
        return bits;
    }
}

FlatArray flat_pack(Arena *arena, FlatType type, const int64_t *integers, int count) {
    size_t width = flat_width(type);
    char *data = arena_allocate(arena, count, width);
    for (int i = 0; i < count; i++)
        memcpy(data + i * width, &integers[i], width);
    return (FlatArray){data, count, type};
}

int64_t *flat_unpack(Arena *arena, FlatArray integers) {
    int64_t *items = ARENA_ARRAY(arena, int64_t, integers.count);
    for (int64_t i = 0; i < integers.count; i++)
        items[i] = flat_int(integers, i);
    return items;
}

bool flat_has_identifier(Bytes bytes, const char *identifier) {
    return bytes.size >= sizeof(uint32_t) + FLAT_IDENTIFIER_SIZE &&
           memcmp(bytes.data + sizeof(uint32_t), identifier, FLAT_IDENTIFIER_SIZE) == 0;
}
