#include "driver/compile.h"

#include "backends/cpu/cpu.h"
#include "driver/backends.h"
#include "driver/lower.h"
#include "driver/selecting.h"

typedef struct Compilation {
    Arena *arena;
    rabbet_model *model;
    const Options *options;
    const rabbet_host *host;
    Program *program;
    Program *substitute; // if a device failed at once
} Compilation;

// The model compiled without its devices, once one of them has failed.
typedef struct Spare {
    rabbet_model *model;
    Options options;
    const rabbet_host *host;
    Program *_Atomic program;
} Spare;

static void release_spare(void *resource) {
    program_release(((Spare *)resource)->program);
}

static void release_pool(void *pool) {
    pool_release(pool);
}

// Sessions on several threads may come at once. The first to finish compiling is kept, and warns.
static Error *find_spare(void *context, Error *cause, Program **out_program) {
    Spare *spare = context;
    Program *program = NULL;
    Error *error =
        spare->program ? NULL : model_compile(spare->model, &spare->options, spare->host, &program);
    Program *none = NULL;
    if (program && atomic_compare_exchange_strong(&spare->program, &none, program)) {
        warning_report(&spare->options.warnings,
                       error_context(cause, "falling back to '%s'", spare->options.backends.items[0]));
    } else {
        program_release(program);
        error_free(cause);
    }
    TRY(error);
    *out_program = spare->program;
    return NULL;
}

static void keep_spare(const Compilation *compilation, StringVector backends) {
    Program *program = compilation->program;
    Spare *spare = ARENA_NEW(program->arena, Spare);
    spare->model = compilation->model;
    spare->options = (Options){.backends = backends,
                               .selection = program->selection,
                               .pool = program->pool,
                               .warnings = compilation->options->warnings};
    spare->host = compilation->host;
    arena_defer(program->arena, release_spare, spare);
    program->fallback = (Fallback){find_spare, spare};
}

static Error *optimize(const Model *model, const Program *program, const Warnings *warnings,
                       Graph **out_core) {
    TRY(selection_check(model, &program->selection, warnings, program->arena));
    TRY(model_lower(model, program->arena, out_core));
    // One layout serves the whole graph, and the first back end gets most of it.
    const rabbet_backend *first = program->backend_count > 0 ? program->backends[0].table : NULL;
    PassOptions passes = {.channels_last = first && first->wants_channels_last,
                          .widens_halves = first == &cpu_backend};
    return selection_optimize(model, &program->selection, *out_core, &passes);
}

static Error *compile(void *context) {
    Compilation *compilation = context;
    Arena *arena = compilation->arena;
    const Options *options = compilation->options;
    model_keep(arena, compilation->model);
    Program *program = compilation->program = ARENA_NEW(arena, Program);
    program->arena = arena;
    program->references = 1;
    program->pool = pool_retain(options->pool);
    if (!program->pool)
        TRY(pool_create(options->threads, &program->pool));
    arena_defer(arena, release_pool, program->pool);
    program->workspace_limit = options->workspace_limit > 0 ? options->workspace_limit : SIZE_MAX;
    program->memory_limit = options->memory_limit;
    program->nature_of = compilation->model->model.format->nature_of;
    for (int i = 0; i < options->selection.count; i++)
        selection_add(arena, &program->selection, options->selection.items[i]);
    StringVector fallbacks = {0};
    TRY(backends_open(program, options, compilation->host, &fallbacks));
    if (fallbacks.count > 0)
        keep_spare(compilation, fallbacks);

    Graph *core = NULL;
    TRY(model_error(compilation->model,
                    optimize(&compilation->model->model, program, &options->warnings, &core)));
    Error *error = program_compile(program, core, &options->warnings);
    if (!is_device_failure(error) || !program->fallback.find)
        return error;
    return program->fallback.find(program->fallback.context, error, &compilation->substitute);
}

Error *model_compile(rabbet_model *model, const Options *options, const rabbet_host *host,
                     Program **out_program) {
    Compilation compilation = {arena_create(), model, options, host};
    TRY(arena_initialize(compilation.arena, compile, &compilation));
    *out_program = program_retain(compilation.substitute ? compilation.substitute : compilation.program);
    program_release(compilation.program);
    return NULL;
}
