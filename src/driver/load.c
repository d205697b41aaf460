#include "driver/load.h"

#include "base/file.h"
#include "driver/tailor.h"
#include "formats/foreign.h"
#include "formats/formats.h"
#include "formats/tensorflow/read.h"

typedef struct Loading {
    Arena *arena;
    ModelFile file;
    const Options *options;
    rabbet_model *handle;
} Loading;

static Error *read_model(Model *model, const ModelFile *file) {
    TRY(format_detect(file->bytes, &model->format));
    REQUIRE(!file->signature || model->format->has_signatures,
            "there is no signature '%s', since the format %s has none", file->signature, model->format->name);
    return foreign_note_zeros(model->format->read(model, file), file->bytes);
}

static Error *load(void *context) {
    Loading *loading = context;
    Arena *arena = loading->arena;
    ModelFile *file = &loading->file;
    rabbet_model *handle = loading->handle = ARENA_NEW(arena, rabbet_model);
    handle->references = 1;
    if (file->path) {
        handle->path = arena_string(arena, file->path);
        TRY(tensorflow_locate(arena, handle->path, &file->path));
        TRY((file->is_copied ? file_map_copy : file_map)(arena, file->path, &file->bytes));
    } else if (file->bytes.size > 0) {
        file->bytes.data = memcpy(arena_buffer(arena, file->bytes.size), file->bytes.data, file->bytes.size);
    }
    Model *model = &handle->model;
    model->arena = arena;
    for (int i = 0; i < loading->options->kernels.count; i++)
        custom_kernels_add(arena, &model->kernels, loading->options->kernels.items[i]);
    Error *error = read_model(model, file);
    TRY(file->path == handle->path ? error : error_context(error, "%s", basename(file->path)));
    return model_tailor(model, loading->options);
}

Error *model_load(const char *path, Bytes bytes, const Options *options, rabbet_model **out_model) {
    Loading loading = {arena_create(), {bytes, path, options->signature, options->copies_files}, options};
    Error *error = arena_initialize(loading.arena, load, &loading);
    if (!error)
        *out_model = loading.handle;
    return path ? error_context(error, "%s", path) : error;
}

static void release(void *model) {
    model_release(model);
}

void model_adopt(Arena *arena, rabbet_model *model) {
    arena_defer(arena, release, model);
}

void model_keep(Arena *arena, rabbet_model *model) {
    atomic_fetch_add(&model->references, 1);
    model_adopt(arena, model);
}

rabbet_model *model_derive(Arena *root, rabbet_model *original) {
    model_keep(root, original);
    rabbet_model *handle = ARENA_NEW(root, rabbet_model);
    handle->model = original->model;
    handle->model.arena = root;
    handle->model.is_as_read = false;
    handle->path = original->path;
    handle->references = 1;
    return handle;
}

void model_release(rabbet_model *model) {
    if (model && atomic_fetch_sub(&model->references, 1) == 1)
        arena_destroy(model->model.arena);
}

Error *model_error(const rabbet_model *model, Error *error) {
    return model->path ? error_context(error, "%s", model->path) : error;
}
