// Checks an engine file's header and manifest, and finds its blobs without reading them.
#include <inttypes.h>

#include "base/checksum.h"
#include "formats/engine/graphs.h"

#define DAMAGED_FILE "the file is damaged: "

static bool lies_in(Bytes file, uint64_t offset, uint64_t size) {
    return offset >= sizeof(EngineHeader) && offset <= file.size && size <= file.size - offset;
}

static Error *find_manifest(Bytes file, Bytes *out_manifest) {
    EngineHeader header;
    REQUIRE(file.size >= sizeof header,
            "the file is truncated: it has %zu bytes, and its header alone needs %zu", file.size,
            sizeof header);
    memcpy(&header, file.data, sizeof header);
    REQUIRE(memcmp(header.magic, ENGINE_MAGIC, sizeof header.magic) == 0,
            DAMAGED_FILE "it seems to have been copied as text, which changes the ends of lines");
    // Before the checksum, which a later version may take in another way.
    if (header.version > ENGINE_VERSION)
        return error_unsupported("the file has the format version %" PRIu64 ", and Rabbet " RABBET_VERSION
                                 " reads up to %d; upgrade Rabbet, or build the file again",
                                 header.version, ENGINE_VERSION);
    REQUIRE(checksum_matches(checksum(0, &header, offsetof(EngineHeader, checksum)), header.checksum),
            DAMAGED_FILE "its header does not match its checksum");
    REQUIRE(file.size >= header.file_size, "the file is truncated: it has %zu bytes of %" PRIu64, file.size,
            header.file_size);
    REQUIRE(lies_in(file, header.manifest_offset, header.manifest_size),
            DAMAGED_FILE "its graph lies outside it");
    *out_manifest = (Bytes){file.data + header.manifest_offset, header.manifest_size};
    REQUIRE(checksum_matches(checksum(0, out_manifest->data, out_manifest->size), header.manifest_checksum),
            DAMAGED_FILE "its graph does not match its checksum");
    return NULL;
}

static Error *add_blob(Arena *arena, Bytes file, const EngineBlob *message, BlobVector *blobs) {
    REQUIRE(lies_in(file, message->offset, message->size) && message->offset % BLOB_ALIGNMENT == 0,
            "%" PRId64 " bytes at offset %" PRId64 " are unaligned or outside the file", message->size,
            message->offset);
    Blob *blob = ARENA_NEW(arena, Blob);
    *blob = (Blob){
        {file.data + message->offset, message->size}, message->checksum, "", message->key, blobs->count};
    VECTOR_PUSH(arena, blobs, blob);
    return NULL;
}

static Error *read_store(Arena *arena, Bytes file, const EngineManifest *manifest, Store *store) {
    for (int i = 0; i < manifest->weights.count; i++) {
        TRY(add_blob(arena, file, manifest->weights.items[i], &store->weights));
        Blob *weight = store->weights.items[i];
        map_put_address(arena, &store->weights_by_address, weight->bytes.data, weight);
    }
    for (int i = 0; i < manifest->packed.count; i++)
        TRY(add_blob(arena, file, manifest->packed.items[i], &store->packed));
    return NULL;
}

// They are only defaults, so what this release does not know is passed over.
static EngineSettings read_settings(Arena *arena, const EngineManifest *manifest) {
    EngineSettings settings = {
        .passes = {.channels_last = manifest->channels_last != 0,
                   .widens_halves = manifest->widens_halves != 0},
        .workspace_limit = manifest->workspace_limit,
    };
    if ((uint64_t)manifest->precision <= RABBET_PRECISION_BF16)
        settings.precision = (rabbet_precision)manifest->precision;
    for (int i = 0; i < manifest->backends.count; i++) {
        if (engine_can_name_backend(manifest->backends.items[i]))
            VECTOR_PUSH(arena, &settings.backends, arena_string(arena, manifest->backends.items[i]));
    }
    for (int i = 0; i < manifest->selection.count; i++) {
        const EngineRule *rule = manifest->selection.items[i];
        if (rule->match == RABBET_MATCH_OP || rule->match == RABBET_MATCH_NODE)
            selection_add(arena, &settings.selection,
                          (SelectionRule){(rabbet_match)rule->match, rule->pattern,
                                          *rule->backend ? rule->backend : NULL});
    }
    return settings;
}

Error *engine_read(Model *model, const ModelFile *file) {
    Bytes bytes = {0};
    TRY(find_manifest(file->bytes, &bytes));
    Arena *scratch = arena_child(model->arena);
    void *message = NULL;
    TRY(proto_decode(scratch, &engine_manifest_schema, bytes, &message));
    const EngineManifest *manifest = message;
    EngineFile *record = ARENA_NEW(model->arena, EngineFile);
    model->record = record;
    record->settings = read_settings(model->arena, manifest);
    record->is_of_this_release = text_equal(manifest->release, RABBET_VERSION);
    record->state_count = manifest->initial_state.count;
    TRY(read_store(model->arena, file->bytes, manifest, &record->store));
    TRY(engine_read_graphs(model, manifest, &record->store, file->path != NULL, scratch));
    arena_destroy(scratch);
    return NULL;
}
