// Reads the text form into the same structs as the binary form.
#include <errno.h>
#include <locale.h>
#include <stdlib.h>

#include "base/text.h"
#include "wire/protobuf_fields.h"
#include "wire/protobuf_tokens.h"

typedef struct Parser {
    Arena *arena;
    Tokens tokens;
    locale_t locale; // the host's may have a decimal comma
    int depth;
} Parser;

// A number as the binary form has it.
typedef struct Encoded {
    uint8_t bytes[MAX_VARINT_BYTES];
    size_t size;
} Encoded;

static const ProtoField *field_named(const ProtoSchema *schema, const char *name) {
    for (int i = 0; i < schema->field_count; i++) {
        if (text_equal(schema->fields[i].name, name))
            return &schema->fields[i];
    }
    return NULL;
}

// ---- Numbers ----

// Decimal, octal or hexadecimal, from the least int64 to the greatest uint64.
static bool word_to_integer(const char *word, uint64_t *out_integer) {
    char *end = NULL;
    errno = 0;
    *out_integer = *word == '-' ? (uint64_t)strtoll(word, &end, 0) : strtoull(word, &end, 0);
    return end != word && *end == '\0' && errno == 0;
}

static Error *parse_integer(Parser *parser, const ProtoField *field, uint64_t *out_integer) {
    Word word = tokens_word(&parser->tokens);
    if (word_to_integer(word.text, out_integer) &&
        (field->is_unsigned ? *word.text != '-' : *word.text == '-' || *out_integer <= INT64_MAX))
        return NULL;
    for (*out_integer = 0; field->enum_names && field->enum_names[*out_integer]; ++*out_integer) {
        if (text_equal(field->enum_names[*out_integer], word.text))
            return NULL;
    }
    for (const ProtoName *far = field->far_names; far && far->name; far++) {
        *out_integer = far->number;
        if (text_equal(far->name, word.text))
            return NULL;
    }
    const char *expected = field->enum_names ? arena_format(parser->arena, "a number, or a name such as %s",
                                                            field->enum_names[1])
                                             : "a whole number that fits in 64 bits";
    return tokens_expected(&parser->tokens, expected, word.text);
}

static Error *parse_real(Parser *parser, ProtoType type, void *place) {
    Word word = tokens_word(&parser->tokens);
    char *end = NULL;
    double wide = strtod_l(word.text, &end, parser->locale);
    if (end == word.text || end[*end == 'f' || *end == 'F'] != '\0')
        return tokens_expected(&parser->tokens, "a number", word.text);
    float narrow = (float)wide;
    memcpy(place, type == PROTO_FLOAT ? (void *)&narrow : &wide, proto_types[type].size);
    return NULL;
}

static Error *parse_packed_item(Parser *parser, ProtoHeader *message, const ProtoField *field) {
    Encoded number = {.size = proto_types[field->type].size};
    if (field->type == PROTO_INT) {
        uint64_t integer = 0;
        TRY(parse_integer(parser, field, &integer));
        number.size = varint_encode(integer, number.bytes);
    } else {
        TRY(parse_real(parser, field->type, number.bytes));
    }
    bool is_first = field_count(message, field) == 0;
    const uint8_t *bytes = is_first ? arena_copy(parser->arena, number.bytes, number.size) : number.bytes;
    field_append_packed(parser->arena, message, field, (Bytes){bytes, number.size});
    return NULL;
}

// ---- Fields ----

static Error *parse_fields(Parser *parser, ProtoHeader *message, int closer);

static Error *parse_message(Parser *parser, const ProtoSchema *schema, void **out_message) {
    bool has_braces = tokens_accept(&parser->tokens, '{');
    if (!has_braces && !tokens_accept(&parser->tokens, '<'))
        return tokens_expected(&parser->tokens, "'{'", "");
    if (parser->depth == PROTO_MAX_DEPTH)
        return error_unsupported("the file's messages are nested more than %d deep", PROTO_MAX_DEPTH);
    *out_message = proto_create(parser->arena, schema);
    parser->depth++;
    TRY(parse_fields(parser, *out_message, has_braces ? '}' : '>'));
    parser->depth--;
    parser->tokens.next++;
    return NULL;
}

static Error *parse_text(Parser *parser, const char **out_text) {
    Bytes string;
    TRY(tokens_string(&parser->tokens, parser->arena, &string));
    *out_text = (const char *)string.data;
    REQUIRE(strlen(*out_text) == string.size, "it holds a zero byte");
    return NULL;
}

static Error *parse_scalar(Parser *parser, ProtoHeader *message, const ProtoField *field) {
    if (field->label == PROTO_PACKED)
        return parse_packed_item(parser, message, field);
    void *place = field_add(parser->arena, message, field);
    switch (field->type) {
    case PROTO_INT:
        return parse_integer(parser, field, place);
    case PROTO_TEXT:
        return parse_text(parser, place);
    case PROTO_BYTES:
        return tokens_string(&parser->tokens, parser->arena, place);
    default:
        return parse_real(parser, field->type, place);
    }
}

static Error *parse_value(Parser *parser, ProtoHeader *message, const ProtoField *field) {
    if (field->type == PROTO_MESSAGE)
        return parse_message(parser, field->schema, field_add(parser->arena, message, field));
    return error_context(parse_scalar(parser, message, field), "%s", field->name);
}

static Error *parse_field(Parser *parser, ProtoHeader *message, const ProtoField *field) {
    Tokens *tokens = &parser->tokens;
    REQUIRE(field->label != PROTO_SINGLE || !(message->present & field_bit(message, field)),
            "%s is given twice in one %s", field->name, message->schema->name);
    if (!tokens_accept(tokens, ':') && field->type != PROTO_MESSAGE)
        return tokens_expected(tokens, arena_format(parser->arena, "':' after %s", field->name), "");
    if (field->label == PROTO_SINGLE || !tokens_accept(tokens, '['))
        return parse_value(parser, message, field);
    while (!tokens_accept(tokens, ']')) {
        TRY(parse_value(parser, message, field));
        if (!tokens_accept(tokens, ',') && tokens_peek(tokens) != ']')
            return tokens_expected(tokens, "',' or ']'", "");
    }
    return NULL;
}

static void keep_unknown(Parser *parser, ProtoHeader *message, uint64_t tag, Encoded number, Bytes payload) {
    uint8_t *whole = arena_allocate(parser->arena, 2 * MAX_VARINT_BYTES + payload.size, 1);
    size_t size = varint_encode(tag, whole);
    memcpy(whole + size, number.bytes, number.size);
    if (payload.size > 0)
        memcpy(whole + size + number.size, payload.data, payload.size);
    VECTOR_PUSH(parser->arena, &message->unknown, (Bytes){whole, size + number.size + payload.size});
}

// The way that its value is written tells its wire type.
static Error *parse_numbered_field(Parser *parser, ProtoHeader *message, int number) {
    Tokens *tokens = &parser->tokens;
    const ProtoField *field = field_numbered(message->schema, number);
    if (field)
        return parse_field(parser, message, field);
    if (!tokens_accept(tokens, ':'))
        return tokens_expected(tokens, "':' after a field's number", "");
    Word word = tokens_word(tokens);
    WireType wire_type = *word.text ? WIRE_VARINT : WIRE_SIZED;
    Bytes payload = {0};
    uint64_t integer = 0;
    if (wire_type == WIRE_SIZED)
        TRY(tokens_string(tokens, parser->arena, &payload));
    else if (!word_to_integer(word.text, &integer))
        return tokens_expected(tokens, "a whole number or a string", word.text);
    Encoded encoded;
    encoded.size = varint_encode(wire_type == WIRE_SIZED ? payload.size : integer, encoded.bytes);
    if (strncmp(word.text, "0x", 2) == 0) {
        wire_type = strlen(word.text) > strlen("0x00000000") ? WIRE_FIXED64 : WIRE_FIXED32;
        encoded.size = wire_type == WIRE_FIXED64 ? sizeof(uint64_t) : sizeof(uint32_t);
        memcpy(encoded.bytes, &integer, encoded.size);
    }
    keep_unknown(parser, message, tag_of(number, wire_type), encoded, payload);
    return NULL;
}

// Passes over what follows a field's name.
static Error *skip_field(Parser *parser) {
    Tokens *tokens = &parser->tokens;
    tokens_accept(tokens, ':');
    int depth = 0;
    do {
        int next = tokens_peek(tokens);
        Bytes string;
        if (next == '"' || next == '\'') {
            TRY(tokens_string(tokens, parser->arena, &string));
        } else if (!*tokens_word(tokens).text) {
            if (next == END_OF_TEXT)
                return tokens_expected(tokens, "the rest of a field", "");
            depth +=
                (next == '{' || next == '<' || next == '[') - (next == '}' || next == '>' || next == ']');
            tokens->next++;
        }
    } while (depth > 0);
    return NULL;
}

static Error *no_such_field(Parser *parser, const ProtoSchema *schema, const char *name) {
    if (tokens_peek(&parser->tokens) == END_OF_TEXT)
        return tokens_expected(&parser->tokens, "a whole field", "");
    StringVector names = {0};
    for (int i = 0; i < schema->field_count; i++)
        VECTOR_PUSH(parser->arena, &names, schema->fields[i].name);
    const char *nearest = text_nearest(name, &names);
    return nearest ? error_invalid("%s has no field '%s'; the nearest is '%s'", schema->name, name, nearest)
                   : error_invalid("%s has no field '%s'", schema->name, name);
}

// Stops in front of the closer.
static Error *parse_fields(Parser *parser, ProtoHeader *message, int closer) {
    Tokens *tokens = &parser->tokens;
    int first_line = tokens->line;
    while (tokens_peek(tokens) != closer) {
        Word name = tokens_word(tokens);
        const ProtoField *field = field_named(message->schema, name.text);
        uint64_t number = 0;
        if (field)
            TRY(parse_field(parser, message, field));
        else if (word_to_integer(name.text, &number) && number >= 1 && number <= MAX_FIELD_NUMBER)
            TRY(parse_numbered_field(parser, message, (int)number));
        else if (*name.text && message->schema->is_partial)
            TRY(skip_field(parser));
        else if (*name.text)
            return no_such_field(parser, message->schema, name.text);
        else if (closer == END_OF_TEXT)
            return tokens_expected(tokens, "a field", "");
        else
            return tokens_expected(
                tokens, arena_format(parser->arena, "a field, or '%c' to close line %d", closer, first_line),
                "");
        if (!tokens_accept(tokens, ','))
            tokens_accept(tokens, ';');
    }
    return NULL;
}

bool proto_is_text(const ProtoSchema *schema, Bytes bytes) {
    Tokens tokens = tokens_begin(bytes);
    Word name = tokens_word(&tokens);
    const ProtoField *field = field_named(schema, name.text);
    int next = tokens_peek(&tokens);
    return field && (next == ':' || next == '{' || next == '<');
}

static void free_locale(void *locale) {
    freelocale(locale);
}

Error *proto_parse_text(Arena *arena, const ProtoSchema *schema, Bytes text, void **out_message) {
    Parser parser = {arena, tokens_begin(text), newlocale(LC_ALL_MASK, "C", NULL)};
    if (!parser.locale)
        return error_out_of_memory();
    arena_defer(arena, free_locale, parser.locale);
    *out_message = proto_create(arena, schema);
    Error *error = parse_fields(&parser, *out_message, END_OF_TEXT);
    return error_context(error, "line %d", parser.tokens.line);
}
