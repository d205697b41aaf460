#include "cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

const char *cache_folder(Arena *arena) {
    const char *chosen = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    const char *folder = chosen && *chosen ? chosen : home ? arena_format(arena, "%s/.cache", home) : NULL;
    if (!folder)
        return NULL;
    for (const char *const *part = (const char *[]){"", "/rabbet", "/cuda", NULL}; *part; part++) {
        folder = arena_format(arena, "%s%s", folder, *part);
        mkdir(folder, S_IRWXU);
    }
    return folder;
}

static uint64_t hash_key(const Context *context, const char *key) {
    const char *identity = context->device.identity;
    return hash_bytes(hash_bytes(0, identity, strlen(identity)), key, strlen(key));
}

static char *path_of(const Context *context, Arena *arena, const char *key) {
    return arena_format(arena, "%s/%016" PRIx64, context->cache_folder, hash_key(context, key));
}

// An entry is its contents and then this.
static uint64_t checksum(const char *key, Bytes contents) {
    return hash_bytes(hash_bytes(0, contents.data, contents.size), key, strlen(key));
}

Bytes cache_read(const Context *context, Arena *arena, const char *key) {
    Bytes file = {0};
    if (context->cache_folder)
        error_free(file_map(arena, path_of(context, arena, key), &file));
    uint64_t stored = 0;
    if (file.size <= sizeof stored)
        return (Bytes){0};
    Bytes contents = {file.data, file.size - sizeof stored};
    memcpy(&stored, file.data + contents.size, sizeof stored);
    return stored == checksum(key, contents) ? contents : (Bytes){0};
}

void cache_write(const Context *context, Arena *arena, const char *key, Bytes contents) {
    if (!context->cache_folder)
        return;
    const char *path = path_of(context, arena, key);
    char *draft = arena_format(arena, "%s.XXXXXX", path);
    int file = mkstemp(draft);
    if (file < 0)
        return;
    uint64_t sum = checksum(key, contents);
    bool is_whole = write(file, contents.data, contents.size) == (ssize_t)contents.size &&
                    write(file, &sum, sizeof sum) == sizeof sum;
    if (close(file) != 0 || !is_whole || rename(draft, path) != 0)
        unlink(draft);
}
