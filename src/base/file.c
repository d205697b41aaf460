#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static Error *system_error(void) {
    return errno == ENOMEM ? error_out_of_memory() : error_create(RABBET_IO_FAILED, "%s", strerror(errno));
}

static void unmap(void *resource) {
    const Bytes *mapping = resource;
    if (mapping->size > 0)
        munmap((void *)mapping->data, mapping->size);
}

static Error *check_regular(int descriptor, size_t *out_size) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return system_error();
    if (!S_ISREG(status.st_mode))
        return error_create(RABBET_IO_FAILED, "this is %s, not a file",
                            S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    *out_size = (size_t)status.st_size;
    return NULL;
}

static Error *map_descriptor(int descriptor, Bytes *out_mapping) {
    size_t size = 0;
    TRY(check_regular(descriptor, &size));
    const void *data = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (data == MAP_FAILED)
        return system_error();
    *out_mapping = (Bytes){data, size};
    return NULL;
}

// The copy is a file too, though only in memory, so that file_evict cannot lose any of it.
static Error *map_copy(int descriptor, Bytes *out_mapping) {
    size_t left = 0;
    TRY(check_regular(descriptor, &left));
    int copy = memfd_create("rabbet", MFD_CLOEXEC);
    if (copy < 0)
        return system_error();
    ssize_t count = 0;
    while (left > 0 && (count = sendfile(copy, descriptor, NULL, left)) > 0)
        left -= (size_t)count;
    Error *error = count < 0 ? system_error() : map_descriptor(copy, out_mapping);
    close(copy);
    return error;
}

static Error *open_and_map(Arena *arena, const char *path, Error *(*map)(int descriptor, Bytes *out_mapping),
                           Bytes *out_bytes) {
    Bytes *mapping = ARENA_NEW(arena, Bytes);
    arena_defer(arena, unmap, mapping);
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return system_error();
    Error *error = map(descriptor, mapping);
    close(descriptor);
    *out_bytes = *mapping;
    return error;
}

Error *file_map(Arena *arena, const char *path, Bytes *out_bytes) {
    return open_and_map(arena, path, map_descriptor, out_bytes);
}

Error *file_map_copy(Arena *arena, const char *path, Bytes *out_bytes) {
    return open_and_map(arena, path, map_copy, out_bytes);
}

void file_evict(Bytes part) {
    size_t into_page = (uintptr_t)part.data % (size_t)sysconf(_SC_PAGESIZE);
    if (part.size > 0)
        madvise((void *)(part.data - into_page), into_page + part.size, MADV_DONTNEED);
}
