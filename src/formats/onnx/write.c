#include "formats/onnx/write.h"

#include <inttypes.h>

#include "base/draft.h"
#include "formats/onnx/messages.h"
#include "formats/onnx/read.h"
#include "formats/onnx/tensors.h"

enum {
    MAX_MESSAGE_BYTES = INT32_MAX, // what protobuf's own libraries read
    // Smaller tensors stay in the model, where shape inference can read them.
    LEAST_EXTERNAL_BYTES = 1 << 10,
    // Large tensors begin on a page, so that readers can map each alone.
    PAGE_BYTES = 4 << 10,
    LEAST_PAGED_BYTES = 1 << 20,
    TENSOR_ALIGNMENT = 16,
};

typedef struct Writer {
    Arena *arena;
    const char *path;
    TensorSource source;
    Draft *sidecar; // NULL until a tensor needs it
    size_t sidecar_size;
    Map offsets; // in the sidecar, by the address and size of the data, which tensors may share
} Writer;

static Error *create_sidecar(Writer *writer) {
    const ExternalFiles *files = &writer->source.external;
    Arena *arena = writer->arena;
    // A source that was renamed may still have its weights under the name that comes first.
    bool replaces_source = files->model_path && text_equal(path_resolve(arena, files->model_path),
                                                           path_resolve(arena, writer->path));
    const char *path = arena_format(arena, "%s.data", writer->path);
    for (int number = 1; !replaces_source && external_is_mapped(files, path); number++)
        path = arena_format(arena, "%s.%d.data", writer->path, number);
    return error_context(draft_create(arena, path, &writer->sidecar), "%s", path);
}

static size_t append_to_sidecar(Writer *writer, const Tensor *tensor) {
    static const uint8_t zeros[PAGE_BYTES];
    size_t size = tensor_bytes(tensor);
    const char *key = arena_format(writer->arena, "%p %zu", tensor->data, size);
    const size_t *known = map_get(&writer->offsets, key);
    if (known)
        return *known;
    size_t offset =
        round_up((int64_t)writer->sidecar_size, size >= LEAST_PAGED_BYTES ? PAGE_BYTES : TENSOR_ALIGNMENT);
    fwrite(zeros, 1, offset - writer->sidecar_size, writer->sidecar->stream);
    fwrite(tensor->data, 1, size, writer->sidecar->stream);
    tensor_evict(tensor);
    writer->sidecar_size = offset + size;
    map_put(writer->arena, &writer->offsets, key, arena_copy(writer->arena, &offset, sizeof offset));
    return offset;
}

static void add_entry(Arena *arena, OnnxTensor *proto, const char *key, const char *value) {
    OnnxEntry *entry = proto_create(arena, &onnx_entry_schema);
    entry->key = key;
    entry->value = text_bytes(value);
    VECTOR_PUSH(arena, &proto->external_data, entry);
}

static Error *move_to_sidecar(Writer *writer, OnnxTensor *proto, const Tensor *tensor) {
    if (!writer->sidecar)
        TRY(create_sidecar(writer));
    size_t offset = append_to_sidecar(writer, tensor);
    void *const holders[] = {&proto->raw_data,     &proto->float_data, &proto->double_data,
                             &proto->int32_data,   &proto->int64_data, &proto->uint64_data,
                             &proto->external_data};
    for (int i = 0; i < COUNT_OF(holders); i++)
        proto_mark(&proto->header, holders[i], false);
    proto->data_location = ONNX_LOCATION_EXTERNAL;
    add_entry(writer->arena, proto, "location", basename(writer->sidecar->path));
    add_entry(writer->arena, proto, "offset", arena_format(writer->arena, "%zu", offset));
    add_entry(writer->arena, proto, "length", arena_format(writer->arena, "%zu", tensor_bytes(tensor)));
    return NULL;
}

// Leaves the data NULL if the tensor is to stay where it is.
static Error *find_data(Writer *writer, const OnnxTensor *proto, bool is_too_large, Tensor *out_tensor) {
    bool has_bytes = dtype_bits(onnx_dtype(proto->data_type)) > 0;
    if (proto->data_location == ONNX_LOCATION_EXTERNAL) {
        if (!has_bytes)
            return error_unsupported("external data of type %" PRId64 " cannot be copied", proto->data_type);
    } else if (!is_too_large || !has_bytes || proto_encoded_size(proto) < LEAST_EXTERNAL_BYTES) {
        return NULL;
    }
    return onnx_tensor(&writer->source, proto, out_tensor);
}

// What was external stays so, and large tensors join it if the model has no room for them.
static Error *place_tensors(Writer *writer, const OnnxModel *model, ProtoMessages protos) {
    bool is_too_large =
        proto_encoded_size(model) > MAX_MESSAGE_BYTES - (size_t)protos.count * LEAST_EXTERNAL_BYTES;
    Tensor *tensors = ARENA_ARRAY(writer->arena, Tensor, protos.count);
    for (int i = 0; i < protos.count; i++) {
        const OnnxTensor *proto = protos.items[i];
        TRY(error_context(find_data(writer, proto, is_too_large, &tensors[i]), "tensor '%s'", proto->name));
    }
    REQUIRE(!external_is_mapped(&writer->source.external, writer->path),
            "it holds the model's external data");
    for (int i = 0; i < protos.count; i++) {
        if (tensors[i].data)
            TRY(move_to_sidecar(writer, protos.items[i], &tensors[i]));
    }
    if (proto_encoded_size(model) > MAX_MESSAGE_BYTES)
        return error_unsupported("even without its weights, the model is larger than ONNX's limit of 2 GB");
    return NULL;
}

Error *onnx_write(const Model *model, Arena *scratch, const char *path, const Extension *extension) {
    const OnnxModelRecord *record = model->record;
    Draft *file = NULL;
    TRY(draft_create(scratch, path_resolve(scratch, path), &file));
    ProtoMessages tensors = {0};
    const OnnxModel *original = model->is_as_read ? record->proto : onnx_model_message(model, scratch);
    const OnnxModel *proto = proto_clone(scratch, original, &onnx_tensor_schema, &tensors);
    ExternalFiles files = {scratch, record->external.model_path, .inherited = &record->external.mappings};
    Writer writer = {scratch, path, {scratch, .external = files}};
    TRY(place_tensors(&writer, proto, tensors));
    if (extension->is_text)
        TRY(proto_print_text(proto, file->stream));
    else
        proto_encode(proto, file->stream);
    return writer.sidecar ? draft_publish((Draft *[]){writer.sidecar, file}, 2) : draft_publish(&file, 1);
}
