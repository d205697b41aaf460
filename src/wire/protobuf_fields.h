// What the readers and writers of protocol buffers share: fields as they are encoded, and as they are held.
#pragma once

#include "wire/protobuf.h"

enum { MAX_FIELD_NUMBER = (1 << 29) - 1, MAX_VARINT_BYTES = 10 };

typedef enum WireType { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_SIZED = 2, WIRE_FIXED32 = 5 } WireType;

typedef enum Scan { SCAN_DONE, SCAN_ENDS_EARLY, SCAN_MALFORMED } Scan;

// One field as it lies in the input.
typedef struct Record {
    int number;
    WireType wire_type;
    uint64_t integer; // a varint's value
    Bytes payload;
    Bytes whole;
} Record;

typedef struct ProtoTypeTraits {
    WireType wire_type;
    size_t size; // of the member
} ProtoTypeTraits;

extern const ProtoTypeTraits proto_types[];

// ---- Encoded. Each scan moves `rest` past what it has read. ----

Scan scan_varint(Bytes *rest, uint64_t *out_integer);
// For a record whose wire type is set.
Scan scan_payload(Bytes *rest, Record *record);
Scan scan_record(Bytes *rest, Record *out_record);

// Returns the number of bytes.
size_t varint_encode(uint64_t integer, uint8_t out_bytes[MAX_VARINT_BYTES]);

static inline uint64_t tag_of(int number, WireType wire_type) {
    return (uint64_t)number << 3 | wire_type;
}

// ---- Held in a message ----

// NULL if the schema lacks it.
const ProtoField *field_numbered(const ProtoSchema *schema, int number);

static inline uint64_t field_bit(const ProtoHeader *message, const ProtoField *field) {
    return (uint64_t)1 << (field - message->schema->fields);
}

// Where the field's next value goes. It is not packed.
void *field_add(Arena *arena, ProtoHeader *message, const ProtoField *field);
// The first piece is borrowed.
void field_append_packed(Arena *arena, ProtoHeader *message, const ProtoField *field, Bytes more);

// How many values there are to write. A packed array is one, and its item is its Bytes.
int field_count(const ProtoHeader *message, const ProtoField *field);
const void *field_item(const ProtoHeader *message, const ProtoField *field, int index);
