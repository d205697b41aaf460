// Files are mapped, not read: a weight stays a view of its file until something packs it.
#pragma once

#include "base/arena.h"

// Maps a whole file, read-only, until the arena goes. The error leaves naming the file to the caller.
Error *file_map(Arena *arena, const char *path, Bytes *out_bytes);
// The same for a private copy, which no later change to the file can reach.
Error *file_map_copy(Arena *arena, const char *path, Bytes *out_bytes);

// Takes part of a mapping out of resident memory. It is read from the file again if it is touched.
void file_evict(Bytes part);
