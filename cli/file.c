#include "file.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "interrupt.h"
#include "text.h"

bool bytes_gather(ssize_t (*read)(void *source, void *buffer, size_t size), void *source, Bytes *out_bytes) {
    Bytes bytes = {0};
    size_t capacity = 0;
    ssize_t count = 0;
    do {
        bytes.size += count;
        if (bytes.size == capacity) {
            capacity = 2 * capacity + BUFSIZ;
            bytes.data = check_memory(realloc(bytes.data, capacity));
        }
        count = read(source, bytes.data + bytes.size, capacity - bytes.size);
    } while (count > 0);
    *out_bytes = bytes;
    return count == 0;
}

bool bytes_start_with(Bytes bytes, const char *magic) {
    return bytes.size >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

static ssize_t read_stream(void *stream, void *buffer, size_t size) {
    size_t count = fread(buffer, 1, size, stream);
    return ferror(stream) ? -1 : (ssize_t)count;
}

Bytes file_read(const char *path) {
    Bytes bytes;
    FILE *stream = fopen(path, "rb");
    if (!stream || !bytes_gather(read_stream, stream, &bytes))
        fail("%s: %s", path, strerror(errno));
    fclose(stream);
    return bytes;
}

static noreturn void fail_to_write(const char *path, const char *reason) {
    fail("cannot write %s: %s", path, reason);
}

static bool is_same_file(const struct stat *status, const char *path) {
    struct stat other;
    return stat(path, &other) == 0 && other.st_dev == status->st_dev && other.st_ino == status->st_ino;
}

const char *file_check_destination(const char *path, const char *model) {
    const char *destination = path;
    struct stat status;
    if (stat(path, &status) == 0) {
        if (!S_ISREG(status.st_mode))
            fail_to_write(path, S_ISDIR(status.st_mode) ? "it is a folder" : "it is a pipe or a device");
        if (is_same_file(&status, model))
            fail_to_write(path, "it is the model");
        destination = realpath(path, allocate(PATH_MAX, 1));
        if (!destination || access(path, W_OK) != 0)
            fail_to_write(path, strerror(errno));
    } else if (errno != ENOENT) {
        fail_to_write(path, strerror(errno));
    }
    const char *folder = dirname(strcpy(allocate(strlen(destination) + 1, 1), destination));
    if (access(folder, W_OK | X_OK) != 0)
        fail_to_write(path, errno == ENOENT ? "its folder does not exist" : strerror(errno));
    interrupt_watch(destination);
    return destination;
}

static noreturn void abandon(const char *draft, const char *path) {
    const char *reason = strerror(errno);
    unlink(draft);
    fail_to_write(path, reason);
}

void file_publish(const char *draft, const char *path) {
    struct stat former;
    if (stat(path, &former) == 0)
        chmod(draft, former.st_mode & ACCESSPERMS);
    if (rename(draft, path) != 0)
        abandon(draft, path);
}

void file_write_text(const char *path, const char *text) {
    const char *draft = interrupt_draft_path(path);
    FILE *stream = fopen(draft, "wx");
    if (!stream)
        fail_to_write(path, strerror(errno));
    bool is_written = fputs(text, stream) >= 0;
    if (fclose(stream) != 0 || !is_written)
        abandon(draft, path);
    file_publish(draft, path);
}
