#include "wire/protobuf.h"

#include <assert.h>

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

bool proto_has(const ProtoHeader *message, const void *member) {
    for (int i = 0; i < message->schema->field_count; i++) {
        if ((const char *)message + message->schema->fields[i].offset == member)
            return message->present >> i & 1;
    }
    return false;
}
