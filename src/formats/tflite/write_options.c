#include "formats/tflite/write_options.h"

#include "wire/flexbuffer.h"

static void write_subgraphs(Arena *arena, const Node *node, const FlatField *field, const int64_t *subgraphs,
                            union FlatMember *member) {
    if (field->label != FLAT_SINGLE) {
        member->array = flat_pack(arena, field->type, subgraphs, node->regions.count);
        return;
    }
    const Attribute *attribute = attribute_find(node_attributes(node), field->name);
    if (attribute && attribute->kind == ATTRIBUTE_REGION)
        member->integer = subgraphs[attribute->integer];
}

static FlatArray write_array(Arena *arena, const Node *node, const FlatField *field) {
    const Tensor *bytes = node_tensor(node, field->name);
    if (bytes && field->type == FLAT_UINT8)
        return flat_array_of((Bytes){bytes->data, tensor_bytes(bytes)});
    Floats reals = node_floats(node, field->name);
    if (field->type == FLAT_FLOAT)
        return (FlatArray){reals.items, reals.count, FLAT_FLOAT};
    Ints integers = node_ints(node, field->name);
    return integers.items ? flat_pack(arena, field->type, integers.items, integers.count) : (FlatArray){0};
}

void tflite_write_options(Arena *arena, const Node *node, const TfliteOp *op, const int64_t *subgraphs,
                          TfliteOperator *table) {
    TfliteOptionsKind kind = tflite_options_of(op);
    if (!kind.schema)
        return;
    FlatRecord *options = flat_create(arena, kind.schema);
    *(kind.is_second ? &table->builtin_options_2 : &table->builtin_options) = (FlatUnion){kind.tag, options};
    for (int i = 0; i < kind.schema->field_count; i++) {
        const FlatField *field = &kind.schema->fields[i];
        union FlatMember *member = &options->members[field->slot];
        if (tflite_option_is_subgraph(field))
            write_subgraphs(arena, node, field, subgraphs, member);
        else if (field->label != FLAT_SINGLE)
            member->array = write_array(arena, node, field);
        else if (field->type == FLAT_TEXT)
            member->text = node_string_or(node, field->name, NULL);
        else if (field->type == FLAT_FLOAT)
            member->real = node_float_or(node, field->name, (float)node_int(node, field->name));
        else
            member->integer = node_int_or(node, field->name, field->fallback);
    }
}

Bytes tflite_write_custom_options(Arena *arena, const Node *node) {
    FlexEntry *entries = ARENA_ARRAY(arena, FlexEntry, node->attributes.count);
    int count = 0;
    for (int i = 0; i < node->attributes.count; i++) {
        const Attribute *attribute = &node->attributes.items[i];
        if (attribute->kind == ATTRIBUTE_INT)
            entries[count++] = (FlexEntry){attribute->name, FLEX_INT, .integer = attribute->integer};
        else if (attribute->kind == ATTRIBUTE_FLOAT)
            entries[count++] = (FlexEntry){attribute->name, FLEX_FLOAT, .real = attribute->real};
        else if (attribute->kind == ATTRIBUTE_STRING)
            entries[count++] = (FlexEntry){attribute->name, FLEX_TEXT, .text = attribute->string};
    }
    return count > 0 ? flex_build_map(arena, entries, count) : (Bytes){0};
}

// ---- Versions, by which an older runtime refuses what it would get wrong ----

// By the type of the first input.
static const struct {
    const char *op_name;
    int int8_version;
    int int16_version;
} typed_versions[] = {
    {"ADD", 2, 4},
    {"AVERAGE_POOL_2D", 2, 3},
    {"BATCH_MATMUL", 2, 3},
    {"CONCATENATION", 2, 3},
    {"CONV_2D", 3, 4},
    {"DEPTHWISE_CONV_2D", 3, 5},
    {"DEQUANTIZE", 2, 3},
    {"FULLY_CONNECTED", 4, 7},
    {"GATHER", 2, 4},
    {"LOGISTIC", 2, 3},
    {"MAX_POOL_2D", 2, 3},
    {"MEAN", 2, 3},
    {"MUL", 2, 4},
    {"PAD", 2, 3},
    {"RESIZE_BILINEAR", 2, 4},
    {"RESIZE_NEAREST_NEIGHBOR", 2, 4},
    {"SLICE", 2, 4},
    {"SOFTMAX", 2, 3},
    {"SUB", 2, 5},
    {"TANH", 2, 3},
    {"TRANSPOSE", 2, 5},
};

// By an option that departs from its default.
static const struct {
    const char *op_name;
    const char *option;
    int fallback;
    int version;
} option_versions[] = {
    {"DEPTHWISE_CONV_2D", "dilation_h_factor", 1, 2},
    {"DEPTHWISE_CONV_2D", "dilation_w_factor", 1, 2},
    {"FULLY_CONNECTED", "keep_num_dims", 0, 5},
    {"GATHER", "batch_dims", 0, 5},
    {"RESIZE_BILINEAR", "half_pixel_centers", 0, 3},
    {"RESIZE_NEAREST_NEIGHBOR", "align_corners", 0, 3},
    {"RESIZE_NEAREST_NEIGHBOR", "half_pixel_centers", 0, 3},
    {"STRIDED_SLICE", "ellipsis_mask", 0, 6},
    {"STRIDED_SLICE", "new_axis_mask", 0, 6},
    {"TRANSPOSE_CONV", "fused_activation_function", 0, 4},
};

int64_t tflite_op_version(const Node *node, const TfliteOp *op) {
    int version = MAX(op->least_version, 1);
    DType dtype = node_input(node, 0) ? node->inputs[0]->tensor.dtype : RABBET_UNDEFINED;
    for (int i = 0; i < COUNT_OF(typed_versions); i++) {
        if (node_is(node, typed_versions[i].op_name) && dtype_in(dtype, DTYPE(INT8) | DTYPE(INT16)))
            version = dtype == RABBET_INT8 ? typed_versions[i].int8_version : typed_versions[i].int16_version;
    }
    for (int i = 0; i < COUNT_OF(option_versions); i++) {
        int fallback = option_versions[i].fallback;
        if (node_is(node, option_versions[i].op_name) &&
            node_int_or(node, option_versions[i].option, fallback) != fallback)
            version = MAX(version, option_versions[i].version);
    }
    // A composite has an option of that name, which is about something else.
    return node_is(node, "STABLEHLO_COMPOSITE") ? version : node_int_or(node, "version", version);
}
