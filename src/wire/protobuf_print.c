// Writes the text form, laid out as protobuf's own tools do.
#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>

#include "wire/protobuf_fields.h"

enum { INDENT = 2 };

static void print_string(FILE *stream, const uint8_t *data, size_t size) {
    static const char special[] = "\n\r\t\"'\\";
    static const char letters[] = "nrt\"'\\";
    putc_unlocked('"', stream);
    for (size_t i = 0; i < size; i++) {
        const char *escaped = data[i] ? strchr(special, data[i]) : NULL;
        if (!escaped && data[i] >= ' ' && data[i] <= '~') {
            putc_unlocked(data[i], stream);
            continue;
        }
        putc_unlocked('\\', stream);
        if (escaped)
            putc_unlocked(letters[escaped - special], stream);
        for (int shift = 6; shift >= 0 && !escaped; shift -= 3)
            putc_unlocked('0' + (data[i] >> shift & 7), stream);
    }
    putc_unlocked('"', stream);
}

// With no more digits than it takes to read the same number back.
static void print_real(FILE *stream, double number, bool is_float) {
    char text[32];
    for (int digits = is_float ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        double read_back = strtod(text, NULL);
        if ((is_float ? (float)read_back : read_back) == number)
            break;
    }
    fputs(text, stream);
}

static void print_integer(FILE *stream, const ProtoField *field, int64_t integer) {
    for (int i = 0; field->enum_names && !field->is_former_enum && field->enum_names[i]; i++) {
        if (i == integer) {
            fputs(field->enum_names[i], stream);
            return;
        }
    }
    for (const ProtoName *far = field->far_names; far && far->name; far++) {
        if (far->number == integer) {
            fputs(far->name, stream);
            return;
        }
    }
    if (field->is_unsigned)
        fprintf(stream, "%" PRIu64, (uint64_t)integer);
    else
        fprintf(stream, "%" PRId64, integer);
}

static Error *print_message(FILE *stream, const ProtoHeader *message, int indent);

static Error *print_item(FILE *stream, const ProtoField *field, const void *item, int indent) {
    fprintf(stream, "%*s%s%s", indent, "", field->name, field->type == PROTO_MESSAGE ? " {\n" : ": ");
    switch (field->type) {
    case PROTO_INT:
        print_integer(stream, field, *(const int64_t *)item);
        break;
    case PROTO_FLOAT:
        print_real(stream, *(const float *)item, true);
        break;
    case PROTO_DOUBLE:
        print_real(stream, *(const double *)item, false);
        break;
    case PROTO_TEXT:
        print_string(stream, *(const uint8_t *const *)item, strlen(*(const char *const *)item));
        break;
    case PROTO_BYTES:
        print_string(stream, ((const Bytes *)item)->data, ((const Bytes *)item)->size);
        break;
    case PROTO_MESSAGE:
        TRY(print_message(stream, *(void *const *)item, indent + INDENT));
        fprintf(stream, "%*s}", indent, "");
        break;
    }
    fputc('\n', stream);
    return NULL;
}

static Error *print_packed(FILE *stream, const ProtoField *field, const Bytes *packed, int indent) {
    for (Bytes rest = *packed; rest.size > 0;) {
        Record record = {.wire_type = proto_types[field->type].wire_type};
        REQUIRE(scan_payload(&rest, &record) == SCAN_DONE, "%s holds part of a number", field->name);
        union {
            uint64_t integer;
            float narrow;
            double wide;
        } number = {record.integer};
        if (field->type != PROTO_INT)
            memcpy(&number, record.payload.data, record.payload.size);
        TRY(print_item(stream, field, &number, indent));
    }
    return NULL;
}

// A number of fixed width shows it by its count of hexadecimal digits.
static void print_unknown(FILE *stream, Bytes whole, int indent) {
    Record record;
    scan_record(&whole, &record);
    fprintf(stream, "%*s%d: ", indent, "", record.number);
    if (record.wire_type == WIRE_SIZED) {
        print_string(stream, record.payload.data, record.payload.size);
    } else if (record.wire_type == WIRE_VARINT) {
        fprintf(stream, "%" PRIu64, record.integer);
    } else {
        memcpy(&record.integer, record.payload.data, record.payload.size);
        fprintf(stream, "0x%0*" PRIx64, 2 * (int)record.payload.size, record.integer);
    }
    fputc('\n', stream);
}

static Error *print_message(FILE *stream, const ProtoHeader *message, int indent) {
    const ProtoSchema *schema = message->schema;
    for (const ProtoField *field = schema->fields; field < schema->fields + schema->field_count; field++) {
        for (int i = 0; i < field_count(message, field); i++) {
            const void *item = field_item(message, field, i);
            TRY(field->label == PROTO_PACKED ? print_packed(stream, field, item, indent)
                                             : print_item(stream, field, item, indent));
        }
    }
    for (int i = 0; i < message->unknown.count; i++)
        print_unknown(stream, message->unknown.items[i], indent);
    return NULL;
}

Error *proto_print_text(const void *message, FILE *stream) {
    // The host's locale may have a decimal comma.
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return error_out_of_memory();
    locale_t former = uselocale(plain);
    Error *error = print_message(stream, message, 0);
    uselocale(former);
    freelocale(plain);
    return error;
}
