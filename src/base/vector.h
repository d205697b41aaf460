// Growing arrays in an arena. A zeroed vector is empty.
//
//     VECTOR(Node *) ready = {0};
//     VECTOR_PUSH(arena, &ready, node);
#pragma once

#include "base/arena.h"

#define VECTOR(Item)                                          \
    struct {                                                  \
        Item *items; /* NOLINT(bugprone-macro-parentheses) */ \
        int count;                                            \
        int capacity;                                         \
    }

// Growing moves the items, but the old ones stay readable.
#define VECTOR_PUSH(arena, vector, ...)                                                            \
    do {                                                                                           \
        if ((vector)->count == (vector)->capacity)                                                 \
            (vector)->items =                                                                      \
                vector_grow(arena, (vector)->items, &(vector)->capacity, sizeof *(vector)->items); \
        (vector)->items[(vector)->count] = (__VA_ARGS__);                                          \
        (vector)->count++;                                                                         \
    } while (0)

void *vector_grow(Arena *arena, const void *items, int *capacity, size_t item_size)
    __attribute__((returns_nonnull));
