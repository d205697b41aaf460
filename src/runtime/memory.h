// A session's memory, on the host and on each back end's device.
//
// Values that live and die within a stage lie in the device's workspace, at offsets that the plan fixes.
// The rest take counted buffers from a pool. Nothing is given back unless the memory limit is met, and
// buffers come in powers of two, so a run that repeats an earlier one allocates nothing.
#pragma once

#include "runtime/program.h"

enum { SIZE_CLASSES = 64 };

typedef struct Device Device;

typedef struct Buffer {
    Device *device;
    void *data;
    Arena *arena; // of a large one, which can be freed alone
    int size_class;
    int references;
    struct Buffer *next_free;
    struct Buffer *next_made;
} Buffer;

struct Device {
    Arena *arena;
    const rabbet_backend *table; // NULL for the host
    void *stream;
    size_t workspace_limit;
    Arena *workspace_arena;
    uint8_t *workspace;
    size_t workspace_bytes;
    Buffer *free_buffers[SIZE_CLASSES];
    Buffer *made_buffers;
};

// A tensor in a run, and where its data is.
typedef struct Datum {
    Tensor tensor;
    Device *device;
    Buffer *buffer; // NULL if the memory is the workspace's, a plan's, a constant's or the caller's
    Buffer *mirror; // a copy on another device
} Datum;

// The old contents are lost if it grows.
Error *device_reserve_workspace(Device *device, size_t bytes);
// After a failed run, takes back every buffer. Those still wanted are then retained again.
void device_reclaim_buffers(Device *device);
// Between runs, frees the workspace and the large buffers that nothing holds.
void device_trim(Device *device);
// Between any two places, unless they are on different devices and neither is the host.
Error *device_copy(Device *to_device, void *to, Device *from_device, const void *from, size_t bytes);

Error *buffer_acquire(Device *device, size_t bytes, Buffer **out_buffer);
// Host memory comes from an arena, so this cannot fail.
Buffer *buffer_acquire_on_host(Device *host, size_t bytes);
// Both accept NULL.
void buffer_retain(Buffer *buffer);
void buffer_release(Buffer *buffer);

static inline size_t buffer_capacity(const Buffer *buffer) {
    return (size_t)1 << buffer->size_class;
}

// Gives a datum whose tensor has its type and shape a buffer of its own.
Error *datum_allocate(Datum *datum, Device *device);
// Another reference to the same memory.
Datum datum_share(const Datum *datum);
// Lets go of the memory. The shape stays.
void datum_release(Datum *datum);
// The data on the given device, copied there if need be. It lasts until the datum is released or fetched
// to yet another device.
Error *datum_fetch(Datum *datum, Device *device, Device *host, void **out_data);
