#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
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

static Error *map_descriptor(int descriptor, Bytes *out_mapping) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return system_error();
    if (!S_ISREG(status.st_mode))
        return error_create(RABBET_IO_FAILED, "this is %s, not a file",
                            S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    size_t size = (size_t)status.st_size;
    const void *data = size > 0 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (data == MAP_FAILED)
        return system_error();
    *out_mapping = (Bytes){data, size};
    return NULL;
}

Error *file_map(Arena *arena, const char *path, Bytes *out_bytes) {
    Bytes *mapping = ARENA_NEW(arena, Bytes);
    arena_defer(arena, unmap, mapping);
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return system_error();
    Error *error = map_descriptor(descriptor, mapping);
    close(descriptor);
    *out_bytes = *mapping;
    return error;
}

void file_evict(Bytes part) {
    size_t into_page = (uintptr_t)part.data % (size_t)sysconf(_SC_PAGESIZE);
    if (part.size > 0)
        madvise((void *)(part.data - into_page), into_page + part.size, MADV_DONTNEED);
}
