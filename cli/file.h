// Reading whole files, and writing them whole or not at all.
#pragma once

#include <sys/types.h>

#include "common.h"

typedef struct Bytes {
    char *data;
    size_t size;
} Bytes;

// Reads until `read` returns 0. False if it returns less. The caller frees the data either way.
bool bytes_gather(ssize_t (*read)(void *source, void *buffer, size_t size), void *source, Bytes *out_bytes);
bool bytes_start_with(Bytes bytes, const char *magic);

bool file_exists(const char *path);
// The caller frees the data.
Bytes file_read(const char *path);

// Fails now if writing to `path` would fail later, or would replace the model.
// Returns the path to write to, with links followed. An interrupt will leave no draft beside it.
const char *file_check_destination(const char *path, const char *model);
// Puts a finished draft in the place of the file, whose permissions it takes.
void file_publish(const char *draft, const char *path);
void file_write_text(const char *path, const char *text);
