#include "formats/onnx/external.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

#include "base/file.h"
#include "formats/foreign.h"

#define STAY_INSIDE "external data must stay inside the model's folder"

// NULL if it is absent.
static const Bytes *find_entry(const OnnxTensor *tensor, const char *key) {
    for (int i = tensor->external_data.count - 1; i >= 0; i--) {
        if (text_equal(tensor->external_data.items[i]->key, key))
            return &tensor->external_data.items[i]->value;
    }
    return NULL;
}

// 0 if it is absent.
static Error *read_count(const OnnxTensor *tensor, const char *key, int64_t *out_count) {
    const Bytes *digits = find_entry(tensor, key);
    *out_count = 0;
    for (size_t i = 0; digits && i < digits->size; i++) {
        int digit = digits->data[i] - '0';
        REQUIRE(digit >= 0 && digit <= 9 && checked_multiply(*out_count, 10, out_count) &&
                    checked_add(*out_count, digit, out_count),
                "the %s is not a number of bytes", key);
    }
    return NULL;
}

static Error *resolve(Arena *arena, const char *path, char **out_real_path) {
    char real_path[PATH_MAX];
    if (!realpath(path, real_path))
        return error_create(RABBET_IO_FAILED, "%s; the model needs this file in its folder", strerror(errno));
    *out_real_path = arena_string(arena, real_path);
    return NULL;
}

// Both are real paths.
static bool lies_in(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || text_equal(folder, "/"));
}

static Error *locate(const ExternalFiles *files, const char *location, char **out_real_path) {
    Arena *arena = files->arena;
    REQUIRE(location[0] != '/' && !strstr(arena_format(arena, "/%s/", location), "/../"), STAY_INSIDE);
    REQUIRE(files->model_path, "it cannot be found from bytes in memory; open the model by its path");
    char *folder = NULL;
    char *real_model = NULL;
    TRY(resolve(arena, dirname(arena_string(arena, files->model_path)), &folder));
    TRY(resolve(arena, files->model_path, &real_model));
    TRY(resolve(arena, arena_format(arena, "%s/%s", folder, location), out_real_path));
    REQUIRE(lies_in(*out_real_path, folder) || lies_in(*out_real_path, dirname(real_model)),
            "it is a link that leads outside, and " STAY_INSIDE);
    return NULL;
}

static Bytes *find_mapping(const ExternalFiles *files, const char *key) {
    Bytes *file = files->inherited ? map_get(files->inherited, key) : NULL;
    return file ? file : map_get(&files->mappings, key);
}

bool external_is_mapped(const ExternalFiles *files, const char *path) {
    char real_path[PATH_MAX];
    return realpath(path, real_path) && find_mapping(files, real_path);
}

static Error *map_location(ExternalFiles *files, const char *location, Bytes **out_file) {
    *out_file = location[0] == '/' ? NULL : find_mapping(files, location);
    if (*out_file)
        return NULL;
    char *real_path = NULL;
    TRY(locate(files, location, &real_path));
    *out_file = find_mapping(files, real_path);
    if (!*out_file) {
        *out_file = ARENA_NEW(files->arena, Bytes);
        TRY((files->copies ? file_map_copy : file_map)(files->arena, real_path, *out_file));
        TRY(foreign_check_weights(**out_file));
        map_put(files->arena, &files->mappings, real_path, *out_file);
    }
    map_put(files->arena, &files->mappings, location, *out_file);
    return NULL;
}

static Error *find_data(ExternalFiles *files, const OnnxTensor *tensor, const char *location, size_t size,
                        Bytes *out_data) {
    int64_t offset = 0;
    int64_t length = 0;
    TRY(read_count(tensor, "offset", &offset));
    TRY(read_count(tensor, "length", &length));
    REQUIRE(length == 0 || (size_t)length == size,
            "the length is %" PRId64 ", but the tensor needs %zu bytes", length, size);
    Bytes *file = NULL;
    TRY(map_location(files, location, &file));
    REQUIRE(size <= file->size && (size_t)offset <= file->size - size,
            "the file is truncated or is another model's: it has %zu bytes, but the tensor needs %zu at "
            "offset %" PRId64,
            file->size, size, offset);
    *out_data = (Bytes){file->data + offset, size};
    return NULL;
}

Error *external_data(ExternalFiles *files, const OnnxTensor *tensor, size_t size, Bytes *out_data) {
    const Bytes *entry = find_entry(tensor, "location");
    REQUIRE(entry && entry->size > 0 && !memchr(entry->data, 0, entry->size),
            "its data is external, but has no valid location");
    const char *location = arena_text(files->arena, entry->data, entry->size);
    return error_context(find_data(files, tensor, location, size, out_data), "external data '%s'", location);
}
