#include "build.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "cache.h"

static void collect(Arena *arena, Kernels *kernels, const Launch *launch) {
    bool is_wanted = launch->kernel && !launch->kernel->function;
    for (int i = 0; i < kernels->count; i++)
        is_wanted &= kernels->items[i] != launch->kernel;
    if (is_wanted)
        VECTOR_PUSH(arena, kernels, launch->kernel);
}

// A launch that packs is bound to the buffer that it fills, among others.
static void collect_with_packing(Arena *arena, Kernels *kernels, const Launch *launch, const Buffer *filled) {
    collect(arena, kernels, launch);
    for (int i = 0; i < launch->bindings.count; i++) {
        const Buffer *buffer = launch->bindings.items[i].buffer;
        for (int j = 0; j < buffer->packing.count && buffer != filled; j++)
            collect_with_packing(arena, kernels, buffer->packing.items[j], buffer);
    }
}

void kernels_collect(Arena *arena, Kernels *kernels, const Method *method) {
    for (int i = 0; i < COUNT_OF(method->launches) && method->launches[i]; i++)
        collect_with_packing(arena, kernels, method->launches[i], NULL);
}

typedef struct Job {
    Kernel *kernel;
    Bytes image;
    Error *error;
} Job;

typedef struct Batch {
    const Device *device;
    VECTOR(Job) jobs;
    atomic_int next;
} Batch;

static void *work(void *context) {
    Batch *batch = context;
    for (int i; (i = atomic_fetch_add(&batch->next, 1)) < batch->jobs.count;) {
        Job *job = &batch->jobs.items[i];
        job->error = device_compile(batch->device, job->kernel->source, &job->image);
    }
    return NULL;
}

// A thread that cannot be started leaves its share to the others.
static void compile_all(Batch *batch, Arena *arena, int threads) {
    pthread_t *helpers = ARENA_ARRAY(arena, pthread_t, threads);
    int started = 0;
    while (started + 1 < MIN(threads, batch->jobs.count) &&
           pthread_create(&helpers[started], NULL, work, batch) == 0)
        started++;
    work(batch);
    for (int i = 0; i < started; i++)
        pthread_join(helpers[i], NULL);
}

static void release_jobs(void *resource) {
    Batch *batch = resource;
    for (int i = 0; i < batch->jobs.count; i++) {
        free((void *)batch->jobs.items[i].image.data);
        error_free(batch->jobs.items[i].error);
    }
}

Error *kernels_build(Context *context, Arena *arena, Kernels kernels) {
    Batch *batch = ARENA_NEW(arena, Batch);
    batch->device = &context->device;
    arena_defer(arena, release_jobs, batch);
    for (int i = 0; i < kernels.count; i++) {
        Kernel *kernel = kernels.items[i];
        Bytes image = cache_read(context, arena, kernel->source);
        if (image.data)
            TRY(device_load(context->arena, image, &kernel->function));
        else
            VECTOR_PUSH(arena, &batch->jobs, (Job){kernel});
    }
    compile_all(batch, arena, context->threads);
    for (int i = 0; i < batch->jobs.count; i++) {
        const Job *job = &batch->jobs.items[i];
        if (job->error)
            return error_create(job->error->status, "cannot compile a kernel: %s", job->error->message);
        cache_write(context, arena, job->kernel->source, job->image);
        TRY(device_load(context->arena, job->image, &job->kernel->function));
    }
    return NULL;
}
