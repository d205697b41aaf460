#include "driver/engine_file.h"

// A file that was built for a device still runs where there is none.
static StringVector with_host_last(Arena *arena, const StringVector *backends) {
    StringVector names = {0};
    for (int i = 0; i < backends->count; i++)
        VECTOR_PUSH(arena, &names, backends->items[i]);
    if (names.count > 0 && text_equal(names.items[names.count - 1], "cuda"))
        VECTOR_PUSH(arena, &names, "cpu");
    return names;
}

Options engine_file_options(Arena *arena, const EngineFile *file, const Options *options) {
    Options merged = *options;
    if (!file)
        return merged;
    if (options->backends.count == 0)
        merged.backends = with_host_last(arena, &file->settings.backends);
    if (options->selection.count == 0)
        merged.selection = file->settings.selection;
    if (!options->has_precision)
        merged.precision = file->settings.precision;
    if (options->workspace_limit == 0)
        merged.workspace_limit = file->settings.workspace_limit;
    return merged;
}

bool engine_file_is_optimized(const Model *model, const PassOptions *passes) {
    const EngineFile *file = engine_file_of(model);
    return file && file->is_of_this_release && model->is_as_read &&
           file->settings.passes.channels_last == passes->channels_last &&
           file->settings.passes.widens_halves == passes->widens_halves;
}

Error *engine_file_begin(Arena *arena, const char *path, const Model *model, const Graph *core,
                         const Options *options, const PassOptions *passes, EngineWriter **out_writer) {
    for (int i = 0; i < options->backends.count; i++) {
        if (!engine_can_name_backend(options->backends.items[i]))
            warning_report(
                &options->warnings,
                error_unsupported("an engine file loads no module by itself, so name '%s' again to run it",
                                  options->backends.items[i]));
    }
    EngineSettings settings = {*passes, options->backends, options->selection, options->precision,
                               options->workspace_limit};
    return engine_writer_begin(arena, path, model, core, &settings, out_writer);
}
