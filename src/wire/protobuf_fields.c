#include "wire/protobuf_fields.h"

// A vector of any type.
typedef VECTOR(char) Items;

const ProtoTypeTraits proto_types[] = {
    [PROTO_INT] = {WIRE_VARINT, sizeof(int64_t)},    [PROTO_FLOAT] = {WIRE_FIXED32, sizeof(float)},
    [PROTO_DOUBLE] = {WIRE_FIXED64, sizeof(double)}, [PROTO_TEXT] = {WIRE_SIZED, sizeof(char *)},
    [PROTO_BYTES] = {WIRE_SIZED, sizeof(Bytes)},     [PROTO_MESSAGE] = {WIRE_SIZED, sizeof(void *)},
};

static Scan scan_bytes(Bytes *rest, uint64_t size, Bytes *out_bytes) {
    if (size > rest->size)
        return SCAN_ENDS_EARLY;
    *out_bytes = (Bytes){rest->data, size};
    *rest = (Bytes){rest->data + size, rest->size - size};
    return SCAN_DONE;
}

Scan scan_varint(Bytes *rest, uint64_t *out_integer) {
    *out_integer = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (rest->size == 0)
            return SCAN_ENDS_EARLY;
        uint8_t byte = *rest->data++;
        rest->size--;
        *out_integer |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return SCAN_DONE;
    }
    return SCAN_MALFORMED;
}

Scan scan_payload(Bytes *rest, Record *record) {
    if (record->wire_type == WIRE_FIXED32 || record->wire_type == WIRE_FIXED64)
        return scan_bytes(rest, record->wire_type == WIRE_FIXED32 ? 4 : 8, &record->payload);
    if (record->wire_type != WIRE_VARINT && record->wire_type != WIRE_SIZED)
        return SCAN_MALFORMED;
    const uint8_t *start = rest->data;
    Scan scan = scan_varint(rest, &record->integer);
    record->payload = (Bytes){start, rest->data - start};
    if (scan == SCAN_DONE && record->wire_type == WIRE_SIZED)
        return scan_bytes(rest, record->integer, &record->payload);
    return scan;
}

Scan scan_record(Bytes *rest, Record *out_record) {
    *out_record = (Record){.whole = *rest};
    uint64_t tag = 0;
    Scan scan = scan_varint(rest, &tag);
    if (scan != SCAN_DONE)
        return scan;
    if (tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER)
        return SCAN_MALFORMED;
    out_record->number = (int)(tag >> 3);
    out_record->wire_type = (WireType)(tag & 7);
    scan = scan_payload(rest, out_record);
    out_record->whole.size -= rest->size;
    return scan;
}

size_t varint_encode(uint64_t integer, uint8_t out_bytes[MAX_VARINT_BYTES]) {
    size_t size = 0;
    for (; integer >= 0x80; integer >>= 7)
        out_bytes[size++] = (uint8_t)(integer | 0x80);
    out_bytes[size++] = (uint8_t)integer;
    return size;
}

const ProtoField *field_numbered(const ProtoSchema *schema, int number) {
    for (int i = 0; i < schema->field_count; i++) {
        if (schema->fields[i].number == number)
            return &schema->fields[i];
    }
    return NULL;
}

static Items items_of(const ProtoHeader *message, const ProtoField *field) {
    Items items;
    memcpy(&items, (const char *)message + field->offset, sizeof items);
    return items;
}

void *field_add(Arena *arena, ProtoHeader *message, const ProtoField *field) {
    message->present |= field_bit(message, field);
    char *member = (char *)message + field->offset;
    if (field->label == PROTO_SINGLE)
        return member;
    size_t size = proto_types[field->type].size;
    Items vector = items_of(message, field);
    if (vector.count == vector.capacity)
        vector.items = vector_grow(arena, vector.items, &vector.capacity, size);
    char *item = vector.items + (size_t)vector.count++ * size;
    memcpy(member, &vector, sizeof vector);
    return item;
}

void field_append_packed(Arena *arena, ProtoHeader *message, const ProtoField *field, Bytes more) {
    message->present |= field_bit(message, field);
    ProtoPacked *packed = (ProtoPacked *)((char *)message + field->offset);
    if (packed->bytes.size == 0) {
        packed->bytes = more;
        return;
    }
    size_t size = packed->bytes.size + more.size;
    if (size > packed->capacity) {
        packed->capacity = 2 * size;
        uint8_t *larger = arena_buffer(arena, packed->capacity);
        packed->bytes.data = memcpy(larger, packed->bytes.data, packed->bytes.size);
    }
    memcpy((uint8_t *)packed->bytes.data + packed->bytes.size, more.data, more.size);
    packed->bytes.size = size;
}

static bool holds_something(ProtoType type, const void *item) {
    if (type == PROTO_TEXT)
        return **(const char *const *)item != '\0';
    if (type == PROTO_BYTES)
        return ((const Bytes *)item)->size > 0;
    return memcmp(item, &(uint64_t){0}, proto_types[type].size) != 0;
}

int field_count(const ProtoHeader *message, const ProtoField *field) {
    if (field->label == PROTO_REPEATED)
        return items_of(message, field).count;
    bool is_packed = field->label == PROTO_PACKED;
    if (!is_packed && field->type != PROTO_MESSAGE && (message->present & field_bit(message, field)))
        return 1;
    return holds_something(is_packed ? PROTO_BYTES : field->type, field_item(message, field, 0));
}

const void *field_item(const ProtoHeader *message, const ProtoField *field, int index) {
    if (field->label != PROTO_REPEATED)
        return (const char *)message + field->offset;
    return items_of(message, field).items + (size_t)index * proto_types[field->type].size;
}
