// Compiled kernels and the outcomes of timings, kept on disk between processes. It only saves time: an
// entry that is missing, damaged or cannot be written is made again.
#pragma once

#include "plan.h"

// Creates it if need be. NULL if the environment names no place for caches.
const char *cache_folder(Arena *arena);
// Without data if there is no such entry.
Bytes cache_read(const Context *context, Arena *arena, const char *key);
void cache_write(const Context *context, Arena *arena, const char *key, Bytes contents);
