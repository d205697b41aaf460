#include "formats/tflite/fit.h"

#include "base/map.h"
#include "base/text.h"
#include "formats/tflite/operators.h"

enum { LACKS_IN_A_MESSAGE = 100, CIRCLE_SHUFFLED_FLOATS = 127, CUSTOM_DETAILS = 1 };

typedef struct Fitter {
    Arena *arena;
    TfliteVariant to;
    bool changes;
    TfliteModel *tables;
    StringVector lacks;
    Map is_lacked;
} Fitter;

static void lack(Fitter *fitter, const char *what) {
    if (map_get(&fitter->is_lacked, what))
        return;
    map_put(fitter->arena, &fitter->is_lacked, what, fitter);
    VECTOR_PUSH(fitter->arena, &fitter->lacks, what);
}

static void fit_type(Fitter *fitter, int64_t *type) {
    DType dtype = tflite_dtype(*type);
    if (dtype == RABBET_UNDEFINED) {
        if (fitter->changes && *type != TFLITE_TYPE_RESOURCE)
            lack(fitter, arena_format(fitter->arena, "tensor type %d", (int)*type));
        return;
    }
    *type = tflite_type_in(fitter->to, dtype);
    if (*type == TFLITE_NO_TYPE)
        lack(fitter, arena_format(fitter->arena, "the type %s", dtype_name(dtype)));
}

static void fit_tensor(Fitter *fitter, TfliteTensor *tensor) {
    fit_type(fitter, &tensor->type);
    if (!fitter->changes)
        return;
    if (tensor->external_buffer != 0 || tensor->compression_type != 0)
        lack(fitter, tensor->external_buffer != 0 ? "external buffers" : "compressed tensors");
    const TfliteBlockwise *blocks = tflite_blockwise(tensor);
    if (blocks && blocks->block_shape.count == 0) {
        tensor->quantization = arena_copy(fitter->arena, tensor->quantization, sizeof(TfliteQuantization));
        tensor->quantization->details.tag = tflite_blockwise_tag(fitter->to);
    } else if (tensor->quantization && tensor->quantization->details.tag > CUSTOM_DETAILS) {
        lack(fitter, "this model's kind of quantization");
    }
}

static void check_options(Fitter *fitter, const FlatRecord *options) {
    for (int i = 0; options && options->schema && i < options->schema->field_count; i++) {
        const FlatField *field = &options->schema->fields[i];
        const union FlatMember *member = &options->members[field->slot];
        if (!flat_field_is_in(field, (int)fitter->to) && member->array.count > 0)
            lack(fitter, arena_format(fitter->arena, "the option %s", field->name));
        if (text_equal(field->name, "weights_format") && member->integer == CIRCLE_SHUFFLED_FLOATS)
            lack(fitter, "shuffled float weights");
    }
}

static void check_operator(Fitter *fitter, const TfliteOperator *table) {
    if (table->opcode_index >= fitter->tables->operator_codes.count)
        return;
    int64_t code = tflite_builtin_code(fitter->tables->operator_codes.items[table->opcode_index]);
    const TfliteOp *op = tflite_op_of_code(code);
    if (op && code < 0 && fitter->to == VARIANT_TFLITE)
        lack(fitter, op->name);
    if (!op && fitter->changes)
        lack(fitter, arena_format(fitter->arena, "OP_%d", (int)code));
    if (fitter->changes)
        check_options(fitter, table->builtin_options.table);
}

// A list of tables, and the tables in it. `items` points to the list's array.
static void copy_tables(Arena *arena, void *items, int count) {
    void ***list = items;
    if (count > 0)
        *list = arena_copy(arena, *list, count * sizeof(void *));
    for (int i = 0; i < count; i++)
        (*list)[i] = arena_copy(arena, (*list)[i], ((const FlatRecord *)(*list)[i])->schema->size);
}

#define COPY_TABLES(arena, list) copy_tables(arena, (void *)&(list).items, (list).count)

static void fit_subgraph(Fitter *fitter, TfliteSubgraph *subgraph) {
    COPY_TABLES(fitter->arena, subgraph->tensors);
    for (int i = 0; i < subgraph->operators.count; i++)
        check_operator(fitter, subgraph->operators.items[i]);
    for (int i = 0; i < subgraph->tensors.count; i++)
        fit_tensor(fitter, subgraph->tensors.items[i]);
    if (fitter->changes && subgraph->data_format != 0)
        lack(fitter, "subgraphs with channels first");
}

Error *tflite_fit(Arena *arena, const TfliteModel *tables, TfliteVariant from, TfliteVariant to,
                  TfliteModel **out_tables) {
    TfliteModel *copy = *out_tables = arena_copy(arena, tables, sizeof *tables);
    Fitter fitter = {arena, to, from != to, copy};
    COPY_TABLES(arena, copy->operator_codes);
    COPY_TABLES(arena, copy->subgraphs);
    COPY_TABLES(arena, copy->buffers);
    copy->version = fitter.changes ? tflite_file_version(to) : copy->version;
    // Circle goes by the byte, which TFLite's writers may leave out.
    for (int i = 0; i < copy->operator_codes.count && fitter.changes; i++) {
        TfliteOperatorCode *code = copy->operator_codes.items[i];
        code->deprecated_builtin_code = CLAMP(tflite_builtin_code(code), INT8_MIN, TFLITE_CODE_EXTENDED);
    }
    for (int i = 0; i < copy->subgraphs.count; i++)
        fit_subgraph(&fitter, copy->subgraphs.items[i]);
    if (fitter.lacks.count == 0)
        return NULL;
    return error_unsupported("%s cannot express %s", to == VARIANT_CIRCLE ? "Circle" : "TFLite",
                             text_join(arena, &fitter.lacks, "", LACKS_IN_A_MESSAGE));
}
