// A checkpoint: PREFIX.index, which lists tensors by their keys, and the shards PREFIX.data-00000-of-00002
// and so on, which hold their bytes. A partitioned variable is stored as several slices.
#pragma once

#include "base/map.h"
#include "graph/tensor.h"

typedef struct Checkpoint {
    Arena *arena;
    const char *prefix;
    bool is_copied; // its files may be rewritten
    int64_t shard_count;
    Map entries; // their bytes, by their keys in hexadecimal
    Map shards;  // those that are mapped, by their paths
} Checkpoint;

Error *checkpoint_open(Arena *arena, const char *prefix, bool is_copied, Checkpoint *out_checkpoint);
// `slice` is as RestoreV2 takes it: "" for all, or such as "10 4 0,5:-". The data stays in its shard unless
// it must be put together. A type that has no plain data, such as string, gives a tensor without.
Error *checkpoint_read(Checkpoint *checkpoint, const char *key, const char *slice, Tensor *out_tensor);
