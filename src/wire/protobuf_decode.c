#include <inttypes.h>

#include "wire/protobuf_fields.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are used as they lie in the file");

typedef struct Decoder {
    Arena *arena;
    Bytes input;
    int depth;
} Decoder;

static bool fits_field(const Record *record, const ProtoField *field) {
    return record->wire_type == proto_types[field->type].wire_type ||
           (record->wire_type == WIRE_SIZED && field->label != PROTO_SINGLE);
}

static Error *damaged(const Decoder *decoder, const Record *record, const char *what, const char *fault) {
    return error_invalid("the file is damaged at byte %td: %s %s", record->whole.data - decoder->input.data,
                         what, fault);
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

static Error *store_value(Decoder *decoder, const ProtoField *field, const Record *record,
                          ProtoHeader *message) {
    void *place = field_add(decoder->arena, message, field);
    switch (field->type) {
    case PROTO_INT:
        *(int64_t *)place = (int64_t)record->integer;
        break;
    case PROTO_FLOAT:
    case PROTO_DOUBLE:
        memcpy(place, record->payload.data, proto_types[field->type].size);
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
                                ProtoHeader *message) {
    for (Bytes rest = record->payload; rest.size > 0;) {
        Record item = {.wire_type = proto_types[field->type].wire_type};
        if (scan_payload(&rest, &item) != SCAN_DONE)
            return damaged(decoder, record, field->name, "holds part of a number");
        TRY(store_value(decoder, field, &item, message));
    }
    return NULL;
}

static Error *store_record(Decoder *decoder, const Record *record, ProtoHeader *message) {
    const ProtoField *field = field_numbered(message->schema, record->number);
    if (!field) {
        VECTOR_PUSH(decoder->arena, &message->unknown, record->whole);
        return NULL;
    }
    if (!fits_field(record, field))
        return damaged(decoder, record, field->name, "is encoded as another type");
    if (field->label == PROTO_PACKED) {
        field_append_packed(decoder->arena, message, field, record->payload);
        return NULL;
    }
    if (record->wire_type != proto_types[field->type].wire_type)
        return store_each_packed(decoder, field, record, message);
    return store_value(decoder, field, record, message);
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
        const ProtoField *field = field_numbered(schema, record.number);
        glance.has_misfit = scan == SCAN_MALFORMED || (field && !fits_field(&record, field));
        glance.known_fields += field && !glance.has_misfit;
    }
    return glance;
}
