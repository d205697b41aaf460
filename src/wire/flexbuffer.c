#include "wire/flexbuffer.h"

#include <stdlib.h>

enum {
    TYPE_NULL,
    TYPE_INT,
    TYPE_UINT,
    TYPE_FLOAT,
    TYPE_KEY,
    TYPE_STRING,
    TYPE_INDIRECT_INT,
    TYPE_INDIRECT_FLOAT = 8,
    TYPE_MAP,
    TYPE_VECTOR,
    TYPE_VECTOR_INT,
    TYPE_VECTOR_STRING = 15,
    TYPE_VECTOR_INT2,
    TYPE_VECTOR_FLOAT4 = 24,
    TYPE_BLOB,
    TYPE_BOOL,
    TYPE_VECTOR_BOOL = 36,
};

enum { MAX_KEY_SIZE = 1024, NUMBER_TYPE_COUNT = 3, BUILT_WIDTH = 8, BUILT_WIDTH_CODE = 3 };

#define INVALID ((Flex){FLEX_INVALID})

static bool read_unsigned(Bytes buffer, int64_t position, int width, uint64_t *out_number) {
    *out_number = 0;
    if (position < 0 || position + width > (int64_t)buffer.size)
        return false;
    memcpy(out_number, buffer.data + position, width);
    return true;
}

// Offsets lead backwards. Negative on failure.
static int64_t follow(Bytes buffer, int64_t position, int width) {
    uint64_t distance = 0;
    if (!read_unsigned(buffer, position, width, &distance) || distance > (uint64_t)position)
        return -1;
    return position - (int64_t)distance;
}

static bool is_width(uint64_t width) {
    return width == 1 || width == 2 || width == 4 || width == 8;
}

static Flex read_number(Bytes buffer, int64_t position, int width, int type) {
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } number;
    if (!read_unsigned(buffer, position, width, &number.bits))
        return INVALID;
    if (type == TYPE_FLOAT)
        return width < 4 ? INVALID : (Flex){FLEX_FLOAT, .real = width == 4 ? number.narrow : number.wide};
    int spare = type == TYPE_INT ? 64 - 8 * width : 0;
    int64_t integer = (int64_t)(number.bits << spare) >> spare;
    return (Flex){FLEX_INT, integer, (double)integer};
}

static Flex read_key(Bytes buffer, int64_t position) {
    const uint8_t *start = buffer.data + position;
    const uint8_t *end = memchr(start, 0, MIN(buffer.size - position, MAX_KEY_SIZE));
    return end ? (Flex){FLEX_TEXT, .bytes = {start, end - start}} : INVALID;
}

static Flex read_bytes(Bytes buffer, int64_t position, int width, FlexKind kind) {
    uint64_t size = 0;
    if (!read_unsigned(buffer, position - width, width, &size) || size > buffer.size - position)
        return INVALID;
    return (Flex){kind, .bytes = {buffer.data + position, size}};
}

static Flex read_collection(Bytes buffer, int64_t position, int width, int type) {
    uint64_t count = 0;
    int item_type = type == TYPE_VECTOR_BOOL ? TYPE_BOOL : MAX(type - TYPE_VECTOR, 0);
    if (type >= TYPE_VECTOR_INT2 && type <= TYPE_VECTOR_FLOAT4) {
        count = 2 + (type - TYPE_VECTOR_INT2) / NUMBER_TYPE_COUNT;
        item_type = TYPE_INT + (type - TYPE_VECTOR_INT2) % NUMBER_TYPE_COUNT;
    } else if (!read_unsigned(buffer, position - width, width, &count)) {
        return INVALID;
    }
    if (count > INT32_MAX || count * (width + (item_type == 0)) > buffer.size - position)
        return INVALID;
    return (Flex){type == TYPE_MAP ? FLEX_MAP : FLEX_VECTOR,
                  .count = (int)count,
                  .buffer = buffer,
                  .position = position,
                  .width = width,
                  .item_type = item_type};
}

// A packed type also tells the width of what an offset leads to.
static Flex read_value(Bytes buffer, int64_t position, int width, int packed_type) {
    int type = packed_type >> 2;
    int inner_width = 1 << (packed_type & 3);
    if (type == TYPE_NULL)
        return (Flex){FLEX_NULL};
    if (type <= TYPE_FLOAT || type == TYPE_BOOL)
        return read_number(buffer, position, width, type);
    int64_t target = follow(buffer, position, width);
    if (target < 0 || (type > TYPE_BOOL && type != TYPE_VECTOR_BOOL))
        return INVALID;
    if (type == TYPE_KEY)
        return read_key(buffer, target);
    if (type == TYPE_STRING || type == TYPE_BLOB)
        return read_bytes(buffer, target, inner_width, type == TYPE_STRING ? FLEX_TEXT : FLEX_BLOB);
    if (type <= TYPE_INDIRECT_FLOAT)
        return read_number(buffer, target, inner_width, type - TYPE_INDIRECT_INT + TYPE_INT);
    return read_collection(buffer, target, inner_width, type);
}

Flex flex_root(Bytes bytes) {
    if (bytes.size < 3 || !is_width(bytes.data[bytes.size - 1]))
        return INVALID;
    int width = bytes.data[bytes.size - 1];
    return read_value(bytes, (int64_t)bytes.size - 2 - width, width, bytes.data[bytes.size - 2]);
}

Flex flex_item(const Flex *collection, int index) {
    if (index < 0 || index >= collection->count)
        return INVALID;
    int width = collection->width;
    int64_t types = collection->position + (int64_t)collection->count * width;
    // A typed vector does not tell how wide its strings' sizes are. Writers make them as wide as its own.
    int packed_type = collection->item_type ? collection->item_type << 2 | __builtin_ctz(width)
                                            : collection->buffer.data[types + index];
    return read_value(collection->buffer, collection->position + (int64_t)index * width, width, packed_type);
}

const char *flex_key(const Flex *map, int index) {
    int64_t width = map->width;
    uint64_t key_width = 0;
    if (map->kind != FLEX_MAP || index < 0 || index >= map->count ||
        !read_unsigned(map->buffer, map->position - 2 * width, map->width, &key_width) ||
        !is_width(key_width))
        return NULL;
    int64_t keys = follow(map->buffer, map->position - 3 * width, map->width);
    if (keys < 0)
        return NULL;
    Flex key = read_value(map->buffer, keys + index * (int64_t)key_width, (int)key_width, TYPE_KEY << 2);
    return (const char *)key.bytes.data;
}

// ---- Building. Everything has the greatest width. ----

typedef struct Output {
    uint8_t *data; // zeroed
    int64_t size;
} Output;

static int64_t put_word(Output *output, int64_t word) {
    int64_t position = round_up(output->size, BUILT_WIDTH);
    memcpy(output->data + position, &word, BUILT_WIDTH);
    output->size = position + BUILT_WIDTH;
    return output->size;
}

static void put_offset(Output *output, int64_t target) {
    put_word(output, round_up(output->size, BUILT_WIDTH) - target);
}

// As a string, whose letters are a key too.
static int64_t put_text(Output *output, const char *text) {
    int64_t position = put_word(output, (int64_t)strlen(text));
    memcpy(output->data + position, text, strlen(text) + 1);
    output->size += (int64_t)strlen(text) + 1;
    return position;
}

static void put_type(Output *output, int type) {
    output->data[output->size++] = (uint8_t)(type << 2 | BUILT_WIDTH_CODE);
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const FlexEntry *)a)->key, ((const FlexEntry *)b)->key);
}

static void put_values(Output *output, const FlexEntry *entries, int count, const int64_t *texts) {
    for (int i = 0; i < count; i++) {
        int64_t word = entries[i].integer;
        if (entries[i].kind == FLEX_FLOAT)
            memcpy(&word, &entries[i].real, sizeof word);
        put_word(output, entries[i].kind == FLEX_TEXT ? output->size - texts[i] : word);
    }
    for (int i = 0; i < count; i++)
        put_type(output, entries[i].kind == FLEX_TEXT    ? TYPE_STRING
                         : entries[i].kind == FLEX_FLOAT ? TYPE_FLOAT
                                                         : TYPE_INT);
}

Bytes flex_build_map(Arena *arena, FlexEntry *entries, int count) {
    const size_t overhead = (size_t)8 * BUILT_WIDTH; // at most, of the map and of each entry
    size_t room = overhead;
    for (int i = 0; i < count; i++)
        room +=
            overhead + strlen(entries[i].key) + (entries[i].kind == FLEX_TEXT ? strlen(entries[i].text) : 0);
    Output output = {arena_allocate(arena, room, 1)};
    if (count > 0)
        qsort(entries, count, sizeof *entries, compare_keys);
    int64_t *keys = ARENA_ARRAY(arena, int64_t, count);
    int64_t *texts = ARENA_ARRAY(arena, int64_t, count);
    for (int i = 0; i < count; i++) {
        keys[i] = put_text(&output, entries[i].key);
        texts[i] = entries[i].kind == FLEX_TEXT ? put_text(&output, entries[i].text) : 0;
    }
    int64_t key_vector = put_word(&output, count);
    for (int i = 0; i < count; i++)
        put_offset(&output, keys[i]);
    put_offset(&output, key_vector);
    put_word(&output, BUILT_WIDTH);
    int64_t map = put_word(&output, count);
    put_values(&output, entries, count, texts);
    put_offset(&output, map);
    put_type(&output, TYPE_MAP);
    output.data[output.size++] = BUILT_WIDTH;
    return (Bytes){output.data, output.size};
}
