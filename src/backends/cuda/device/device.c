// The device, through CUDA's runtime library, which loads even where there is no driver.
#include "device/compiler.h"
#include "device/queue.h"

enum { OLDEST_ARCHITECTURE = 80, STAGING_HALF_BYTES = 1 << 20 };

// The most that every architecture gives a block.
enum { SHARED_BYTES_LIMIT = 99 << 10 };

static Error *check(cudaError_t status, const char *call) {
    if (status == cudaSuccess)
        return NULL;
    // Otherwise the libraries would take it for a failure of their next launch.
    (void)cudaGetLastError();
    return error_create(status == cudaErrorMemoryAllocation ? RABBET_OUT_OF_MEMORY : RABBET_DEVICE_FAILED,
                        "%s failed: %s", call, cudaGetErrorString(status));
}

#define CUDA(function, ...) check(function(__VA_ARGS__), #function)

Error *device_open(Arena *arena, Device *out_device) {
    int driver = 0;
    TRY(CUDA(cudaDriverGetVersion, &driver));
    if (driver == 0)
        return error_create(RABBET_DEVICE_FAILED, "no NVIDIA driver is installed");
    int ordinal = 0;
    struct cudaDeviceProp properties;
    TRY(CUDA(cudaGetDevice, &ordinal));
    TRY(CUDA(cudaGetDeviceProperties, &properties, ordinal));
    int architecture = properties.major * 10 + properties.minor;
    if (architecture < OLDEST_ARCHITECTURE)
        return error_create(RABBET_DEVICE_FAILED, "the %s has compute capability %d.%d, and 8.0 is needed",
                            properties.name, properties.major, properties.minor);
    const char *identity =
        arena_format(arena, "%s, driver %d, cuBLASLt %zu, cuDNN %zu, %s", properties.name, driver,
                     cublasLtGetVersion(), cudnnGetVersion(), compiler_identity(arena));
    *out_device = (Device){ordinal, architecture, properties.multiProcessorCount, identity};
    return device_enter(out_device);
}

Error *device_enter(const Device *device) {
    return CUDA(cudaSetDevice, device->ordinal);
}

Error *device_allocate(size_t bytes, void **out_memory) {
    return error_context(CUDA(cudaMalloc, out_memory, MAX(bytes, 1)), "%zu bytes on the device", bytes);
}

// Here and in the other releases, a failure has nobody to go to, and the next call will meet it again.
void device_free(void *memory) {
    error_free(CUDA(cudaFree, memory));
}

// ---- Kernels ----

Error *device_compile(const Device *device, const char *source, Bytes *out_image) {
    return compiler_compile(device->architecture, source, out_image);
}

static void unload(void *library) {
    error_free(CUDA(cudaLibraryUnload, library));
}

Error *device_load(Arena *arena, Bytes image, Function **out_function) {
    cudaLibrary_t library = NULL;
    const void *kept = arena_copy(arena, image.data, image.size);
    TRY(CUDA(cudaLibraryLoadData, &library, kept, NULL, NULL, 0, NULL, NULL, 0));
    arena_defer(arena, unload, library);
    cudaKernel_t kernel = NULL;
    TRY(CUDA(cudaLibraryGetKernel, &kernel, library, "run"));
    TRY(CUDA(cudaFuncSetAttribute, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES_LIMIT));
    *out_function = (Function *)kernel;
    return NULL;
}

// ---- Queues ----

static void destroy_queue(void *resource) {
    Queue *queue = resource;
    if (queue->stream)
        error_free(CUDA(cudaStreamDestroy, queue->stream));
    for (int i = 0; i < COUNT_OF(queue->events) && queue->events[i]; i++)
        error_free(CUDA(cudaEventDestroy, queue->events[i]));
    error_free(CUDA(cudaFreeHost, queue->staging));
}

Error *queue_create(Arena *arena, const Device *device, Queue **out_queue) {
    Queue *queue = ARENA_NEW(arena, Queue);
    *queue = (Queue){arena, device};
    arena_defer(arena, destroy_queue, queue);
    TRY(CUDA(cudaStreamCreateWithFlags, &queue->stream, cudaStreamNonBlocking));
    for (int i = 0; i < COUNT_OF(queue->events); i++)
        TRY(CUDA(cudaEventCreate, &queue->events[i]));
    void *pinned = NULL;
    TRY(CUDA(cudaHostAlloc, &pinned, 2 * STAGING_HALF_BYTES + sizeof(Fault), cudaHostAllocMapped));
    queue->staging = pinned;
    queue->fault = memset(queue->staging + 2 * STAGING_HALF_BYTES, 0, sizeof(Fault));
    *out_queue = queue;
    return NULL;
}

Fault *queue_fault(Queue *queue) {
    return queue->fault;
}

// A part of a copy, and the half of the staging buffer that it goes through while the other is in use.
typedef struct Piece {
    uint8_t *staging;
    size_t bytes;
    cudaEvent_t copied;
} Piece;

static Piece piece_at(const Queue *queue, size_t offset, size_t total) {
    size_t half = offset / STAGING_HALF_BYTES % 2;
    return (Piece){queue->staging + half * STAGING_HALF_BYTES, MIN(total - offset, STAGING_HALF_BYTES),
                   queue->events[half]};
}

static Error *upload(Queue *queue, uint8_t *to, const uint8_t *from, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += STAGING_HALF_BYTES) {
        Piece piece = piece_at(queue, offset, bytes);
        TRY(CUDA(cudaEventSynchronize, piece.copied));
        memcpy(piece.staging, from + offset, piece.bytes);
        TRY(CUDA(cudaMemcpyAsync, to + offset, piece.staging, piece.bytes, cudaMemcpyHostToDevice,
                 queue->stream));
        TRY(CUDA(cudaEventRecord, piece.copied, queue->stream));
    }
    return NULL;
}

static Error *download(Queue *queue, uint8_t *to, const uint8_t *from, size_t bytes) {
    for (size_t offset = 0; offset < bytes + STAGING_HALF_BYTES; offset += STAGING_HALF_BYTES) {
        if (offset < bytes) {
            Piece next = piece_at(queue, offset, bytes);
            TRY(CUDA(cudaMemcpyAsync, next.staging, from + offset, next.bytes, cudaMemcpyDeviceToHost,
                     queue->stream));
            TRY(CUDA(cudaEventRecord, next.copied, queue->stream));
        }
        if (offset > 0) {
            Piece arrived = piece_at(queue, offset - STAGING_HALF_BYTES, bytes);
            TRY(CUDA(cudaEventSynchronize, arrived.copied));
            memcpy(to + offset - STAGING_HALF_BYTES, arrived.staging, arrived.bytes);
        }
    }
    return NULL;
}

Error *queue_copy(Queue *queue, rabbet_copy direction, void *to, const void *from, size_t bytes) {
    if (direction == RABBET_COPY_ON_DEVICE)
        return CUDA(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToDevice, queue->stream);
    return direction == RABBET_COPY_TO_DEVICE ? upload(queue, to, from, bytes)
                                              : download(queue, to, from, bytes);
}

Error *queue_launch(Queue *queue, const Function *function, Grid grid, const int64_t *arguments, int count) {
    (void)count;
    if (grid.blocks > INT32_MAX)
        return error_create(RABBET_OUT_OF_MEMORY, "a tensor is too large for one kernel");
    // See await_inputs in intrinsics.cuh.
    cudaLaunchAttribute early_start = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                       .val.programmaticStreamSerializationAllowed = 1};
    cudaLaunchConfig_t configuration = {
        .gridDim = {grid.blocks, 1, 1},
        .blockDim = {grid.threads, 1, 1},
        .dynamicSmemBytes = grid.shared_bytes,
        .stream = queue->stream,
        .attrs = &early_start,
        .numAttrs = queue->device->architecture >= 90,
    };
    return CUDA(cudaLaunchKernelExC, &configuration, function, (void *[]){(void *)arguments});
}

Error *queue_wait(Queue *queue) {
    return CUDA(cudaStreamSynchronize, queue->stream);
}

Error *queue_record(Queue *queue, Error *(*work)(void *context), void *context, Recording **out_recording) {
    TRY(CUDA(cudaStreamBeginCapture, queue->stream, cudaStreamCaptureModeRelaxed));
    Error *error = work(context);
    cudaGraph_t graph = NULL;
    Error *ending = CUDA(cudaStreamEndCapture, queue->stream, &graph);
    if (error)
        error_free(ending);
    else
        error = ending;
    cudaGraphExec_t executable = NULL;
    if (!error)
        error = CUDA(cudaGraphInstantiate, &executable, graph, 0);
    if (graph)
        error_free(CUDA(cudaGraphDestroy, graph));
    *out_recording = (Recording *)executable;
    return error;
}

Error *queue_replay(Queue *queue, const Recording *recording) {
    return CUDA(cudaGraphLaunch, (cudaGraphExec_t)recording, queue->stream);
}

Error *queue_time(Queue *queue, const Recording *recording, double *out_seconds) {
    // The first replay keeps the device busy while the second is sent, so that sending is not timed.
    TRY(queue_replay(queue, recording));
    TRY(CUDA(cudaEventRecord, queue->events[0], queue->stream));
    TRY(queue_replay(queue, recording));
    TRY(CUDA(cudaEventRecord, queue->events[1], queue->stream));
    TRY(queue_wait(queue));
    float milliseconds = 0;
    TRY(CUDA(cudaEventElapsedTime, &milliseconds, queue->events[0], queue->events[1]));
    *out_seconds = milliseconds / 1e3;
    return NULL;
}

void recording_destroy(Recording *recording) {
    if (recording)
        error_free(CUDA(cudaGraphExecDestroy, (cudaGraphExec_t)recording));
}

// ---- Libraries ----

Error *library_ask(Queue *queue, Arena *arena, const Problem *problem, Offer **out_offer) {
    return (problem->kind == PROBLEM_PRODUCT ? blas_ask : dnn_ask)(queue, arena, problem, out_offer);
}

Error *library_prepare(Offer *offer, int variant) {
    return offer->prepare(offer, variant);
}

Error *library_run(Offer *offer, int variant, void *const operands[OPERAND_COUNT]) {
    return offer->run(offer, variant, operands);
}
