// device.h on the host. Every kernel goes through NVRTC, to show that it would compile, and is then built
// by the host's C++ compiler and run. Memory starts as NaN and ends at a page that cannot be touched, and a
// misaligned access traps.
#include "host_device.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/compiler.h"
#include "host_threads.h"

enum { ARCHITECTURE = 90, MULTIPROCESSORS = 132, PAGE = 4096, ALIGNMENT = 256, POISON = 0xFF };

bool host_should_fail(const char *call) {
    const char *asked = getenv("HOST_DEVICE_FAILS");
    return asked && text_equal(asked, call);
}

static Error *fail_if_asked(const char *call, rabbet_status status) {
    return host_should_fail(call) ? error_create(status, "%s was asked to fail", call) : NULL;
}

Error *device_open(Arena *arena, Device *out_device) {
    *out_device =
        (Device){0, ARCHITECTURE, MULTIPROCESSORS, arena_format(arena, "host, %s", compiler_identity(arena))};
    return NULL;
}

Error *device_enter(const Device *device) {
    (void)device;
    return NULL;
}

// The page before the memory holds the size of the mapping.
Error *device_allocate(size_t bytes, void **out_memory) {
    TRY(fail_if_asked("allocate", RABBET_OUT_OF_MEMORY));
    size_t used = round_up((int64_t)MAX(bytes, 1), ALIGNMENT);
    size_t guard = PAGE + round_up((int64_t)used, PAGE);
    uint8_t *mapping = mmap(NULL, guard + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + guard, PAGE, PROT_NONE) != 0)
        return error_out_of_memory();
    *(size_t *)mapping = guard + PAGE;
    *out_memory = memset(mapping + guard - used, POISON, used);
    return NULL;
}

void device_free(void *memory) {
    uint8_t *mapping = (uint8_t *)memory - (uintptr_t)memory % PAGE - PAGE;
    munmap(mapping, *(size_t *)mapping);
}

// ---- Kernels ----

struct Function {
    HostKernel run;
    const int *argument_bytes;
};

typedef struct MemoryFile {
    int descriptor;
    char path[48];
} MemoryFile;

static MemoryFile memory_file(const void *contents, size_t size) {
    MemoryFile file = {memfd_create("kernel", MFD_CLOEXEC)};
    if (file.descriptor < 0 || write(file.descriptor, contents, size) != (ssize_t)size)
        abort();
    snprintf(file.path, sizeof file.path, "/proc/%d/fd/%d", getpid(), file.descriptor);
    return file;
}

static Error *compile_for_host(const char *source, const char *library, Bytes *out_image) {
    const char *words[] = {"g++",
                           "-std=c++17",
                           "-shared",
                           "-fPIC",
                           "-pipe",
                           "-nostdlib",
                           "-fno-exceptions",
                           "-Wl,-Bsymbolic",
                           "-fsanitize=alignment,bounds",
                           "-fsanitize-undefined-trap-on-error",
                           "-I",
                           SHIM_FOLDER,
                           "-I",
                           KERNEL_FOLDER,
                           "-o",
                           library,
                           "-x",
                           "c++",
                           source,
                           "-lgcc",
                           NULL};
    pid_t child = 0;
    int status = 0;
    if (posix_spawnp(&child, words[0], NULL, NULL, (char **)words, environ) != 0 ||
        waitpid(child, &status, 0) < 0 || status != 0)
        return error_internal("g++ could not compile it");
    FILE *file = fopen(library, "rb");
    size_t size = file && fseek(file, 0, SEEK_END) == 0 ? (size_t)ftell(file) : 0;
    uint8_t *image = malloc(size);
    if (!image || pread(fileno(file), image, size, 0) != (ssize_t)size)
        abort();
    fclose(file);
    *out_image = (Bytes){image, size};
    return NULL;
}

Error *device_compile(const Device *device, const char *source, Bytes *out_image) {
    TRY(fail_if_asked("compile", RABBET_DEVICE_FAILED));
    Bytes image = {0};
    TRY(compiler_compile(device->architecture, source, &image));
    free((void *)image.data);
    MemoryFile text = memory_file(source, strlen(source));
    MemoryFile library = memory_file("", 0);
    Error *error = compile_for_host(text.path, library.path, out_image);
    close(text.descriptor);
    close(library.descriptor);
    return error;
}

// The file stays open while its library is loaded, since the loader knows a library by its path.
typedef struct Library {
    MemoryFile file;
    void *handle;
} Library;

static void unload(void *resource) {
    Library *library = resource;
    if (library->handle)
        dlclose(library->handle);
    close(library->file.descriptor);
}

Error *device_load(Arena *arena, Bytes image, Function **out_function) {
    Library *library = ARENA_NEW(arena, Library);
    library->file = memory_file(image.data, image.size);
    library->handle = dlopen(library->file.path, RTLD_NOW | RTLD_LOCAL);
    arena_defer(arena, unload, library);
    if (!library->handle)
        return error_internal("%s", dlerror());
    Function *function = *out_function = ARENA_NEW(arena, Function);
    memcpy(&function->run, &(void *){dlsym(library->handle, "run")}, sizeof function->run);
    function->argument_bytes = dlsym(library->handle, "argument_bytes");
    return NULL;
}

// ---- Queues ----

struct Recording {
    Recording *next;
    void (*work)(const void *subject, Grid grid, const void *arguments);
    const void *subject;
    Grid grid;
    int64_t arguments[];
};

struct Queue {
    Fault fault;
    Recording **tail; // while it records
};

Error *queue_create(Arena *arena, const Device *device, Queue **out_queue) {
    (void)device;
    *out_queue = ARENA_NEW(arena, Queue);
    return NULL;
}

Fault *queue_fault(Queue *queue) {
    return &queue->fault;
}

Error *queue_copy(Queue *queue, rabbet_copy direction, void *to, const void *from, size_t bytes) {
    (void)direction;
    if (bytes > 0)
        memcpy(to, from, bytes);
    return queue_wait(queue);
}

Error *queue_wait(Queue *queue) {
    return queue->tail ? error_internal("only launches can be recorded") : NULL;
}

Error *host_submit(Queue *queue, void (*work)(const void *subject, Grid grid, const void *arguments),
                   const void *subject, Grid grid, const void *arguments, size_t bytes) {
    TRY(fail_if_asked("launch", RABBET_DEVICE_FAILED));
    if (!queue->tail) {
        work(subject, grid, arguments);
        return NULL;
    }
    Recording *entry = *queue->tail = malloc(sizeof *entry + bytes);
    if (!entry)
        return error_out_of_memory();
    *entry = (Recording){NULL, work, subject, grid};
    memcpy(entry->arguments, arguments, bytes);
    queue->tail = &entry->next;
    return NULL;
}

static void run_kernel(const void *function, Grid grid, const void *arguments) {
    host_run_grid(((const Function *)function)->run, grid, arguments);
}

Error *queue_launch(Queue *queue, const Function *function, Grid grid, const int64_t *arguments, int count) {
    size_t bytes = count * sizeof *arguments;
    if (grid.blocks < 1 || grid.threads > 1024 || grid.shared_bytes > 99 << 10 ||
        (int)bytes != *function->argument_bytes)
        return error_internal("a GPU would refuse this launch");
    return host_submit(queue, run_kernel, function, grid, arguments, bytes);
}

Error *queue_record(Queue *queue, Error *(*work)(void *context), void *context, Recording **out_recording) {
    Recording *first = NULL;
    queue->tail = &first;
    Error *error = work(context);
    queue->tail = NULL;
    if (error)
        recording_destroy(first);
    else
        *out_recording = first;
    return error;
}

Error *queue_replay(Queue *queue, const Recording *recording) {
    for (const Recording *entry = recording; entry; entry = entry->next)
        entry->work(entry->subject, entry->grid, entry->arguments);
    return queue_wait(queue);
}

// Everything takes as long, so the first method that works is chosen. A timing repeats its step, and once
// through is enough here.
Error *queue_time(Queue *queue, const Recording *recording, double *out_seconds) {
    for (const Recording *entry = recording; entry; entry = entry->next) {
        entry->work(entry->subject, entry->grid, entry->arguments);
        if (entry->next && entry->next->subject == recording->subject)
            break;
    }
    *out_seconds = 1;
    return queue_wait(queue);
}

void recording_destroy(Recording *recording) {
    for (Recording *next; recording; recording = next) {
        next = recording->next;
        free(recording);
    }
}
