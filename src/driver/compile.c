#include "driver/compile.h"

#include "driver/backends.h"
#include "driver/lower.h"
#include "passes/passes.h"

typedef struct Compilation {
    Arena *arena;
    rabbet_model *model;
    const Options *options;
    const rabbet_host *host;
    Program *program;
} Compilation;

static void release_model(void *model) {
    model_release(model);
}

static void release_pool(void *pool) {
    pool_release(pool);
}

static Error *optimize(const Model *model, const Program *program, Graph **out_core) {
    TRY(model_lower(model, program->arena, out_core));
    // One layout serves the whole graph, and the first back end gets most of it.
    bool channels_last = program->backend_count > 0 && program->backends[0].table->wants_channels_last;
    return passes_optimize(*out_core, &(PassOptions){.channels_last = channels_last});
}

static Error *compile(void *context) {
    Compilation *compilation = context;
    Arena *arena = compilation->arena;
    const Options *options = compilation->options;
    arena_defer(arena, release_model, model_retain(compilation->model));
    Program *program = compilation->program = ARENA_NEW(arena, Program);
    program->arena = arena;
    program->references = 1;
    program->pool = pool_retain(options->pool);
    if (!program->pool)
        TRY(pool_create(options->threads, &program->pool));
    arena_defer(arena, release_pool, program->pool);
    TRY(backends_open(program, options, compilation->host));

    Graph *core = NULL;
    TRY(model_error(compilation->model, optimize(&compilation->model->model, program, &core)));
    program_compile(program, core, &options->warnings);
    return NULL;
}

Error *model_compile(rabbet_model *model, const Options *options, const rabbet_host *host,
                     Program **out_program) {
    Compilation compilation = {arena_create(), model, options, host};
    TRY(arena_initialize(compilation.arena, compile, &compilation));
    *out_program = compilation.program;
    return NULL;
}
