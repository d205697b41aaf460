#include <inttypes.h>

#include "wire/protobuf.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are used as they lie in the file");

enum { MAX_FIELD_NUMBER = (1 << 29) - 1 };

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

typedef struct Decoder {
    Arena *arena;
    Bytes input;
    int depth;
} Decoder;

static const struct {
    WireType wire_type;
    size_t size; // of the member
} types[] = {
    [PROTO_INT] = {WIRE_VARINT, sizeof(int64_t)},    [PROTO_FLOAT] = {WIRE_FIXED32, sizeof(float)},
    [PROTO_DOUBLE] = {WIRE_FIXED64, sizeof(double)}, [PROTO_TEXT] = {WIRE_SIZED, sizeof(char *)},
    [PROTO_BYTES] = {WIRE_SIZED, sizeof(Bytes)},     [PROTO_MESSAGE] = {WIRE_SIZED, sizeof(void *)},
};

// ---- Scanning. Each function moves `rest` past what it has read. ----

static Scan scan_bytes(Bytes *rest, uint64_t size, Bytes *out_bytes) {
    if (size > rest->size)
        return SCAN_ENDS_EARLY;
    *out_bytes = (Bytes){rest->data, size};
    *rest = (Bytes){rest->data + size, rest->size - size};
    return SCAN_DONE;
}

static Scan scan_varint(Bytes *rest, uint64_t *out_integer) {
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

static Scan scan_payload(Bytes *rest, Record *record) {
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

static Scan scan_record(Bytes *rest, Record *out_record) {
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

// ---- Storing ----

static const ProtoField *find_field(const ProtoSchema *schema, int number) {
    for (int i = 0; i < schema->field_count; i++) {
        if (schema->fields[i].number == number)
            return &schema->fields[i];
    }
    return NULL;
}

static bool fits_field(const Record *record, const ProtoField *field) {
    return record->wire_type == types[field->type].wire_type ||
           (record->wire_type == WIRE_SIZED && field->label != PROTO_SINGLE);
}

static Error *damaged(const Decoder *decoder, const Record *record, const char *what, const char *fault) {
    return error_invalid("the file is damaged at byte %td: %s %s", record->whole.data - decoder->input.data,
                         what, fault);
}

// A new zeroed item of a vector of any type.
static void *add_item(Arena *arena, void *member, size_t item_size) {
    VECTOR(char) vector;
    memcpy(&vector, member, sizeof vector);
    if (vector.count == vector.capacity)
        vector.items = vector_grow(arena, vector.items, &vector.capacity, item_size);
    char *item = vector.items + (size_t)vector.count++ * item_size;
    memcpy(member, &vector, sizeof vector);
    return item;
}

static void append_packed(Arena *arena, ProtoPacked *packed, Bytes more) {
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

static Error *decode_message(Decoder *decoder, Bytes bytes, ProtoHeader *message);

// A message that comes twice is merged.
static Error *store_message(Decoder *decoder, const ProtoSchema *schema, Bytes bytes, void *place) {
    if (decoder->depth == PROTO_MAX_DEPTH)
        return error_unsupported("the file's messages are nested more than %d deep", PROTO_MAX_DEPTH);
    ProtoHeader *message = NULL;
    memcpy(&message, place, sizeof message);
    if (!message)
        message = proto_create(decoder->arena, schema);
    memcpy(place, &message, sizeof message);
    decoder->depth++;
    Error *error = decode_message(decoder, bytes, message);
    decoder->depth--;
    return error;
}

static Error *store_value(Decoder *decoder, const ProtoField *field, const Record *record, void *member) {
    size_t size = types[field->type].size;
    void *place = field->label == PROTO_SINGLE ? member : add_item(decoder->arena, member, size);
    switch (field->type) {
    case PROTO_INT:
        *(int64_t *)place = (int64_t)record->integer;
        break;
    case PROTO_FLOAT:
    case PROTO_DOUBLE:
        memcpy(place, record->payload.data, size);
        break;
    case PROTO_TEXT:
        if (memchr(record->payload.data, 0, record->payload.size))
            return damaged(decoder, record, field->name, "holds a zero byte");
        *(const char **)place = arena_text(decoder->arena, record->payload.data, record->payload.size);
        break;
    case PROTO_BYTES:
        *(Bytes *)place = record->payload;
        break;
    case PROTO_MESSAGE:
        return store_message(decoder, field->schema, record->payload, place);
    }
    return NULL;
}

static Error *store_each_packed(Decoder *decoder, const ProtoField *field, const Record *record,
                                void *member) {
    for (Bytes rest = record->payload; rest.size > 0;) {
        Record item = {.wire_type = types[field->type].wire_type};
        if (scan_payload(&rest, &item) != SCAN_DONE)
            return damaged(decoder, record, field->name, "holds part of a number");
        TRY(store_value(decoder, field, &item, member));
    }
    return NULL;
}

static Error *store_record(Decoder *decoder, const Record *record, ProtoHeader *message) {
    const ProtoField *field = find_field(message->schema, record->number);
    if (!field) {
        VECTOR_PUSH(decoder->arena, &message->unknown, record->whole);
        return NULL;
    }
    if (!fits_field(record, field))
        return damaged(decoder, record, field->name, "is encoded as another type");
    message->present |= (uint64_t)1 << (field - message->schema->fields);
    void *member = (char *)message + field->offset;
    if (field->label == PROTO_PACKED) {
        append_packed(decoder->arena, member, record->payload);
        return NULL;
    }
    if (record->wire_type != types[field->type].wire_type)
        return store_each_packed(decoder, field, record, member);
    return store_value(decoder, field, record, member);
}

static Error *truncated(const Decoder *decoder, const Record *record) {
    size_t size = decoder->input.size;
    // A length that was read whole says how much is missing.
    bool has_length = record->wire_type == WIRE_SIZED && record->payload.size > 0 &&
                      record->payload.data[record->payload.size - 1] < 0x80 && record->integer < INT64_MAX;
    if (!has_length)
        return error_invalid("the file is truncated: it ends within a field, after %zu bytes", size);
    uint64_t needed = record->whole.data - decoder->input.data + record->whole.size + record->integer;
    return error_invalid("the file is truncated: it has %zu bytes, and needs at least %" PRIu64, size,
                         needed);
}

static Error *decode_message(Decoder *decoder, Bytes bytes, ProtoHeader *message) {
    while (bytes.size > 0) {
        Record record;
        Scan scan = scan_record(&bytes, &record);
        // The length of an inner message was checked, so only the outermost can have been cut.
        if (scan == SCAN_ENDS_EARLY && decoder->depth == 0)
            return truncated(decoder, &record);
        if (scan != SCAN_DONE)
            return damaged(decoder, &record, message->schema->name, "has a malformed field");
        TRY(store_record(decoder, &record, message));
    }
    return NULL;
}

Error *proto_decode(Arena *arena, const ProtoSchema *schema, Bytes bytes, void **out_message) {
    Decoder decoder = {.arena = arena, .input = bytes};
    *out_message = proto_create(arena, schema);
    return decode_message(&decoder, bytes, *out_message);
}

Error *proto_unpack_integers(Bytes packed, int64_t count, size_t width, void *out_integers) {
    int64_t found = 0;
    for (; packed.size > 0; found++) {
        uint64_t integer = 0;
        REQUIRE(scan_varint(&packed, &integer) == SCAN_DONE, "number %" PRId64 " is malformed", found);
        if (found < count)
            memcpy((char *)out_integers + found * width, &integer, width);
    }
    REQUIRE(found == count, "there should be %" PRId64 " numbers, but there are %" PRId64, count, found);
    return NULL;
}

ProtoGlance proto_glance(const ProtoSchema *schema, Bytes bytes) {
    ProtoGlance glance = {0};
    for (Scan scan = SCAN_DONE; bytes.size > 0 && scan == SCAN_DONE && !glance.has_misfit;) {
        Record record;
        scan = scan_record(&bytes, &record);
        const ProtoField *field = find_field(schema, record.number);
        glance.has_misfit = scan == SCAN_MALFORMED || (field && !fits_field(&record, field));
        glance.known_fields += field && !glance.has_misfit;
    }
    return glance;
}
