#include "driver/convert.h"

#include "driver/boundary.h"
#include "driver/compile.h"
#include "driver/image_ends.h"
#include "driver/lower.h"
#include "driver/selecting.h"
#include "formats/engine/engine.h"
#include "formats/formats.h"

#define CANNOT_WRITE(error, path) error_context(error, "cannot write %s", path)

typedef struct Conversion {
    Arena *arena;
    const rabbet_model *handle;
    const char *path;
    const Options *options;
    const rabbet_host *host;
    const Format *format; // of the file to be written
} Conversion;

static Error *rewrite(const Conversion *conversion, const Model *source, Target *target, Arena *arena,
                      Model *out_model) {
    const Options *options = conversion->options;
    const Format *format = conversion->format;
    bool keeps_dialect = format->lower == source->format->lower;
    Model lowered = *source;
    lowered.target_opset = keeps_dialect ? target->opset : 0;
    Graph *core = NULL;
    TRY(model_lower(&lowered, arena, &core));
    Model declared = *source;
    if (options->has_channels_last_ends)
        TRY(image_ends_move_channels(source, core, &declared));
    // Without the passes, a change of layout would leave Transposes around every layer.
    bool simplifies = options->simplifies || !keeps_dialect || options->has_channels_last_ends;
    PassSet passes = options->passes | (simplifies ? ~format->unwanted_passes(target->opset) : 0);
    TRY(selection_optimize(
        source, &options->selection, core,
        &(PassOptions){format->has_channels_last, .is_for_file = true, .skipped = ~passes}));
    return format->raise(&declared, core, target, out_model);
}

// Unless the user chose the opset, a later one may be taken, with a warning. Lowering and the passes go by
// the opset too, so each attempt starts afresh.
static Error *rewrite_at_some_opset(const Conversion *conversion, const Model *source, Model *out_model) {
    const Options *options = conversion->options;
    Target target = {options->opset ? options->opset : conversion->format->natural_opset(source)};
    const char *reason = NULL;
    for (;;) {
        Arena *attempt = arena_child(conversion->arena);
        Error *error = rewrite(conversion, source, &target, attempt, out_model);
        if (!error)
            break;
        if (options->opset || target.better_opset <= target.opset)
            return error;
        arena_destroy(attempt);
        reason = reason ? reason : arena_string(conversion->arena, error->message);
        error_free(error);
        target = (Target){target.better_opset};
    }
    if (reason)
        warning_report(&options->warnings,
                       error_unsupported("the model moves to opset %d, since %s", target.opset, reason));
    return NULL;
}

static Error *prepare(const Conversion *conversion, Model *out_model) {
    const Options *options = conversion->options;
    const Format *format = conversion->format;
    Model source;
    TRY(model_type_outputs(&conversion->handle->model, conversion->arena, &options->warnings, &source));
    *out_model = source;
    REQUIRE(!options->opset || format->has_opsets, "the format %s has no opsets", format->name);
    bool changes_opset = options->opset && options->opset != format->natural_opset(&source);
    bool rewrites =
        changes_opset || options->simplifies || options->passes || options->has_channels_last_ends;
    if (format->lower == source.format->lower && !rewrites) {
        Error *misfit =
            format == source.format ? NULL : format->check_expressible(&source, conversion->arena);
        if (!misfit || !format->raise)
            return misfit;
        error_free(misfit);
    }
    if (!format->raise)
        return error_unsupported(
            "Rabbet writes the format %s only from a model that is already in it, and cannot "
            "simplify it or change its layout; write .onnx, .tflite or .circle instead",
            format->name);
    if (source.has_other_signatures)
        warning_report(&options->warnings,
                       error_unsupported("the model has several signatures, and only the default is kept"));
    return rewrite_at_some_opset(conversion, &source, out_model);
}

Error *model_rewrite(Arena *arena, const rabbet_model *model, const Options *options, Model *out_model) {
    return prepare(&(Conversion){arena, model, .options = options, .format = model->model.format}, out_model);
}

static Error *build_engine_file(const Conversion *conversion) {
    const Options *options = conversion->options;
    REQUIRE(
        !options->opset && !options->passes && !options->has_channels_last_ends,
        "an engine file has no opset, has been through every pass, and keeps the model's inputs and outputs");
    // Only its count of references changes.
    return model_build((rabbet_model *)conversion->handle, conversion->path, options, conversion->host);
}

static Error *convert(void *context) {
    Conversion *conversion = context;
    const char *path = conversion->path;
    const Extension *extension = NULL;
    const char *name = conversion->options->extension ? conversion->options->extension : path;
    TRY(CANNOT_WRITE(format_for_path(conversion->arena, name, &conversion->format, &extension), path));
    if (conversion->format == &engine_format)
        return build_engine_file(conversion);
    Model model;
    TRY(model_error(conversion->handle, prepare(conversion, &model)));
    return CANNOT_WRITE(conversion->format->write(&model, conversion->arena, path, extension), path);
}

Error *model_convert(const rabbet_model *model, const char *path, const Options *options,
                     const rabbet_host *host) {
    Conversion conversion = {arena_create(), model, path, options, host};
    TRY(arena_initialize(conversion.arena, convert, &conversion));
    arena_destroy(conversion.arena);
    return NULL;
}
