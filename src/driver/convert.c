#include "driver/convert.h"

#include "driver/boundary.h"
#include "formats/formats.h"

#define CANNOT_WRITE(error, path) error_context(error, "cannot write %s", path)

typedef struct Conversion {
    Arena *arena;
    const rabbet_model *handle;
    const char *path;
    const Options *options;
} Conversion;

static Error *convert(void *context) {
    const Conversion *conversion = context;
    Arena *arena = conversion->arena;
    const char *path = conversion->path;
    const Format *format = NULL;
    const Extension *extension = NULL;
    TRY(CANNOT_WRITE(format_for_path(arena, path, &format, &extension), path));
    Model model;
    TRY(model_error(conversion->handle, model_type_outputs(&conversion->handle->model, arena,
                                                           &conversion->options->warnings, &model)));
    return CANNOT_WRITE(format->write(&model, arena, path, extension), path);
}

Error *model_convert(const rabbet_model *model, const char *path, const Options *options) {
    Conversion conversion = {arena_create(), model, path, options};
    TRY(arena_initialize(conversion.arena, convert, &conversion));
    arena_destroy(conversion.arena);
    return NULL;
}
