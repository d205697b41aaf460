#include "formats/engine/write.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/draft.h"
#include "formats/engine/graphs.h"

struct EngineWriter {
    Arena *arena;
    Draft *file;
    size_t size;
    EngineManifest *manifest;
    Map weight_numbers; // by the address of their data
    Map keys;           // of the packed weights so far, as text
    bool has_run_out;   // of memory, while keeping packed weights
};

// The stream's failures are found when the draft is published.
static size_t append(EngineWriter *writer, const void *data, size_t size) {
    static const char zeros[BLOB_ALIGNMENT];
    size_t offset = round_up((int64_t)writer->size, BLOB_ALIGNMENT);
    fwrite(zeros, 1, offset - writer->size, writer->file->stream);
    fwrite(data, 1, size, writer->file->stream);
    writer->size = offset + size;
    return offset;
}

static EngineBlob *add_blob(EngineWriter *writer, Bytes bytes) {
    EngineBlob *blob = proto_create(writer->arena, &engine_blob_schema);
    blob->checksum = (int64_t)checksum(0, bytes.data, bytes.size);
    blob->offset = (int64_t)append(writer, bytes.data, bytes.size);
    blob->size = (int64_t)bytes.size;
    return blob;
}

// Views of one constant share its blob.
static int add_weight(void *context, const Tensor *tensor) {
    EngineWriter *writer = context;
    EngineManifest *manifest = writer->manifest;
    const int *known = map_get_address(&writer->weight_numbers, tensor->data);
    if (known && (size_t)manifest->weights.items[*known - 1]->size == tensor_bytes(tensor))
        return *known;
    VECTOR_PUSH(writer->arena, &manifest->weights,
                add_blob(writer, (Bytes){tensor->data, tensor_bytes(tensor)}));
    map_put_address(writer->arena, &writer->weight_numbers, tensor->data,
                    arena_copy(writer->arena, &manifest->weights.count, sizeof(int)));
    tensor_evict(tensor);
    return manifest->weights.count;
}

static void add_settings(Arena *arena, const EngineSettings *settings, EngineManifest *manifest) {
    manifest->release = RABBET_VERSION;
    manifest->channels_last = settings->passes.channels_last;
    manifest->widens_halves = settings->passes.widens_halves;
    manifest->precision = settings->precision;
    manifest->workspace_limit = (int64_t)settings->workspace_limit;
    for (int i = 0; i < settings->backends.count; i++) {
        if (engine_can_name_backend(settings->backends.items[i]))
            VECTOR_PUSH(arena, &manifest->backends, settings->backends.items[i]);
    }
    for (int i = 0; i < settings->selection.count; i++) {
        const SelectionRule *rule = &settings->selection.items[i];
        EngineRule *message = proto_create(arena, &engine_rule_schema);
        message->match = rule->match;
        message->pattern = rule->pattern;
        message->backend = rule->backend ? rule->backend : "";
        VECTOR_PUSH(arena, &manifest->selection, message);
    }
}

Error *engine_writer_begin(Arena *arena, const char *path, const Model *model, const Graph *core,
                           const EngineSettings *settings, EngineWriter **out_writer) {
    EngineWriter *writer = *out_writer = ARENA_NEW(arena, EngineWriter);
    writer->arena = arena;
    TRY(draft_create(arena, path_resolve(arena, path), &writer->file));
    append(writer, &(EngineHeader){0}, sizeof(EngineHeader));
    writer->manifest = proto_create(arena, &engine_manifest_schema);
    add_settings(arena, settings, writer->manifest);
    return engine_write_graphs(arena, model, core, writer->manifest, add_weight, writer);
}

typedef struct Keeping {
    EngineWriter *writer;
    uint64_t key;
    Bytes packed;
} Keeping;

static Error *add_packed(void *context) {
    const Keeping *keeping = context;
    EngineWriter *writer = keeping->writer;
    const char *key = arena_format(writer->arena, "%" PRIx64, keeping->key);
    if (map_get(&writer->keys, key))
        return NULL;
    EngineBlob *blob = add_blob(writer, keeping->packed);
    blob->key = (int64_t)keeping->key;
    map_put(writer->arena, &writer->keys, key, blob);
    VECTOR_PUSH(writer->arena, &writer->manifest->packed, blob);
    return NULL;
}

// It is called from inside a back end, whose own work must not be cut short.
void engine_writer_keep(void *context, uint64_t key, Bytes packed) {
    EngineWriter *writer = context;
    Error *error = arena_protect(writer->arena, add_packed, &(Keeping){writer, key, packed});
    writer->has_run_out |= error != NULL;
    error_free(error);
}

static int compare_keys(const void *a, const void *b) {
    uint64_t first = (*(EngineBlob *const *)a)->key;
    uint64_t second = (*(EngineBlob *const *)b)->key;
    return (first > second) - (first < second);
}

Error *engine_writer_finish(EngineWriter *writer) {
    EngineManifest *manifest = writer->manifest;
    if (manifest->packed.count > 0)
        qsort(manifest->packed.items, manifest->packed.count, sizeof(EngineBlob *), compare_keys);
    if (writer->has_run_out)
        return error_out_of_memory();
    Bytes encoded = proto_encode_into(manifest, arena_buffer(writer->arena, proto_encoded_size(manifest)));
    EngineHeader header = {.version = ENGINE_VERSION, .manifest_size = encoded.size};
    memcpy(header.magic, ENGINE_MAGIC, sizeof header.magic);
    header.manifest_offset = append(writer, encoded.data, encoded.size);
    header.manifest_checksum = checksum(0, encoded.data, encoded.size);
    header.file_size = writer->size;
    header.checksum = checksum(0, &header, offsetof(EngineHeader, checksum));
    if (fseek(writer->file->stream, 0, SEEK_SET) != 0)
        return error_create(RABBET_IO_FAILED, "%s", strerror(errno));
    fwrite(&header, sizeof header, 1, writer->file->stream);
    return draft_publish(&writer->file, 1);
}
