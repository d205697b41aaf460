// Every call that reaches the GPU, in this header and in library.h. The rest of the back end knows nothing
// of CUDA, so the tests link it with a device that runs on the host.
#pragma once

#include <rabbet/backend.h>

#include "base/arena.h"

typedef struct Device {
    int ordinal;
    int architecture; // 90 for compute capability 9.0
    int multiprocessors;
    const char *identity; // changes with anything that a compiled kernel or a timing depends on
} Device;

// The calling thread's current device.
Error *device_open(Arena *arena, Device *out_device);
// Must come before the other calls on each thread.
Error *device_enter(const Device *device);
Error *device_allocate(size_t bytes, void **out_memory);
void device_free(void *memory);

// ---- Kernels ----

typedef struct Function Function;

// Any number of threads may compile at once. The caller frees the image.
Error *device_compile(const Device *device, const char *source, Bytes *out_image);
Error *device_load(Arena *arena, Bytes image, Function **out_function);

typedef struct Grid {
    int64_t blocks;
    int64_t threads;
    int64_t shared_bytes;
} Grid;

// ---- Queues: work that is done in order ----

typedef struct Queue Queue;

// What a kernel has to say about a bad index, in memory that both sides can reach.
typedef struct Fault {
    int64_t is_raised;
    int64_t index;
    int64_t length;
} Fault;

Error *queue_create(Arena *arena, const Device *device, Queue **out_queue);
Fault *queue_fault(Queue *queue);
// Has finished with the host's memory when it returns.
Error *queue_copy(Queue *queue, rabbet_copy direction, void *to, const void *from, size_t bytes);
// The arguments are the kernel's struct, which has eight bytes for each field.
Error *queue_launch(Queue *queue, const Function *function, Grid grid, const int64_t *arguments, int count);
Error *queue_wait(Queue *queue);

// Launches with their arguments, to be made again as one: a CUDA graph.
typedef struct Recording Recording;

// Keeps what `work` launches, rather than running it.
Error *queue_record(Queue *queue, Error *(*work)(void *context), void *context, Recording **out_recording);
Error *queue_replay(Queue *queue, const Recording *recording);
// Replays it and waits.
Error *queue_time(Queue *queue, const Recording *recording, double *out_seconds);
void recording_destroy(Recording *recording);
