// Prints the tables of TFLite's schema, or with an argument Circle's, for a test to compare with their
// makers'.
#include <stdio.h>
#include <stdlib.h>

#include "formats/tflite/operators.h"

static const char *const type_names[] = {"Bool",  "Int8",   "Uint8",   "Uint16",   "Int32",    "Uint32",
                                         "Int64", "Uint64", "Float32", "UOffsetT", "UOffsetT", "Uint8"};

static void print_schema(const FlatSchema *schema, const char *suffix, int variant) {
    for (int i = 0; i < schema->field_count; i++) {
        const FlatField *field = &schema->fields[i];
        if (!flat_field_is_in(field, variant))
            continue;
        printf("field %s%s %s%s %d %s%s %d\n", schema->name, suffix, field->name,
               field->type == FLAT_UNION ? "_type" : "", field->slot, type_names[field->type],
               field->label != FLAT_SINGLE && field->type != FLAT_TABLE ? "[]" : "", field->fallback);
        if (field->type == FLAT_TABLE)
            print_schema(field->schema, "", variant);
        if (field->type != FLAT_UNION)
            continue;
        printf("field %s %s %d UOffsetT 0\n", schema->name, field->name, field->slot + 1);
        const char *member_suffix = strstr(field->name, "options") ? "Options" : "";
        for (int tag = 0; tag < field->tag_count; tag++) {
            if (!field->schema[tag].name)
                continue;
            printf("tag %s %s%s %d\n", field->name, field->schema[tag].name, member_suffix, tag);
            print_schema(&field->schema[tag], member_suffix, variant);
        }
    }
}

int main(int count, char **arguments) {
    (void)arguments;
    print_schema(&tflite_model_schema, "", count > 1 ? VARIANT_CIRCLE : VARIANT_TFLITE);
    for (int code = count > 1 ? INT8_MIN : 0; code <= INT16_MAX; code++) {
        if (tflite_op_of_code(code))
            printf("op %s %d\n", tflite_op_of_code(code)->name, code);
    }
    return EXIT_SUCCESS;
}
