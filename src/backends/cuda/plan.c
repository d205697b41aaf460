#include "plan.h"

enum { TIMED_REPEATS = 5 };

Error *context_enter(Context *context, Error *(*body)(void *argument), void *argument) {
    TRY(device_enter(&context->device));
    pthread_mutex_lock(&context->lock);
    Error *error = arena_protect(context->arena, body, argument);
    pthread_mutex_unlock(&context->lock);
    return error;
}

Error *allocate_in(Arena *arena, size_t bytes, void **out_memory) {
    TRY(device_allocate(bytes, out_memory));
    arena_defer(arena, device_free, *out_memory);
    return NULL;
}

Error *launch_run(const Plan *plan, Launch *launch, int variant) {
    for (int i = 0; i < launch->bindings.count; i++) {
        const Binding *binding = &launch->bindings.items[i];
        const Buffer *buffer = binding->buffer;
        uintptr_t start = buffer->kind == BUFFER_SCRATCH ? (uintptr_t)plan->scratch + buffer->life.offset
                                                         : (uintptr_t)buffer->address;
        launch->arguments.items[binding->slot] = (int64_t)start + binding->byte_offset;
    }
    if (launch->kernel)
        return queue_launch(plan->stream->queue, launch->kernel->function, launch->grid,
                            launch->arguments.items, launch->arguments.count);
    void *operands[OPERAND_COUNT];
    memcpy(operands, launch->arguments.items, sizeof operands);
    return library_run(launch->offer, variant, operands);
}

Error *method_run(const Plan *plan, const Method *method) {
    for (int i = 0; i < COUNT_OF(method->launches) && method->launches[i]; i++)
        TRY(error_context(launch_run(plan, method->launches[i], method->variant), "%s", method->name));
    return NULL;
}

typedef struct Trial {
    const Plan *plan;
    const Method *method;
} Trial;

static Error *repeat(void *context) {
    const Trial *trial = context;
    for (int i = 0; i < TIMED_REPEATS; i++)
        TRY(method_run(trial->plan, trial->method));
    return NULL;
}

Error *method_time(const Plan *plan, const Method *method, double *out_seconds) {
    Recording *recording = NULL;
    TRY(queue_record(plan->stream->queue, repeat, &(Trial){plan, method}, &recording));
    Error *error = queue_time(plan->stream->queue, recording, out_seconds);
    recording_destroy(recording);
    *out_seconds /= TIMED_REPEATS;
    return error;
}
