#include "driver/compile.h"

#include "backends/cpu/cpu.h"
#include "driver/backends.h"
#include "driver/engine_file.h"
#include "driver/lower.h"
#include "driver/selecting.h"

typedef struct Compilation {
    Arena *arena;
    rabbet_model *model;
    const Options *given;
    const rabbet_host *host;
    const char *path; // of the engine file to be built, or NULL
    Options options;  // with an engine file's defaults
    Graph *core;
    Program *program;
    Program *substitute; // if a device failed at once, or packed weights were damaged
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

Error *options_open_pool(Arena *arena, const Options *options, Pool **out_pool) {
    *out_pool = pool_retain(options->pool);
    if (!*out_pool)
        TRY(pool_create(options->threads, out_pool));
    arena_defer(arena, release_pool, *out_pool);
    return NULL;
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
    spare->options =
        (Options){.backends = backends,
                  .selection = compilation->given->selection.count > 0 ? program->selection : (Selection){0},
                  .has_precision = true,
                  .pool = program->pool,
                  .warnings = compilation->options.warnings,
                  .editor = compilation->options.editor};
    spare->host = compilation->host;
    arena_defer(program->arena, release_spare, spare);
    program->fallback = (Fallback){find_spare, spare};
}

static Error *create_program(Compilation *compilation) {
    Arena *arena = compilation->arena;
    const Options *options = &compilation->options;
    model_keep(arena, compilation->model);
    Program *program = compilation->program = ARENA_NEW(arena, Program);
    program->arena = arena;
    program->references = 1;
    TRY(options_open_pool(arena, options, &program->pool));
    program->workspace_limit = options->workspace_limit > 0 ? options->workspace_limit : SIZE_MAX;
    program->memory_limit = options->memory_limit;
    program->nature_of = compilation->model->model.format->nature_of;
    for (int i = 0; i < options->selection.count; i++)
        selection_add(arena, &program->selection, options->selection.items[i]);
    StringVector fallbacks = {0};
    TRY(backends_open(program, options, compilation->host, &fallbacks));
    if (fallbacks.count > 0)
        keep_spare(compilation, fallbacks);
    return NULL;
}

static PassOptions passes_for(const Program *program) {
    const rabbet_backend *first = program->backend_count > 0 ? program->backends[0].table : NULL;
    return (PassOptions){.channels_last = backends_want_channels_last(program),
                         .widens_halves = first == &cpu_backend};
}

static Error *optimize(Compilation *compilation) {
    const Program *program = compilation->program;
    Model model = compilation->model->model;
    const EngineFile *file = engine_file_of(&model);
    PassOptions passes = passes_for(program);
    bool is_optimized = engine_file_is_optimized(&model, &passes);
    // The passes read any weights that they like, and so does building.
    if (file && (!is_optimized || compilation->path))
        TRY(store_check_weights(&file->store, program->pool));
    model.checks_weights_later = true;
    TRY(selection_check(&model, &compilation->given->selection, &compilation->options.warnings,
                        program->arena));
    TRY(model_lower(&model, program->arena, &compilation->core));
    CoreEditor editor = compilation->options.editor;
    if (editor.edit)
        editor.edit(editor.context, compilation->core);
    if (!is_optimized)
        return selection_optimize(&model, &program->selection, compilation->core, &passes);
    // This still makes the shapes as exact as they were.
    passes.skipped = ~(PassSet)0;
    return passes_optimize(compilation->core, &passes);
}

static Error *prepare(Compilation *compilation) {
    compilation->options = engine_file_options(compilation->arena, engine_file_of(&compilation->model->model),
                                               compilation->given);
    TRY(create_program(compilation));
    return model_error(compilation->model, optimize(compilation));
}

static Error *compile_engines(const Compilation *compilation, PackCache *cache) {
    Program *program = compilation->program;
    for (int i = 0; i < program->backend_count; i++) {
        if (program->backends[i].table == &cpu_backend)
            cpu_use_cache(program->backends[i].context, cache);
    }
    TRY(program_compile(program, compilation->core, &compilation->options.warnings));
    backends_check_use_of_precision(program, &compilation->options);
    return NULL;
}

static Error *check_cache(Compilation *compilation, const PackCache *cache) {
    bool is_sound = true;
    TRY(model_error(compilation->model,
                    pack_cache_check(cache, compilation->program->pool, compilation->arena, &is_sound)));
    if (is_sound)
        return NULL;
    warning_report(
        &compilation->options.warnings,
        model_error(compilation->model,
                    error_invalid("some packed weights are damaged, so they are made again in memory")));
    Program *again = NULL;
    TRY(model_compile(compilation->model, compilation->given, compilation->host, &again));
    program_adopt(compilation->arena, again);
    compilation->substitute = again;
    return NULL;
}

static Error *compile(void *context) {
    Compilation *compilation = context;
    TRY(prepare(compilation));
    Program *program = compilation->program;
    const EngineFile *file = engine_file_of(&compilation->model->model);
    PackCache *cache = file ? pack_cache_create(compilation->arena, &file->store, compilation->core) : NULL;
    Error *error = compile_engines(compilation, cache);
    if (!error && cache)
        return check_cache(compilation, cache);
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

static void destroy_session(void *session) {
    session_destroy(session);
}

Error *model_open_session(Arena *arena, rabbet_model *model, const Options *options, const rabbet_host *host,
                          Session **out_session) {
    Program *program = NULL;
    TRY(model_compile(model, options, host, &program));
    Error *error = session_create(program, out_session);
    program_release(program);
    TRY(error);
    arena_defer(arena, destroy_session, *out_session);
    return NULL;
}

// The graph is written before its engines are compiled, since they free the weights that they pack.
static Error *build_file(void *context) {
    Compilation *compilation = context;
    const char *path = compilation->path;
    TRY(prepare(compilation));
    PassOptions passes = passes_for(compilation->program);
    EngineWriter *writer = NULL;
    TRY(error_context(engine_file_begin(compilation->arena, path, &compilation->model->model,
                                        compilation->core, &compilation->options, &passes, &writer),
                      "cannot write %s", path));
    if (!compilation->options.is_portable)
        TRY(compile_engines(compilation, &(PackCache){.keep = engine_writer_keep, .keeper = writer}));
    return error_context(engine_writer_finish(writer), "cannot write %s", path);
}

Error *model_build(rabbet_model *model, const char *path, const Options *options, const rabbet_host *host) {
    Compilation compilation = {arena_create(), model, options, host, path};
    TRY(arena_initialize(compilation.arena, build_file, &compilation));
    program_release(compilation.program);
    return NULL;
}
