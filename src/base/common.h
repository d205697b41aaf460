// The few definitions that every part of the library uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// A view of memory that someone else owns.
typedef struct Bytes {
    const uint8_t *data;
    size_t size;
} Bytes;

static inline bool text_equal(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

// For counts that are not negative.
static inline int64_t divide_up(int64_t count, int64_t divisor) {
    return count / divisor + (count % divisor != 0);
}

static inline int64_t round_up(int64_t count, int64_t multiple) {
    return divide_up(count, multiple) * multiple;
}

// Arithmetic on numbers that come from a model. False on overflow.
static inline bool checked_add(int64_t a, int64_t b, int64_t *out_sum) {
    return !__builtin_add_overflow(a, b, out_sum);
}

static inline bool checked_multiply(int64_t a, int64_t b, int64_t *out_product) {
    return !__builtin_mul_overflow(a, b, out_product);
}
