// A message's length comes before it, so each is measured and then written. Nothing is buffered.
#include "wire/protobuf_fields.h"

typedef struct Encoder {
    FILE *stream; // with neither of these, it only measures
    uint8_t *memory;
    size_t size;
} Encoder;

static void put_bytes(Encoder *encoder, const void *data, size_t size) {
    if (encoder->stream && size > 0)
        fwrite(data, 1, size, encoder->stream);
    if (encoder->memory && size > 0)
        memcpy(encoder->memory + encoder->size, data, size);
    encoder->size += size;
}

static void put_varint(Encoder *encoder, uint64_t integer) {
    uint8_t bytes[MAX_VARINT_BYTES];
    put_bytes(encoder, bytes, varint_encode(integer, bytes));
}

static void put_sized(Encoder *encoder, const void *data, size_t size) {
    put_varint(encoder, size);
    put_bytes(encoder, data, size);
}

static void put_message(Encoder *encoder, const ProtoHeader *message);

static void put_inner_message(Encoder *encoder, const void *message) {
    size_t size = proto_encoded_size(message);
    put_varint(encoder, size);
    if (encoder->stream || encoder->memory)
        put_message(encoder, message);
    else
        encoder->size += size;
}

static void put_item(Encoder *encoder, const ProtoField *field, const void *item) {
    ProtoType type = field->label == PROTO_PACKED ? PROTO_BYTES : field->type;
    put_varint(encoder, tag_of(field->number, proto_types[type].wire_type));
    switch (type) {
    case PROTO_INT:
        put_varint(encoder, *(const uint64_t *)item);
        break;
    case PROTO_FLOAT:
    case PROTO_DOUBLE:
        put_bytes(encoder, item, proto_types[type].size);
        break;
    case PROTO_TEXT:
        put_sized(encoder, *(const char *const *)item, strlen(*(const char *const *)item));
        break;
    case PROTO_BYTES:
        put_sized(encoder, ((const Bytes *)item)->data, ((const Bytes *)item)->size);
        break;
    case PROTO_MESSAGE:
        put_inner_message(encoder, *(void *const *)item);
        break;
    }
}

static void put_message(Encoder *encoder, const ProtoHeader *message) {
    const ProtoSchema *schema = message->schema;
    for (const ProtoField *field = schema->fields; field < schema->fields + schema->field_count; field++) {
        for (int i = 0, count = field_count(message, field); i < count; i++)
            put_item(encoder, field, field_item(message, field, i));
    }
    for (int i = 0; i < message->unknown.count; i++)
        put_bytes(encoder, message->unknown.items[i].data, message->unknown.items[i].size);
}

size_t proto_encoded_size(const void *message) {
    Encoder encoder = {0};
    put_message(&encoder, message);
    return encoder.size;
}

void proto_encode(const void *message, FILE *stream) {
    put_message(&(Encoder){stream}, message);
}

Bytes proto_encode_into(const void *message, void *memory) {
    Encoder encoder = {.memory = memory};
    put_message(&encoder, message);
    return (Bytes){memory, encoder.size};
}
