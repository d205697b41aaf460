#include "formats/tflite/write.h"

#include "base/draft.h"
#include "formats/tflite/archive.h"
#include "formats/tflite/fit.h"
#include "formats/tflite/records.h"
#include "formats/tflite/tables.h"

// The file's own tables hold more than its graph does, such as the subgraphs of other signatures.
static bool is_whole_file(const Model *model) {
    const TfliteModelRecord *record = model->record;
    return model->is_as_read && record && record->table;
}

static Error *find_tables(const Model *model, TfliteVariant variant, Arena *scratch,
                          TfliteModel **out_tables) {
    const TfliteModelRecord *record = model->record;
    const TfliteModel *tables = record ? record->table : NULL;
    TfliteVariant own = tables ? tflite_variant_of(record->file) : variant;
    if (!is_whole_file(model))
        TRY(tflite_make_tables(model, own, scratch, &tables));
    return tflite_fit(scratch, tables, own, variant, out_tables);
}

Error *tflite_check_variant(const Model *model, TfliteVariant variant, Arena *scratch) {
    TfliteModel *tables = NULL;
    return find_tables(model, variant, scratch, &tables);
}

static FlatEncoding encode(Arena *scratch, const TfliteModel *tables, TfliteVariant variant) {
    return flat_encode(scratch, tables, (int)variant,
                       variant == VARIANT_CIRCLE ? CIRCLE_IDENTIFIER : TFLITE_IDENTIFIER);
}

// For a model too large for one FlatBuffer. Its size does not depend on the offsets, once they are not 0.
static Error *write_with_buffers_outside(Arena *scratch, TfliteModel *tables, TfliteVariant variant,
                                         FILE *stream) {
    int count = tables->buffers.count;
    Bytes *contents = ARENA_ARRAY(scratch, Bytes, count);
    for (int i = 0; i < count; i++) {
        contents[i] = flat_bytes(tables->buffers.items[i]->data);
        int64_t size = (int64_t)contents[i].size;
        *tables->buffers.items[i] = (TfliteBuffer){&tflite_buffer_schema, .offset = size > 0, .size = size};
    }
    int64_t position = (int64_t)encode(scratch, tables, variant).size;
    if (position > INT32_MAX)
        return error_unsupported(
            "even without its weights, the model is larger than the format's limit of 2 GB");
    for (int i = 0; i < count; i++) {
        TfliteBuffer *buffer = tables->buffers.items[i];
        if (buffer->size > 0) {
            buffer->offset = round_up(position, FLAT_BULK_ALIGNMENT);
            position = buffer->offset + buffer->size;
        }
    }
    FlatEncoding encoding = encode(scratch, tables, variant);
    flat_write(&encoding, stream);
    position = (int64_t)encoding.size;
    for (int i = 0; i < count; i++) {
        for (; position < tables->buffers.items[i]->offset; position++)
            fputc(0, stream);
        if (contents[i].size > 0)
            position += (int64_t)fwrite(contents[i].data, 1, contents[i].size, stream);
    }
    return NULL;
}

Error *tflite_write(const Model *model, TfliteVariant variant, Arena *scratch, const char *path) {
    TfliteModel *tables = NULL;
    TRY(find_tables(model, variant, scratch, &tables));
    Draft *file = NULL;
    TRY(draft_create(scratch, path_resolve(scratch, path), &file));
    FlatEncoding encoding = encode(scratch, tables, variant);
    if (encoding.size > INT32_MAX) {
        TRY(write_with_buffers_outside(scratch, tables, variant, file->stream));
        return draft_publish(&file, 1);
    }
    flat_write(&encoding, file->stream);
    const TfliteModelRecord *record = model->record;
    bool has_archive = is_whole_file(model) || (record && record->has_same_ends);
    Bytes archive = has_archive ? tflite_move_archive(scratch, record->file, encoding.size) : (Bytes){0};
    if (archive.size > 0)
        fwrite(archive.data, 1, archive.size, file->stream);
    return draft_publish(&file, 1);
}
