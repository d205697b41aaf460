// FlatBuffers, with no knowledge of models. A schema is a table that maps slots to the members of a C struct,
// and a decoded table is such a struct, beginning with a pointer to its schema.
//
// Arrays and texts are views of the input, so mapped weights stay on disk. Schemas that differ a little are
// described once, as variants: each is a bit, and a field may belong to only some.
#pragma once

#include <stdio.h>

#include "base/vector.h"

enum { FLAT_IDENTIFIER_SIZE = 4, FLAT_BULK_ALIGNMENT = 16, FLAT_MAX_SLOTS = 32 };

typedef struct FlatSchema FlatSchema;

// The member of any integer is an int64_t.
typedef enum FlatType {
    FLAT_BOOL,
    FLAT_INT8,
    FLAT_UINT8,
    FLAT_UINT16,
    FLAT_INT32,
    FLAT_UINT32,
    FLAT_INT64,
    FLAT_UINT64,
    FLAT_FLOAT, // float
    FLAT_TEXT,  // const char *, NULL if it is absent
    FLAT_TABLE, // a pointer, NULL if it is absent
    FLAT_UNION, // FlatUnion; the tag has the field's slot, and the table the next
} FlatType;

typedef enum FlatLabel {
    FLAT_SINGLE,
    FLAT_REPEATED, // a FlatArray of numbers, or a VECTOR of tables
    FLAT_BULK,     // a FlatArray of bytes, which is written last, aligned and without a copy
} FlatLabel;

// Numbers end to end, perhaps unaligned.
typedef struct FlatArray {
    const void *data; // NULL if it is absent
    int64_t count;
    FlatType type;
} FlatArray;

typedef struct FlatUnion {
    int tag;
    const void *table; // a FlatOpaque if the schema lacks the tag
} FlatUnion;

typedef struct FlatField {
    const char *name;
    size_t offset;
    int slot;
    FlatLabel label;
    FlatType type;
    int fallback;             // of an integer that is absent
    const FlatSchema *schema; // of a table; for a union, an array by tag, with gaps
    int tag_count;
    int variants; // 0 for all
} FlatField;

// No schema contains itself, so nothing nests deeper than the schemas do.
struct FlatSchema {
    const char *name;
    size_t size;
    const FlatField *fields;
    int field_count;
};

// For schemas that have no struct of their own: the members go by slot.
typedef struct FlatRecord {
    const FlatSchema *schema;
    union FlatMember {
        int64_t integer;
        float real;
        const char *text;
        FlatArray array;
    } members[];
} FlatRecord;

// A table of an unknown kind, as it lay in the input.
typedef struct FlatOpaque {
    const FlatSchema *schema; // NULL
    Bytes layout;
    Bytes content;
    size_t phase; // its position, modulo the widest alignment
} FlatOpaque;

// clang-format off
#define FLAT_FIELD(Table, member, slot, label, ...) \
    {#member, offsetof(Table, member), slot, FLAT_##label, FLAT_##__VA_ARGS__}
#define FLAT_SCHEMA(name, Table, fields) {name, sizeof(Table), fields, COUNT_OF(fields)}
#define FLAT_MEMBER_OFFSET(slot) (sizeof(FlatRecord) + (slot) * sizeof(union FlatMember))
// clang-format on

// A table with every field absent.
void *flat_create(Arena *arena, const FlatSchema *schema);
// In the input, where anything but a number is an offset.
size_t flat_width(FlatType type);
int64_t flat_int(FlatArray array, int64_t index);

static inline bool flat_field_is_in(const FlatField *field, int variant) {
    return field->variants == 0 || (field->variants & variant);
}

static inline Bytes flat_bytes(FlatArray array) {
    return (Bytes){array.data, (size_t)array.count * flat_width(array.type)};
}

static inline FlatArray flat_array_of(Bytes bytes) {
    return (FlatArray){bytes.data, (int64_t)bytes.size, FLAT_UINT8};
}

FlatArray flat_pack(Arena *arena, FlatType type, const int64_t *integers, int count);
int64_t *flat_unpack(Arena *arena, FlatArray integers);

bool flat_has_identifier(Bytes bytes, const char *identifier);
// The result borrows from the bytes. Time and memory are in proportion to their size, however offsets alias.
Error *flat_decode(Arena *arena, const FlatSchema *schema, int variant, Bytes bytes, void **out_root);

// All but the bulk is in memory.
typedef struct FlatEncoding {
    Bytes head;
    VECTOR(Bytes) bulk;
    size_t size; // of the whole; past INT32_MAX it is no valid FlatBuffer
} FlatEncoding;

FlatEncoding flat_encode(Arena *arena, const void *root, int variant, const char *identifier);
// The stream's failures are left for the caller to find.
void flat_write(const FlatEncoding *encoding, FILE *stream);
