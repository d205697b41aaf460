#include "wire/protobuf.h"

#include <assert.h>

#include "wire/protobuf_fields.h"

void *proto_create(Arena *arena, const ProtoSchema *schema) {
    assert(schema->field_count <= PROTO_MAX_FIELDS);
    ProtoHeader *message = arena_allocate(arena, 1, schema->size);
    message->schema = schema;
    for (int i = 0; i < schema->field_count; i++) {
        const ProtoField *field = &schema->fields[i];
        if (field->type == PROTO_TEXT && field->label == PROTO_SINGLE)
            *(const char **)((char *)message + field->offset) = "";
    }
    return message;
}

// NULL if it is none of the message's members.
static const ProtoField *field_of(const ProtoHeader *message, const void *member) {
    for (int i = 0; i < message->schema->field_count; i++) {
        if ((const char *)message + message->schema->fields[i].offset == member)
            return &message->schema->fields[i];
    }
    return NULL;
}

bool proto_has(const ProtoHeader *message, const void *member) {
    const ProtoField *field = field_of(message, member);
    return field && (message->present & field_bit(message, field));
}

static size_t member_size(const ProtoField *field) {
    if (field->label == PROTO_SINGLE)
        return proto_types[field->type].size;
    return field->label == PROTO_PACKED ? sizeof(ProtoPacked) : sizeof(ProtoMessages);
}

static void clear_field(ProtoHeader *message, const ProtoField *field) {
    void *member = (char *)message + field->offset;
    message->present &= ~field_bit(message, field);
    memset(member, 0, member_size(field));
    if (field->type == PROTO_TEXT && field->label == PROTO_SINGLE)
        *(const char **)member = "";
}

void proto_mark(ProtoHeader *message, void *member, bool is_present) {
    const ProtoField *field = field_of(message, member);
    assert(field);
    if (is_present)
        message->present |= field_bit(message, field);
    else
        clear_field(message, field);
}

void *proto_clone(Arena *arena, const void *message, const ProtoSchema *listed, ProtoMessages *out_list) {
    const ProtoHeader *original = message;
    const ProtoSchema *schema = original->schema;
    ProtoHeader *copy = arena_copy(arena, original, schema->size);
    if (schema == listed)
        VECTOR_PUSH(arena, out_list, copy);
    for (const ProtoField *field = schema->fields; field < schema->fields + schema->field_count; field++) {
        if (field->type != PROTO_MESSAGE)
            continue;
        clear_field(copy, field);
        for (int i = 0; i < field_count(original, field); i++) {
            void *inner =
                proto_clone(arena, *(void *const *)field_item(original, field, i), listed, out_list);
            *(void **)field_add(arena, copy, field) = inner;
        }
    }
    return copy;
}
