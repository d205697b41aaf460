#include "base/vector.h"

#include <limits.h>

void *vector_grow(Arena *arena, const void *items, int *capacity, size_t item_size) {
    // A count that an int cannot hold becomes an allocation that fails.
    size_t larger = *capacity <= INT_MAX / 2 ? (size_t)MAX(2 * *capacity, 4) : SIZE_MAX;
    void *grown = arena_allocate(arena, larger, item_size);
    if (*capacity > 0)
        memcpy(grown, items, (size_t)*capacity * item_size);
    *capacity = (int)larger;
    return grown;
}
