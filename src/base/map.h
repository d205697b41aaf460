// A hash table from strings to pointers. It cannot be walked, so its order cannot leak into any output.
#pragma once

#include "base/arena.h"

// A zeroed map is empty.
typedef struct Map {
    struct MapEntry *entries;
    size_t count;
    size_t capacity;
} Map;

// NULL if the key is absent.
void *map_get(const Map *map, const char *key);
// Adds or replaces. The key is not copied.
void map_put(Arena *arena, Map *map, const char *key, void *value);

// The same, for a map whose keys are the addresses of things.
void *map_get_address(const Map *map, const void *address);
void map_put_address(Arena *arena, Map *map, const void *address, void *value);

// Continues a hash; start from 0. Not for storing: it may change.
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);
