// The CUDA back end's table. It is built on backend.h, and has its own copy of the arenas and errors of
// src/base; an error becomes one of Rabbet's on its way out.
#include <inttypes.h>
#include <stdlib.h>

#include "cache.h"
#include "ops/operators.h"
#include "run.h"

enum { DLPACK_CUDA = 2 };

// What NVIDIA advises for cuBLASLt, unless that is more than a share of the limit.
enum { LIBRARY_WORKSPACE = 32 << 20, LIBRARY_SHARE_OF_LIMIT = 4 };

const rabbet_host *host;

static rabbet_error *hand_over(Error *error) {
    rabbet_error *handed = error ? host->error(error->status, "%s", error->message) : NULL;
    error_free(error);
    return handed;
}

// ---- Contexts ----

typedef struct Opening {
    Arena *arena;
    const rabbet_backend_options *options;
    Context *context;
} Opening;

static Error *create_context(void *argument) {
    static const DType working_types[] = {RABBET_FLOAT32, RABBET_FLOAT16, RABBET_BFLOAT16};
    Opening *opening = argument;
    const rabbet_backend_options *options = opening->options;
    Context *context = opening->context = ARENA_NEW(opening->arena, Context);
    *context = (Context){
        opening->arena,
        PTHREAD_MUTEX_INITIALIZER,
        .working_type = working_types[options->precision],
        .threads = options->threads,
        .library_workspace = MIN(options->workspace_limit / LIBRARY_SHARE_OF_LIMIT, LIBRARY_WORKSPACE),
    };
    TRY(device_open(context->arena, &context->device));
    context->cache_folder = cache_folder(context->arena);
    const char *method = getenv("RABBET_CUDA_METHOD");
    context->preferred_method = method && *method ? arena_string(context->arena, method) : NULL;
    return NULL;
}

static rabbet_error *open_context(const rabbet_backend_options *options, void **out_context) {
    Opening opening = {arena_create(), options};
    Error *error = arena_initialize(opening.arena, create_context, &opening);
    *out_context = error ? NULL : opening.context;
    return hand_over(error);
}

static void destroy_arena(Context *context, Arena *arena) {
    error_free(device_enter(&context->device));
    pthread_mutex_lock(&context->lock);
    arena_destroy(arena);
    pthread_mutex_unlock(&context->lock);
}

static void close_context(void *opaque) {
    Context *context = opaque;
    error_free(device_enter(&context->device));
    arena_destroy(context->arena);
}

// ---- Engines ----

static bool supports(void *context, const Node *node, const char **out_reason) {
    (void)context;
    *out_reason = operator_refusal(node);
    return !*out_reason;
}

static rabbet_error *compile(void *context, const rabbet_segment *segment, void **out_engine) {
    (void)context;
    *out_engine = (void *)segment;
    return NULL;
}

static void destroy_engine(void *engine) {
    (void)engine;
}

// ---- Streams ----

typedef struct Creation {
    Context *context;
    Arena *arena;
    Stream *stream;
    const rabbet_segment *segment;
    const rabbet_shapes *shapes;
    Plan *plan;
} Creation;

static rabbet_error *create(Error *(*body)(void *creation), Creation *creation) {
    Error *error = context_enter(creation->context, body, creation);
    if (error)
        destroy_arena(creation->context, creation->arena);
    return hand_over(error);
}

static Error *make_stream(void *argument) {
    Creation *creation = argument;
    creation->arena = arena_child(creation->context->arena);
    Stream *stream = creation->stream = ARENA_NEW(creation->arena, Stream);
    *stream = (Stream){creation->arena, creation->context};
    return queue_create(stream->arena, &stream->context->device, &stream->queue);
}

static rabbet_error *create_stream(void *context, void **out_stream) {
    Creation creation = {context};
    TRY(create(make_stream, &creation));
    *out_stream = creation.stream;
    return NULL;
}

static void destroy_stream(void *opaque) {
    Stream *stream = opaque;
    destroy_arena(stream->context, stream->arena);
}

static rabbet_error *allocate(void *opaque, size_t bytes, void **out_memory) {
    Stream *stream = opaque;
    TRY(hand_over(device_enter(&stream->context->device)));
    return hand_over(device_allocate(bytes, out_memory));
}

static void free_memory(void *stream, void *memory) {
    (void)stream;
    device_free(memory);
}

static rabbet_error *copy(void *opaque, rabbet_copy direction, void *to, const void *from, size_t bytes) {
    Stream *stream = opaque;
    TRY(hand_over(device_enter(&stream->context->device)));
    return hand_over(queue_copy(stream->queue, direction, to, from, bytes));
}

static rabbet_error *synchronize(void *opaque) {
    Stream *stream = opaque;
    TRY(hand_over(queue_wait(stream->queue)));
    Fault fault = *queue_fault(stream->queue);
    if (!fault.is_raised)
        return NULL;
    queue_fault(stream->queue)->is_raised = false;
    return host->error(RABBET_INVALID,
                       "Gather: the index %" PRId64 " is out of range for an axis of length %" PRId64,
                       fault.index, fault.length);
}

// ---- Plans ----

static Error *make_plan(void *argument) {
    Creation *creation = argument;
    creation->arena = arena_child(creation->stream->arena);
    Plan *plan = creation->plan = ARENA_NEW(creation->arena, Plan);
    *plan = (Plan){creation->arena, creation->stream, creation->segment};
    arena_defer(plan->arena, plan_forget_runs, plan);
    return planner_make_plan(plan, creation->shapes);
}

static rabbet_error *create_plan(void *engine, void *opaque, const rabbet_shapes *shapes, void **out_plan,
                                 size_t *out_scratch_bytes) {
    Stream *stream = opaque;
    Creation creation = {stream->context, .stream = stream, .segment = engine, .shapes = shapes};
    TRY(create(make_plan, &creation));
    *out_plan = creation.plan;
    *out_scratch_bytes = creation.plan->scratch_bytes;
    return NULL;
}

// Inside a loop, a plan may be dropped while the device is still at work on it.
static void destroy_plan(void *opaque) {
    Plan *plan = opaque;
    error_free(queue_wait(plan->stream->queue));
    destroy_arena(plan->stream->context, plan->arena);
}

static rabbet_error *run(void *plan, const rabbet_call *call) {
    return hand_over(plan_run(plan, call));
}

const rabbet_backend *rabbet_backend_entry(const rabbet_host *given_host) {
    static const rabbet_backend table = {
        .size = sizeof table,
        .version = RABBET_BACKEND_VERSION,
        .name = "cuda",
        .wants_channels_last = true,
        .precisions = 1 << RABBET_PRECISION_FP16 | 1 << RABBET_PRECISION_BF16,
        .device_type = DLPACK_CUDA,
        .open = open_context,
        .close = close_context,
        .supports = supports,
        .compile = compile,
        .destroy_engine = destroy_engine,
        .create_stream = create_stream,
        .destroy_stream = destroy_stream,
        .plan = create_plan,
        .destroy_plan = destroy_plan,
        .run = run,
        .allocate = allocate,
        .free = free_memory,
        .copy = copy,
        .synchronize = synchronize,
    };
    host = given_host;
    return &table;
}
