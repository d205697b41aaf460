#include "runtime/memory.h"

#include "base/layout.h"

enum { SMALLEST_SIZE_CLASS = 6, SMALLEST_LARGE_CLASS = 15 };

typedef struct DeviceMemory {
    Device *device;
    void *data;
} DeviceMemory;

static void free_device_memory(void *resource) {
    const DeviceMemory *memory = resource;
    memory->device->table->free(memory->device->stream, memory->data);
}

static Error *allocate(Device *device, Arena *arena, size_t bytes, void **out_data) {
    if (!device->table) {
        *out_data = arena_buffer(arena, bytes);
        return NULL;
    }
    DeviceMemory *memory = ARENA_NEW(arena, DeviceMemory);
    memory->device = device;
    TRY(error_context(device->table->allocate(device->stream, bytes, &memory->data), "the %s back end",
                      device->table->name));
    arena_defer(arena, free_device_memory, memory);
    *out_data = memory->data;
    return NULL;
}

static void free_workspace(Device *device) {
    arena_destroy(device->workspace_arena);
    device->workspace_arena = NULL;
    device->workspace = NULL;
}

Error *device_reserve_workspace(Device *device, size_t bytes) {
    if (device->workspace && bytes <= device->workspace_bytes)
        return NULL;
    if (bytes > device->workspace_limit)
        return error_create(RABBET_OUT_OF_MEMORY,
                            "the %s back end needs a workspace of %zu bytes, and the limit is %zu",
                            device->table ? device->table->name : "portable", bytes, device->workspace_limit);
    // Shapes that have grown once tend to grow again, a little at a time.
    if (device->workspace)
        bytes = MIN(bytes + bytes / 4, device->workspace_limit);
    free_workspace(device);
    device->workspace_arena = arena_child(device->arena);
    size_t slack = device->table && bytes > 0 ? 0 : LAYOUT_ALIGNMENT;
    void *data = NULL;
    TRY(allocate(device, device->workspace_arena, bytes + slack, &data));
    device->workspace = (uint8_t *)data + -(uintptr_t)data % LAYOUT_ALIGNMENT;
    device->workspace_bytes = bytes;
    return NULL;
}

Error *device_copy(Device *to_device, void *to, Device *from_device, const void *from, size_t bytes) {
    if (bytes == 0)
        return NULL;
    const Device *mover = to_device->table ? to_device : from_device;
    if (!mover->table) {
        memmove(to, from, bytes);
        return NULL;
    }
    if (from_device->table && mover != from_device)
        return error_unsupported("memory cannot be copied straight from the %s back end to %s",
                                 from_device->table->name, mover->table->name);
    rabbet_copy direction = to_device == from_device ? RABBET_COPY_ON_DEVICE
                            : mover == to_device     ? RABBET_COPY_TO_DEVICE
                                                     : RABBET_COPY_TO_HOST;
    return mover->table->copy(mover->stream, direction, to, from, bytes);
}

void device_reclaim_buffers(Device *device) {
    memset(device->free_buffers, 0, sizeof device->free_buffers);
    for (Buffer *buffer = device->made_buffers; buffer; buffer = buffer->next_made) {
        buffer->references = 1;
        buffer_release(buffer);
    }
}

void device_trim(Device *device) {
    free_workspace(device);
    for (Buffer **link = &device->made_buffers; *link;) {
        Buffer *buffer = *link;
        if (buffer->references > 0 || !buffer->arena) {
            link = &buffer->next_made;
            continue;
        }
        *link = buffer->next_made;
        device->free_buffers[buffer->size_class] = NULL;
        arena_destroy(buffer->arena);
    }
}

Error *buffer_acquire(Device *device, size_t bytes, Buffer **out_buffer) {
    int size_class = SMALLEST_SIZE_CLASS;
    while ((size_t)1 << size_class < bytes)
        size_class++;
    Buffer *buffer = device->free_buffers[size_class];
    if (!buffer) {
        buffer = ARENA_NEW(device->arena, Buffer);
        *buffer = (Buffer){.device = device, .size_class = size_class, .next_made = device->made_buffers};
        buffer->arena = size_class >= SMALLEST_LARGE_CLASS ? arena_child(device->arena) : NULL;
        TRY(allocate(device, buffer->arena ? buffer->arena : device->arena, buffer_capacity(buffer),
                     &buffer->data));
        device->made_buffers = buffer;
        device->free_buffers[size_class] = buffer;
    }
    buffer_retain(buffer);
    *out_buffer = buffer;
    return NULL;
}

Buffer *buffer_acquire_on_host(Device *host, size_t bytes) {
    Buffer *buffer = NULL;
    error_free(buffer_acquire(host, bytes, &buffer));
    return buffer;
}

void buffer_retain(Buffer *buffer) {
    if (!buffer || buffer->references++ > 0)
        return;
    Buffer **link = &buffer->device->free_buffers[buffer->size_class];
    while (*link != buffer)
        link = &(*link)->next_free;
    *link = buffer->next_free;
}

void buffer_release(Buffer *buffer) {
    if (!buffer || --buffer->references > 0)
        return;
    buffer->next_free = buffer->device->free_buffers[buffer->size_class];
    buffer->device->free_buffers[buffer->size_class] = buffer;
}

Error *datum_allocate(Datum *datum, Device *device) {
    *datum = (Datum){tensor_like(&datum->tensor, datum->tensor.shape), device};
    TRY(buffer_acquire(device, tensor_bytes(&datum->tensor), &datum->buffer));
    datum->tensor.data = datum->buffer->data;
    return NULL;
}

Datum datum_share(const Datum *datum) {
    buffer_retain(datum->buffer);
    buffer_retain(datum->mirror);
    return *datum;
}

void datum_release(Datum *datum) {
    buffer_release(datum->buffer);
    buffer_release(datum->mirror);
    datum->buffer = NULL;
    datum->mirror = NULL;
}

Error *datum_fetch(Datum *datum, Device *device, Device *host, void **out_data) {
    if (datum->device == device || (datum->mirror && datum->mirror->device == device)) {
        *out_data = datum->device == device ? datum->tensor.data : datum->mirror->data;
        return NULL;
    }
    // Two devices can only talk through the host.
    Device *source = device == host ? datum->device : host;
    void *data = NULL;
    TRY(datum_fetch(datum, source, host, &data));
    Buffer *mirror = NULL;
    size_t bytes = tensor_bytes(&datum->tensor);
    TRY(buffer_acquire(device, bytes, &mirror));
    TRY(device_copy(device, mirror->data, source, data, bytes));
    buffer_release(datum->mirror);
    datum->mirror = mirror;
    *out_data = mirror->data;
    return NULL;
}
