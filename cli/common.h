// Messages, failure and memory.
//
// The command does one job and ends. So a failure prints its message and ends the process, and small
// allocations are never freed one by one.
#pragma once

#include <rabbet/rabbet.h>
#include <stdnoreturn.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// These write one line to standard error, with its control characters escaped.
void warn(const char *format, ...) PRINTF_LIKE(1);
// A bad model or input: exit status 1.
noreturn void fail(const char *format, ...) PRINTF_LIKE(1);
// A wrong call: exit status 2.
noreturn void fail_usage(const char *format, ...) PRINTF_LIKE(1);

// Fail if the library did.
void check(rabbet_error *error);
void check_for(const char *subject, rabbet_error *error);
// Fails if an allocation did, and otherwise returns it.
void *check_memory(void *memory);

// Zeroed memory that lasts until the process ends.
void *allocate(size_t count, size_t size);
// Returns an array with room for one more than `count` items. Start with NULL and 0.
void *grow(void *items, int count, size_t size);

#define APPEND(items, count) (*((items) = grow(items, count, sizeof *(items)), &(items)[(count)++]))

double clock_seconds(void);
