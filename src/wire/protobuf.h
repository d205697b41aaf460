// Protocol buffers, with no knowledge of models. A schema is a table that maps fields to the members of a
// C struct, and a message is such a struct, beginning with a ProtoHeader.
//
// Nothing is lost: a message knows which fields were present, and keeps those that its schema lacks. Bytes
// and packed arrays are views of the input, which is not touched there, so mapped weights stay on disk.
#pragma once

#include <stdio.h>

#include "base/vector.h"

enum { PROTO_MAX_DEPTH = 128, PROTO_MAX_FIELDS = 64 };

typedef struct ProtoSchema ProtoSchema;

// Each with the type of its member.
typedef enum ProtoType {
    PROTO_INT,     // int64_t, for integers of any width, enums and bools
    PROTO_FLOAT,   // float
    PROTO_DOUBLE,  // double
    PROTO_TEXT,    // const char *: a copy that holds no zero byte, or "" if it is absent
    PROTO_BYTES,   // Bytes
    PROTO_MESSAGE, // a pointer, NULL if it is absent
} ProtoType;

// Numbers are accepted packed or not, whatever the label.
typedef enum ProtoLabel {
    PROTO_SINGLE,
    PROTO_REPEATED, // a VECTOR of the type
    PROTO_PACKED,   // a ProtoPacked, for arrays of numbers that may be large
} ProtoLabel;

// Numbers still encoded, end to end. For floats and doubles, that is the array itself, perhaps unaligned.
typedef struct ProtoPacked {
    Bytes bytes;
    size_t capacity; // 0 for a view of the input; an array that came in pieces is joined in the arena
} ProtoPacked;

typedef struct ProtoName {
    const char *name;
    int number;
} ProtoName;

typedef struct ProtoField {
    const char *name;
    size_t offset;
    int number;
    ProtoLabel label;
    ProtoType type;
    const ProtoSchema *schema;     // of a message
    const char *const *enum_names; // of an enum, by number and ending with NULL
    const ProtoName *far_names; // other spellings, and those of numbers past a gap, ending with an empty one
    bool is_former_enum;        // the text form may give the names, but is written with numbers
    bool is_unsigned;
} ProtoField;

struct ProtoSchema {
    const char *name;
    size_t size;
    const ProtoField *fields; // in the order of their numbers
    int field_count;
    bool is_partial; // the text form may name other fields, which are passed over
};

// clang-format off
#define PROTO_FIELD(Message, member, number, label, ...) \
    {#member, offsetof(Message, member), number, PROTO_##label, PROTO_##__VA_ARGS__}
#define PROTO_SCHEMA(name, Message, fields) {name, sizeof(Message), fields, COUNT_OF(fields)}
// clang-format on

typedef struct ProtoHeader {
    const ProtoSchema *schema;
    uint64_t present;      // a bit for each row of the schema
    VECTOR(Bytes) unknown; // whole fields, with their tags
} ProtoHeader;

// A message with no field present.
void *proto_create(Arena *arena, const ProtoSchema *schema);

#define PROTO_HAS(message, member) proto_has(&(message)->header, &(message)->member)
bool proto_has(const ProtoHeader *message, const void *member);
// A member that is neither zero nor empty is written whether it is marked as present or not.
#define PROTO_SET(message, member, value) \
    ((message)->member = (value), proto_mark(&(message)->header, &(message)->member, true))
#define PROTO_CLEAR(message, member) proto_mark(&(message)->header, &(message)->member, false)
void proto_mark(ProtoHeader *message, void *member, bool is_present);

// For a member of the type PROTO_BYTES.
static inline Bytes text_bytes(const char *text) {
    return (Bytes){(const uint8_t *)text, strlen(text)};
}

typedef VECTOR(void *) ProtoMessages;

// Copies a message and all those in it, but not their bytes. The copies of one schema are listed, for
// editing.
void *proto_clone(Arena *arena, const void *message, const ProtoSchema *listed, ProtoMessages *out_list);

// ---- The binary form ----

// The message borrows from the bytes. The error tells a truncated input from a damaged one.
Error *proto_decode(Arena *arena, const ProtoSchema *schema, Bytes bytes, void **out_message);

// Decodes exactly `count` packed integers, and keeps the lowest `width` bytes of each.
Error *proto_unpack_integers(Bytes packed, int64_t count, size_t width, void *out_integers);

// How well some bytes fit a schema, judging by the outermost fields alone.
typedef struct ProtoGlance {
    int known_fields; // before the first misfit
    bool has_misfit;  // ending early is none
} ProtoGlance;

ProtoGlance proto_glance(const ProtoSchema *schema, Bytes bytes);

size_t proto_encoded_size(const void *message);
// Bytes go from where they lie to the stream, whose failures are left for the caller to find.
void proto_encode(const void *message, FILE *stream);
// The memory has room for the encoded size.
Bytes proto_encode_into(const void *message, void *memory);

// ---- The text form. Fields that the schema lacks go by their numbers. ----

// Whether the bytes are text that begins with one of the schema's fields.
bool proto_is_text(const ProtoSchema *schema, Bytes bytes);
// The message borrows nothing from the text. An error names its line.
Error *proto_parse_text(Arena *arena, const ProtoSchema *schema, Bytes text, void **out_message);
Error *proto_print_text(const void *message, FILE *stream);
