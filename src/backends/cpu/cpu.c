// The back end's table. Each engine and each plan is an arena of its own.
#include "backends/cpu/cpu.h"

#include <stdlib.h>

#include "backends/cpu/engine.h"
#include "backends/cpu/isa.h"

const char *cpu_isa_name(void) {
    const Kernels *kernels = NULL;
    error_free(isa_choose(&kernels));
    return kernels->name;
}

// The scalar kernels only imitate the narrow types, which is of use where RABBET_ISA has asked for them.
static bool has_precision(const Kernels *kernels, rabbet_precision precision) {
    if (kernels->lanes == 1)
        return kernels != isa_available(0);
    return precision != RABBET_PRECISION_BF16 || isa_bf16(kernels);
}

static Error *open_machine(const rabbet_backend_options *options, void **out_context) {
    const Kernels *kernels = NULL;
    TRY(isa_choose(&kernels));
    Machine *machine = malloc(sizeof *machine);
    if (!machine)
        return error_out_of_memory();
    *machine = (Machine){kernels, MAX(options->threads, 1)};
    if (has_precision(kernels, options->precision))
        machine->precision = options->precision;
    *out_context = machine;
    return NULL;
}

void cpu_use_cache(void *context, PackCache *cache) {
    ((Machine *)context)->cache = cache;
}

const char *cpu_why_fp32(const void *context) {
    const Machine *machine = context;
    if (machine->precision == RABBET_PRECISION_FP32)
        return "the processor's instruction set lacks it";
    return machine->uses_precision ? NULL : "no layer has float weights that would gain from it";
}

static bool supports(void *context, const Node *node, const char **out_reason) {
    (void)context;
    return engine_supports(node, out_reason);
}

// The making of an engine or of a plan.
typedef struct Making {
    Arena *arena;
    const Machine *machine;
    const rabbet_segment *segment;
    const Engine *engine;
    const Tensor *tensors;
    void *result;
} Making;

static Error *make_in_new_arena(Making *making, Error *(*make)(void *making), void **out_result) {
    making->arena = arena_create();
    TRY(arena_initialize(making->arena, make, making));
    *out_result = making->result;
    return NULL;
}

static Error *make_engine(void *context) {
    Making *making = context;
    Engine *engine = ARENA_NEW(making->arena, Engine);
    *engine = (Engine){making->arena, *making->machine, *making->segment};
    making->result = engine;
    return engine_compile(engine);
}

static Error *compile(void *context, const rabbet_segment *segment, void **out_engine) {
    Machine *machine = context;
    TRY(make_in_new_arena(&(Making){.machine = machine, .segment = segment}, make_engine, out_engine));
    machine->uses_precision |= ((const Engine *)*out_engine)->machine.uses_precision;
    return NULL;
}

static void destroy_engine(void *engine) {
    arena_destroy(((Engine *)engine)->arena);
}

static Error *make_plan(void *context) {
    Making *making = context;
    Plan *plan = ARENA_NEW(making->arena, Plan);
    plan->arena = making->arena;
    making->result = plan;
    engine_plan(making->engine, making->tensors, plan);
    return NULL;
}

static Error *plan(void *engine, void *stream, const rabbet_shapes *shapes, void **out_plan,
                   size_t *out_scratch_bytes) {
    (void)stream;
    TRY(make_in_new_arena(&(Making){.engine = engine, .tensors = shapes->tensors}, make_plan, out_plan));
    *out_scratch_bytes = ((const Plan *)*out_plan)->scratch_bytes;
    return NULL;
}

static void destroy_plan(void *made) {
    arena_destroy(((Plan *)made)->arena);
}

static Error *run(void *made, const rabbet_call *call) {
    return engine_run(made, call);
}

const rabbet_backend cpu_backend = {
    .size = sizeof(rabbet_backend),
    .version = RABBET_BACKEND_VERSION,
    .name = "cpu",
    .wants_channels_last = true,
    .precisions = 1 << RABBET_PRECISION_FP16 | 1 << RABBET_PRECISION_BF16,
    .open = open_machine,
    .close = free,
    .supports = supports,
    .compile = compile,
    .destroy_engine = destroy_engine,
    .plan = plan,
    .destroy_plan = destroy_plan,
    .run = run,
};
