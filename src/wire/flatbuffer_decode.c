#include <inttypes.h>

#include "wire/flatbuffer.h"

enum {
    WORD = 4,
    LAYOUT_HEADER = 4,
    // What is decoded may outweigh the input by so much. Honest writers share little, and a table's struct is
    // at most about ten times its size there.
    MAX_GROWTH = 64,
    SPARE_BUDGET = 1 << 20,
    OPAQUE_REACH = 1 << 16,
};

typedef struct Decoder {
    Arena *arena;
    Bytes bytes;
    int variant;
    int64_t budget;
} Decoder;

// Where a table and its layout (the vtable) are.
typedef struct Place {
    int64_t table;
    int64_t layout;
    int64_t layout_size;
} Place;

typedef VECTOR(void *) Tables;

static bool is_inside(const Decoder *decoder, int64_t position, int64_t size) {
    return position >= 0 && position + size <= (int64_t)decoder->bytes.size;
}

static Error *check_inside(const Decoder *decoder, int64_t position, int64_t size) {
    REQUIRE(position >= 0, "the file is damaged: it refers to a place before its start");
    REQUIRE(is_inside(decoder, position, size),
            "the file is truncated or damaged: it has %zu bytes, but refers to byte %" PRId64,
            decoder->bytes.size, position + size);
    return NULL;
}

static int64_t peek(const Decoder *decoder, int64_t position, FlatType type) {
    return flat_int((FlatArray){decoder->bytes.data + position, 1, type}, 0);
}

static Error *read_number(const Decoder *decoder, int64_t position, FlatType type, int64_t *out_number) {
    TRY(check_inside(decoder, position, (int64_t)flat_width(type)));
    *out_number = peek(decoder, position, type);
    return NULL;
}

static Error *follow(const Decoder *decoder, int64_t position, int64_t *out_target) {
    TRY(read_number(decoder, position, FLAT_UINT32, out_target));
    *out_target += position;
    return NULL;
}

static Error *charge(Decoder *decoder, size_t bytes) {
    decoder->budget -= (int64_t)bytes;
    REQUIRE(decoder->budget >= 0, "the file is damaged: it refers to the same parts over and over");
    return NULL;
}

static Error *find_table(const Decoder *decoder, int64_t reference, Place *out_place) {
    int64_t distance = 0;
    TRY(follow(decoder, reference, &out_place->table));
    TRY(read_number(decoder, out_place->table, FLAT_INT32, &distance));
    out_place->layout = out_place->table - distance;
    TRY(read_number(decoder, out_place->layout, FLAT_UINT16, &out_place->layout_size));
    REQUIRE(out_place->layout_size >= LAYOUT_HEADER, "the file is damaged: a table has no layout");
    return check_inside(decoder, out_place->layout, out_place->layout_size);
}

// 0 if it is absent.
static int64_t find_slot(const Decoder *decoder, const Place *place, int slot) {
    int entry = LAYOUT_HEADER + 2 * slot;
    int64_t offset = entry + 2 <= place->layout_size ? peek(decoder, place->layout + entry, FLAT_UINT16) : 0;
    return offset ? place->table + offset : 0;
}

static Error *find_array(const Decoder *decoder, int64_t reference, FlatType type, FlatArray *out_array) {
    int64_t start = 0;
    int64_t count = 0;
    TRY(follow(decoder, reference, &start));
    TRY(read_number(decoder, start, FLAT_UINT32, &count));
    TRY(check_inside(decoder, start + WORD, count * (int64_t)flat_width(type)));
    REQUIRE(count <= INT32_MAX, "the file is damaged: an array has %" PRId64 " items", count);
    *out_array = (FlatArray){decoder->bytes.data + start + WORD, count, type};
    return NULL;
}

static Error *decode_text(Decoder *decoder, int64_t reference, const char **out_text) {
    FlatArray letters = {0};
    TRY(find_array(decoder, reference, FLAT_UINT8, &letters));
    int64_t terminator = 0;
    TRY(read_number(decoder, (const uint8_t *)letters.data - decoder->bytes.data + letters.count, FLAT_UINT8,
                    &terminator));
    REQUIRE(terminator == 0, "the file is damaged: a text has no end");
    *out_text = letters.data;
    return charge(decoder, letters.count);
}

// Offsets are relative, so they stay right if what they lead to is kept too. Which fields are offsets cannot
// be known: any that could lead to a nearby array is taken for one.
static int64_t find_opaque_end(const Decoder *decoder, const Place *place) {
    int64_t end = place->table + MAX(peek(decoder, place->layout + 2, FLAT_UINT16), WORD);
    for (int slot = 0; slot < FLAT_MAX_SLOTS; slot++) {
        int64_t field = find_slot(decoder, place, slot);
        if (!field || field % WORD != 0 || !is_inside(decoder, field, WORD))
            continue;
        int64_t target = field + peek(decoder, field, FLAT_UINT32);
        if (target % WORD != 0 || !is_inside(decoder, target, WORD))
            continue;
        int64_t array_end = target + (peek(decoder, target, FLAT_UINT32) + 1) * (int64_t)sizeof(int64_t);
        if (array_end - place->table <= OPAQUE_REACH)
            end = MAX(end, array_end);
    }
    return MIN(end, (int64_t)decoder->bytes.size);
}

static Error *decode_opaque(Decoder *decoder, int64_t reference, const void **out_table) {
    Place place = {0};
    TRY(find_table(decoder, reference, &place));
    FlatOpaque *opaque = ARENA_NEW(decoder->arena, FlatOpaque);
    opaque->layout = (Bytes){decoder->bytes.data + place.layout, place.layout_size};
    opaque->content =
        (Bytes){decoder->bytes.data + place.table, find_opaque_end(decoder, &place) - place.table};
    opaque->phase = place.table % sizeof(int64_t);
    *out_table = opaque;
    return charge(decoder, sizeof *opaque + opaque->layout.size + opaque->content.size);
}

static Error *decode_table(Decoder *decoder, const FlatSchema *schema, int64_t reference, void **out_table);

static Error *decode_union(Decoder *decoder, const FlatField *field, const Place *place, FlatUnion *member) {
    int64_t tag = 0;
    TRY(read_number(decoder, find_slot(decoder, place, field->slot), FLAT_UINT8, &tag));
    member->tag = (int)tag;
    int64_t reference = find_slot(decoder, place, field->slot + 1);
    if (tag == 0 || !reference)
        return NULL;
    if (tag >= field->tag_count || !field->schema[tag].name)
        return decode_opaque(decoder, reference, &member->table);
    return decode_table(decoder, &field->schema[tag], reference, (void **)&member->table);
}

static Error *decode_tables(Decoder *decoder, const FlatSchema *schema, int64_t reference, Tables *tables) {
    FlatArray references = {0};
    TRY(find_array(decoder, reference, FLAT_TABLE, &references));
    TRY(charge(decoder, references.count * sizeof(void *)));
    int count = (int)references.count;
    *tables = (Tables){ARENA_ARRAY(decoder->arena, void *, count), count, count};
    int64_t start = (const uint8_t *)references.data - decoder->bytes.data;
    for (int i = 0; i < count; i++)
        TRY(decode_table(decoder, schema, start + (int64_t)i * WORD, &tables->items[i]));
    return NULL;
}

static Error *decode_field(Decoder *decoder, const FlatField *field, const Place *place, void *member) {
    int64_t position = find_slot(decoder, place, field->slot);
    if (!position || !flat_field_is_in(field, decoder->variant))
        return NULL;
    if (field->label != FLAT_SINGLE && field->type == FLAT_TABLE)
        return decode_tables(decoder, field->schema, position, member);
    if (field->label != FLAT_SINGLE) {
        TRY(find_array(decoder, position, field->type, member));
        return field->label == FLAT_BULK ? NULL : charge(decoder, flat_bytes(*(FlatArray *)member).size);
    }
    switch (field->type) {
    case FLAT_TEXT:
        return decode_text(decoder, position, member);
    case FLAT_TABLE:
        return decode_table(decoder, field->schema, position, member);
    case FLAT_UNION:
        return decode_union(decoder, field, place, member);
    case FLAT_FLOAT:
        TRY(check_inside(decoder, position, sizeof(float)));
        memcpy(member, decoder->bytes.data + position, sizeof(float));
        return NULL;
    default:
        return read_number(decoder, position, field->type, member);
    }
}

static Error *decode_table(Decoder *decoder, const FlatSchema *schema, int64_t reference, void **out_table) {
    Place place = {0};
    TRY(find_table(decoder, reference, &place));
    TRY(charge(decoder, schema->size));
    char *table = flat_create(decoder->arena, schema);
    for (int i = 0; i < schema->field_count; i++)
        TRY(decode_field(decoder, &schema->fields[i], &place, table + schema->fields[i].offset));
    *out_table = table;
    return NULL;
}

Error *flat_decode(Arena *arena, const FlatSchema *schema, int variant, Bytes bytes, void **out_root) {
    Decoder decoder = {arena, bytes, variant, (int64_t)bytes.size * MAX_GROWTH + SPARE_BUDGET};
    return decode_table(&decoder, schema, 0, out_root);
}
