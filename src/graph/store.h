// The bulk of an engine file, and one compilation's use of it: weights, and a cache of packed weights.
//
// Each blob has a checksum of its own, and is checked once, and only if a program needs it. So a weight whose
// packed form is in the cache is never read. A packed blob's key is a hash of what was packed, how, and by
// which code, so one that does not suit is simply not found.
#pragma once

#include <stdatomic.h>

#include "base/pool.h"
#include "graph/graph.h"

typedef enum Soundness { UNCHECKED, SOUND, DAMAGED } Soundness;

typedef struct Blob {
    Bytes bytes;
    uint64_t checksum;
    const char *name; // of a weight
    uint64_t key;     // of packed weights
    int index;        // among its kind
    _Atomic Soundness soundness;
} Blob;

typedef VECTOR(Blob *) BlobVector;

// Only the blobs' soundness changes once it is read, so threads share it.
typedef struct Store {
    BlobVector weights;
    Map weights_by_address;
    BlobVector packed; // in the order of their keys
} Store;

// Checks every weight.
Error *store_check_weights(const Store *store, Pool *pool);

// ---- Compiling ----

typedef enum Need {
    NEED_NONE,
    NEED_UNLESS_PACKED, // one node reads it
    NEED_CERTAIN,
} Need;

typedef struct PackCache {
    const Store *store; // or NULL
    Need *needs;        // by weight
    bool *is_taken;     // by packed blob
    // Set while an engine file is built. It is given each buffer once that is filled.
    void (*keep)(void *keeper, uint64_t key, Bytes packed);
    void *keeper;
} PackCache;

// For compiling this core graph. The store may be NULL.
PackCache *pack_cache_create(Arena *arena, const Store *store, const Graph *graph);
// Continues a key with a constant's type, shape and contents, without reading a stored one. False if nothing
// made from it can be in the cache.
bool pack_cache_hash(const PackCache *cache, const Tensor *constant, uint64_t *key);
// NULL if there is no such blob of that size. It has not been checked yet.
const void *pack_cache_take(PackCache *cache, uint64_t key, size_t size);
// Says that a reader of the constant has taken packed weights in its place, or that one does read it.
void pack_cache_spare(PackCache *cache, const Tensor *constant);
void pack_cache_need(PackCache *cache, const Tensor *constant);
// Checks all that the program will read, which also maps its pages. A damaged weight is an error. A damaged
// packed blob is not: the program must be compiled again, and will then do without it.
Error *pack_cache_check(const PackCache *cache, Pool *pool, Arena *scratch, bool *out_is_sound);
