#include "weights.h"

#include <inttypes.h>

static Error *upload(const Plan *plan, Arena *owner, const Buffer *buffer, void **out_memory) {
    TRY(allocate_in(owner, buffer->life.bytes, out_memory));
    return queue_copy(plan->stream->queue, RABBET_COPY_TO_DEVICE, *out_memory, buffer->contents,
                      buffer->life.bytes);
}

// Spells out how the buffer is made. Addresses serve as names, since kernels and constants stay put.
static const char *recipe_of(Arena *arena, const Buffer *buffer) {
    const char *recipe = arena_format(arena, "%zu at %p", buffer->life.bytes, buffer->contents);
    for (int i = 0; i < buffer->packing.count; i++) {
        const Launch *launch = buffer->packing.items[i];
        recipe = arena_format(arena, "%s by %p", recipe, (void *)launch->kernel);
        const Binding *binding = launch->bindings.items;
        for (int slot = 0; slot < launch->arguments.count; slot++) {
            bool is_address =
                binding < launch->bindings.items + launch->bindings.count && binding->slot == slot;
            const char *source =
                is_address && binding->buffer != buffer ? recipe_of(arena, binding->buffer) : "";
            recipe = arena_format(arena, "%s (%s) %" PRId64, recipe, source,
                                  is_address ? binding->byte_offset : launch->arguments.items[slot]);
            binding += is_address;
        }
    }
    return recipe;
}

static Error *provide(Plan *plan, Arena *scratch, Buffer *buffer);

// The constants that it reads are on the device only for as long as that takes.
static Error *run_packing(Plan *plan, Arena *scratch, const Launch *original, Buffer *filled, void *memory) {
    Arena *borrowed = arena_child(scratch);
    Launch launch = *original;
    launch.bindings.items =
        arena_copy(borrowed, launch.bindings.items, launch.bindings.count * sizeof(Binding));
    for (int i = 0; i < launch.bindings.count; i++) {
        Buffer *buffer = launch.bindings.items[i].buffer;
        void *address = memory;
        if (buffer->kind == BUFFER_CONSTANT) {
            TRY(upload(plan, borrowed, buffer, &address));
        } else if (buffer != filled) {
            TRY(provide(plan, scratch, buffer));
            address = buffer->address;
        }
        launch.bindings.items[i].buffer =
            arena_copy(borrowed, &(Buffer){buffer->kind, .address = address}, sizeof(Buffer));
    }
    TRY(launch_run(plan, &launch, 0));
    TRY(queue_wait(plan->stream->queue));
    arena_destroy(borrowed);
    return NULL;
}

static Error *make(Plan *plan, Arena *scratch, Buffer *buffer, void **out_memory) {
    Arena *owner = plan->stream->context->arena;
    if (buffer->kind == BUFFER_CONSTANT) {
        // Other streams will read it too.
        TRY(upload(plan, owner, buffer, out_memory));
        return queue_wait(plan->stream->queue);
    }
    TRY(allocate_in(owner, buffer->life.bytes, out_memory));
    for (int i = 0; i < buffer->packing.count; i++)
        TRY(run_packing(plan, scratch, buffer->packing.items[i], buffer, *out_memory));
    return NULL;
}

static Error *provide(Plan *plan, Arena *scratch, Buffer *buffer) {
    Context *context = plan->stream->context;
    if (buffer->address || buffer->kind == BUFFER_SCRATCH || buffer->kind == BUFFER_BOUNDARY)
        return NULL;
    void *memory = NULL;
    if (buffer->kind == BUFFER_FAULT) {
        memory = queue_fault(plan->stream->queue);
    } else if (buffer->kind == BUFFER_PLANNED) {
        TRY(upload(plan, plan->arena, buffer, &memory));
    } else {
        const char *recipe = recipe_of(scratch, buffer);
        memory = map_get(&context->weights, recipe);
        if (!memory) {
            TRY(make(plan, scratch, buffer, &memory));
            map_put(context->arena, &context->weights, arena_string(context->arena, recipe), memory);
        }
    }
    buffer->address = memory;
    return NULL;
}

Error *weights_provide(Plan *plan, Arena *scratch, const Launch *launch) {
    for (int i = 0; i < launch->bindings.count; i++)
        TRY(provide(plan, scratch, launch->bindings.items[i].buffer));
    return NULL;
}
