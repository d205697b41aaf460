#include "common.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "text.h"

enum { EXIT_WRONG_CALL = 2 };

static void print_message(const char *format, va_list arguments) {
    fflush(stdout);
    fprintf(stderr, "rabbet: %s\n", text_printable(text_vformat(format, arguments)));
}

void warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

void fail_usage(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    _Exit(EXIT_WRONG_CALL);
}

void check(rabbet_error *error) {
    if (error)
        fail("%s", rabbet_error_message(error));
}

void check_for(const char *subject, rabbet_error *error) {
    if (error)
        fail("%s: %s", subject, rabbet_error_message(error));
}

void *check_memory(void *memory) {
    if (memory)
        return memory;
    // Not through fail(), which allocates.
    fputs("rabbet: out of memory\n", stderr);
    _Exit(EXIT_FAILURE);
}

typedef struct Block {
    struct Block *previous;
    alignas(max_align_t) char memory[];
} Block;

void *allocate(size_t count, size_t size) {
    // The chain keeps every block reachable, so that a leak checker reports only real leaks.
    static Block *volatile last;
    bool fits = count <= PTRDIFF_MAX / size;
    Block *block = check_memory(fits ? calloc(1, sizeof(Block) + count * size) : NULL);
    block->previous = last;
    last = block;
    return block->memory;
}

void *grow(void *items, int count, size_t size) {
    if (count == 0)
        return allocate(1, size);
    // The capacity is the next power of two.
    bool is_full = (count & (count - 1)) == 0;
    return is_full ? memcpy(allocate(2 * (size_t)count, size), items, count * size) : items;
}

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
