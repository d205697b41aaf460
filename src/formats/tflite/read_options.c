#include "formats/tflite/read_options.h"

#include "wire/flexbuffer.h"

enum { MAX_CUSTOM_OPTIONS = 256 };

static void read_array(Arena *scratch, Node *node, const char *name, FlatArray array) {
    int count = (int)array.count;
    if (array.type == FLAT_UINT8) {
        Tensor bytes = {.dtype = RABBET_UINT8, .shape = SHAPE(count), .data = (void *)array.data};
        node_set_attribute(node, tensor_attribute(name, &bytes));
    } else if (array.type == FLAT_FLOAT) {
        const float *aligned = arena_copy(scratch, array.data, flat_bytes(array).size);
        node_set_attribute(node, floats_attribute(name, (Floats){aligned, count}));
    } else {
        node_set_attribute(node, ints_attribute(name, (Ints){flat_unpack(scratch, array), count}));
    }
}

void tflite_read_option(Arena *scratch, Node *node, const FlatField *field, const union FlatMember *member) {
    if (field->label != FLAT_SINGLE) {
        if (member->array.data)
            read_array(scratch, node, field->name, member->array);
    } else if (field->type == FLAT_TEXT) {
        node_set_attribute(node, string_attribute(field->name, member->text ? member->text : ""));
    } else if (field->type == FLAT_FLOAT) {
        node_set_attribute(node, float_attribute(field->name, member->real));
    } else {
        node_set_attribute(node, int_attribute(field->name, member->integer));
    }
}

static void read_numbers(Arena *scratch, Node *node, const char *name, const Flex *vector) {
    int64_t *integers = ARENA_ARRAY(scratch, int64_t, vector->count);
    float *reals = ARENA_ARRAY(scratch, float, vector->count);
    bool is_whole = true;
    for (int i = 0; i < vector->count; i++) {
        Flex item = flex_item(vector, i);
        if (item.kind != FLEX_INT && item.kind != FLEX_FLOAT)
            return;
        is_whole &= item.kind == FLEX_INT;
        integers[i] = item.integer;
        reals[i] = (float)item.real;
    }
    node_set_attribute(node, is_whole ? ints_attribute(name, (Ints){integers, vector->count})
                                      : floats_attribute(name, (Floats){reals, vector->count}));
}

void tflite_read_custom_options(Arena *scratch, Node *node, Bytes options) {
    Flex map = flex_root(options);
    // Entries that share their contents could otherwise take far more memory than the options do.
    int64_t budget = 2 * (int64_t)options.size;
    for (int i = 0; i < MIN(map.count, MAX_CUSTOM_OPTIONS); i++) {
        const char *name = flex_key(&map, i);
        Flex value = flex_item(&map, i);
        budget -= value.count + (int64_t)value.bytes.size;
        if (!name || budget < 0)
            return;
        if (value.kind == FLEX_INT)
            node_set_attribute(node, int_attribute(name, value.integer));
        else if (value.kind == FLEX_FLOAT)
            node_set_attribute(node, float_attribute(name, (float)value.real));
        else if (value.kind == FLEX_TEXT)
            node_set_attribute(
                node, string_attribute(name, arena_text(scratch, value.bytes.data, value.bytes.size)));
        else if (value.kind == FLEX_VECTOR)
            read_numbers(scratch, node, name, &value);
    }
}
