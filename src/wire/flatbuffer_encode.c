// Offsets lead forwards, so a table is written before what it refers to, and is patched afterwards.
#include "base/map.h"
#include "wire/flatbuffer.h"

enum { WORD = 4, WIDEST = 8, LAYOUT_HEADER_ENTRIES = 2, FIRST_CAPACITY = 1 << 12 };

typedef struct Bulk {
    size_t reference;
    Bytes bytes;
} Bulk;

// A vtable: its size, the table's size, and the offset of each slot.
typedef struct Layout {
    uint16_t entries[LAYOUT_HEADER_ENTRIES + FLAT_MAX_SLOTS];
    size_t position;
    struct Layout *next;
} Layout;

typedef struct Encoder {
    Arena *arena;
    int variant;
    uint8_t *data; // zero past `size`
    size_t size;
    size_t capacity;
    VECTOR(Bulk) bulk;
    Map layouts; // lists of those written, by schema
} Encoder;

typedef VECTOR(const void *) Tables;

// The first position from `position` that is `phase` past a multiple of `alignment`.
static size_t align(size_t position, size_t alignment, size_t phase) {
    return position + (alignment + phase - position % alignment) % alignment;
}

static size_t reserve(Encoder *encoder, size_t size, size_t alignment, size_t phase) {
    size_t position = align(encoder->size, alignment, phase);
    if (position + size > encoder->capacity) {
        encoder->capacity = 2 * (position + size);
        encoder->data =
            memcpy(arena_allocate(encoder->arena, encoder->capacity, 1), encoder->data, encoder->size);
    }
    encoder->size = position + size;
    return position;
}

static void put_word(Encoder *encoder, size_t position, size_t number) {
    uint32_t word = (uint32_t)number;
    memcpy(encoder->data + position, &word, WORD);
}

static size_t put_bytes(Encoder *encoder, Bytes bytes, size_t alignment, size_t phase) {
    size_t position = reserve(encoder, bytes.size, alignment, phase);
    memcpy(encoder->data + position, bytes.data, bytes.size);
    return position;
}

static size_t put_array(Encoder *encoder, size_t count, Bytes bytes, size_t item_width) {
    size_t position = reserve(encoder, WORD, MAX(item_width, WORD), item_width > WORD ? WORD : 0);
    put_word(encoder, position, count);
    put_bytes(encoder, bytes, 1, 0);
    return position;
}

static bool is_present(const Encoder *encoder, const FlatField *field, const void *member) {
    if (!flat_field_is_in(field, encoder->variant))
        return false;
    if (field->label != FLAT_SINGLE)
        return field->type == FLAT_TABLE ? ((const Tables *)member)->items
                                         : ((const FlatArray *)member)->data;
    switch (field->type) {
    case FLAT_TEXT:
    case FLAT_TABLE:
        return *(const void *const *)member;
    case FLAT_UNION:
        return ((const FlatUnion *)member)->tag != 0;
    case FLAT_FLOAT:
        return memcmp(member, &(uint32_t){0}, sizeof(float)) != 0;
    default:
        return *(const int64_t *)member != field->fallback;
    }
}

static Layout plan_layout(const Encoder *encoder, const FlatSchema *schema, const char *table) {
    size_t widths[FLAT_MAX_SLOTS] = {0};
    for (int i = 0; i < schema->field_count; i++) {
        const FlatField *field = &schema->fields[i];
        if (!is_present(encoder, field, table + field->offset))
            continue;
        widths[field->slot] = field->label == FLAT_SINGLE ? flat_width(field->type) : WORD;
        if (field->type == FLAT_UNION) {
            widths[field->slot] = 1;
            widths[field->slot + 1] = ((const FlatUnion *)(table + field->offset))->table ? WORD : 0;
        }
    }
    // The table begins a word before an aligned place, so the widest fields go first, with no padding.
    Layout layout = {{LAYOUT_HEADER_ENTRIES * sizeof(uint16_t), WORD}};
    for (size_t width = WIDEST; width > 0; width /= 2) {
        for (int slot = 0; slot < FLAT_MAX_SLOTS; slot++) {
            if (widths[slot] != width)
                continue;
            layout.entries[LAYOUT_HEADER_ENTRIES + slot] = layout.entries[1];
            layout.entries[0] = MAX(layout.entries[0], (LAYOUT_HEADER_ENTRIES + slot + 1) * sizeof(uint16_t));
            layout.entries[1] += width;
        }
    }
    return layout;
}

static size_t put_layout(Encoder *encoder, const FlatSchema *schema, Layout layout) {
    layout.next = map_get_address(&encoder->layouts, schema);
    for (const Layout *known = layout.next; known; known = known->next) {
        if (memcmp(known->entries, layout.entries, sizeof layout.entries) == 0)
            return known->position;
    }
    layout.position = put_bytes(encoder, (Bytes){(const uint8_t *)layout.entries, layout.entries[0]}, 2, 0);
    map_put_address(encoder->arena, &encoder->layouts, schema,
                    arena_copy(encoder->arena, &layout, sizeof layout));
    return layout.position;
}

static size_t put_table(Encoder *encoder, const void *table);

static void refer(Encoder *encoder, size_t reference, size_t target) {
    put_word(encoder, reference, target - reference);
}

static size_t put_tables(Encoder *encoder, const Tables *tables) {
    size_t position = reserve(encoder, (size_t)(tables->count + 1) * WORD, WORD, 0);
    put_word(encoder, position, tables->count);
    for (int i = 0; i < tables->count; i++)
        refer(encoder, position + (size_t)(i + 1) * WORD, put_table(encoder, tables->items[i]));
    return position;
}

static void put_field(Encoder *encoder, const FlatField *field, const void *member, size_t table,
                      const Layout *layout) {
    const uint16_t *offsets = &layout->entries[LAYOUT_HEADER_ENTRIES + field->slot];
    size_t position = table + offsets[0];
    const FlatArray *array = member;
    if (field->label == FLAT_BULK) {
        VECTOR_PUSH(encoder->arena, &encoder->bulk, (Bulk){position, flat_bytes(*array)});
    } else if (field->label == FLAT_REPEATED && field->type == FLAT_TABLE) {
        refer(encoder, position, put_tables(encoder, member));
    } else if (field->label == FLAT_REPEATED) {
        // Bytes may hold anything, such as another buffer.
        size_t alignment = field->type == FLAT_UINT8 ? WIDEST : flat_width(field->type);
        refer(encoder, position, put_array(encoder, array->count, flat_bytes(*array), alignment));
    } else if (field->type == FLAT_TEXT) {
        const char *text = *(const char *const *)member;
        refer(encoder, position,
              put_array(encoder, strlen(text), (Bytes){(const uint8_t *)text, strlen(text) + 1}, 1));
    } else if (field->type == FLAT_TABLE) {
        refer(encoder, position, put_table(encoder, *(const void *const *)member));
    } else if (field->type == FLAT_UNION) {
        const FlatUnion *choice = member;
        encoder->data[position] = (uint8_t)choice->tag;
        if (choice->table)
            refer(encoder, table + offsets[1], put_table(encoder, choice->table));
    } else {
        memcpy(encoder->data + position, member, flat_width(field->type));
    }
}

static size_t put_opaque(Encoder *encoder, const FlatOpaque *opaque) {
    size_t layout = put_bytes(encoder, opaque->layout, 2, 0);
    size_t position = put_bytes(encoder, opaque->content, WIDEST, opaque->phase);
    put_word(encoder, position, position - layout);
    return position;
}

static size_t put_table(Encoder *encoder, const void *table) {
    const FlatSchema *schema = *(const FlatSchema *const *)table;
    if (!schema)
        return put_opaque(encoder, table);
    Layout layout = plan_layout(encoder, schema, table);
    size_t layout_position = put_layout(encoder, schema, layout);
    size_t position = reserve(encoder, layout.entries[1], WIDEST, WORD);
    put_word(encoder, position, position - layout_position);
    for (int i = 0; i < schema->field_count; i++) {
        const FlatField *field = &schema->fields[i];
        const char *member = (const char *)table + field->offset;
        if (is_present(encoder, field, member))
            put_field(encoder, field, member, position, &layout);
    }
    return position;
}

// Its length comes just before an aligned place.
static size_t place_bulk(size_t position) {
    return align(position, FLAT_BULK_ALIGNMENT, FLAT_BULK_ALIGNMENT - WORD);
}

FlatEncoding flat_encode(Arena *arena, const void *root, int variant, const char *identifier) {
    Encoder encoder = {arena, variant, arena_allocate(arena, FIRST_CAPACITY, 1), WORD, FIRST_CAPACITY};
    put_bytes(&encoder, (Bytes){(const uint8_t *)identifier, FLAT_IDENTIFIER_SIZE}, 1, 0);
    refer(&encoder, 0, put_table(&encoder, root));
    FlatEncoding encoding = {{encoder.data, encoder.size}, .size = encoder.size};
    Map placed = {0}; // what shares its bytes is written once
    for (int i = 0; i < encoder.bulk.count; i++) {
        Bytes bytes = encoder.bulk.items[i].bytes;
        Bulk *first = map_get_address(&placed, bytes.data);
        if (!first || first->bytes.size != bytes.size) {
            first = arena_copy(arena, &(Bulk){place_bulk(encoding.size), bytes}, sizeof(Bulk));
            map_put_address(arena, &placed, bytes.data, first);
            VECTOR_PUSH(arena, &encoding.bulk, bytes);
            encoding.size = first->reference + WORD + bytes.size;
        }
        refer(&encoder, encoder.bulk.items[i].reference, first->reference);
    }
    return encoding;
}

void flat_write(const FlatEncoding *encoding, FILE *stream) {
    static const uint8_t padding[FLAT_BULK_ALIGNMENT];
    size_t position = fwrite(encoding->head.data, 1, encoding->head.size, stream);
    for (int i = 0; i < encoding->bulk.count; i++) {
        Bytes bytes = encoding->bulk.items[i];
        position += fwrite(padding, 1, place_bulk(position) - position, stream);
        position += fwrite(&(uint32_t){(uint32_t)bytes.size}, 1, WORD, stream);
        position += fwrite(bytes.data, 1, bytes.size, stream);
    }
}
