#include "graph/store.h"

#include <stdlib.h>

#include "base/checksum.h"

// Larger constants are not worth hashing unless they are known to be in the file.
enum { MOST_HASHED_BYTES = 8 << 10 };

static void check_blob(void *blobs, int64_t index, int worker) {
    (void)worker;
    Blob *blob = ((Blob **)blobs)[index];
    if (blob->soundness == UNCHECKED)
        blob->soundness = checksum_matches(checksum(0, blob->bytes.data, blob->bytes.size), blob->checksum)
                              ? SOUND
                              : DAMAGED;
}

static void check_blobs(const BlobVector *blobs, Pool *pool) {
    if (pool && blobs->count > 1)
        pool_revive(pool);
    pool_run(pool, blobs->count, check_blob, blobs->items);
}

static Error *report_damage(const Blob *weight) {
    REQUIRE(weight->soundness != DAMAGED,
            "the file is damaged: the weights%s%s%s do not match their checksum; build it again",
            *weight->name ? " '" : "", weight->name, *weight->name ? "'" : "");
    return NULL;
}

Error *store_check_weights(const Store *store, Pool *pool) {
    check_blobs(&store->weights, pool);
    for (int i = 0; i < store->weights.count; i++)
        TRY(report_damage(store->weights.items[i]));
    return NULL;
}

static const Blob *find_weight(const PackCache *cache, const Tensor *constant) {
    return cache->store ? map_get_address(&cache->store->weights_by_address, constant->data) : NULL;
}

static void count_readers(PackCache *cache, const Graph *graph) {
    for (int i = 0; i < graph->constants.count; i++) {
        const Value *constant = graph->constants.items[i];
        const Blob *weight = find_weight(cache, &constant->tensor);
        if (!weight)
            continue;
        Need *need = &cache->needs[weight->index];
        *need = *need == NEED_NONE && value_sole_reader(constant) ? NEED_UNLESS_PACKED : NEED_CERTAIN;
    }
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++)
            count_readers(cache, node->regions.items[i]);
    }
}

PackCache *pack_cache_create(Arena *arena, const Store *store, const Graph *graph) {
    PackCache *cache = ARENA_NEW(arena, PackCache);
    if (!store)
        return cache;
    *cache = (PackCache){store, ARENA_ARRAY(arena, Need, store->weights.count),
                         ARENA_ARRAY(arena, bool, store->packed.count)};
    count_readers(cache, graph);
    return cache;
}

bool pack_cache_hash(const PackCache *cache, const Tensor *constant, uint64_t *key) {
    const Blob *weight = find_weight(cache, constant);
    size_t size = tensor_bytes(constant);
    if (!weight && !cache->keep && size > MOST_HASHED_BYTES)
        return false;
    uint64_t facts[] = {weight ? weight->checksum : checksum(0, constant->data, size), constant->dtype};
    *key = checksum(*key, facts, sizeof facts);
    *key = checksum(*key, constant->shape.dims, constant->shape.rank * sizeof(Dim));
    return true;
}

static int compare_key(const void *key, const void *item) {
    uint64_t other = (*(Blob *const *)item)->key;
    return (*(const uint64_t *)key > other) - (*(const uint64_t *)key < other);
}

const void *pack_cache_take(PackCache *cache, uint64_t key, size_t size) {
    if (!cache->store || cache->store->packed.count == 0)
        return NULL;
    const BlobVector *packed = &cache->store->packed;
    Blob **found = bsearch(&key, packed->items, packed->count, sizeof(Blob *), compare_key);
    if (!found || (*found)->bytes.size != size || (*found)->soundness == DAMAGED)
        return NULL;
    cache->is_taken[(*found)->index] = true;
    return (*found)->bytes.data;
}

void pack_cache_spare(PackCache *cache, const Tensor *constant) {
    const Blob *weight = find_weight(cache, constant);
    if (weight && cache->needs[weight->index] == NEED_UNLESS_PACKED)
        cache->needs[weight->index] = NEED_NONE;
}

void pack_cache_need(PackCache *cache, const Tensor *constant) {
    const Blob *weight = find_weight(cache, constant);
    if (weight)
        cache->needs[weight->index] = NEED_CERTAIN;
}

Error *pack_cache_check(const PackCache *cache, Pool *pool, Arena *scratch, bool *out_is_sound) {
    const Store *store = cache->store;
    BlobVector needed = {0};
    for (int i = 0; i < store->weights.count; i++) {
        if (cache->needs[i] != NEED_NONE)
            VECTOR_PUSH(scratch, &needed, store->weights.items[i]);
    }
    int weight_count = needed.count;
    for (int i = 0; i < store->packed.count; i++) {
        if (cache->is_taken[i])
            VECTOR_PUSH(scratch, &needed, store->packed.items[i]);
    }
    check_blobs(&needed, pool);
    for (int i = 0; i < weight_count; i++)
        TRY(report_damage(needed.items[i]));
    *out_is_sound = true;
    for (int i = weight_count; i < needed.count; i++)
        *out_is_sound &= needed.items[i]->soundness == SOUND;
    return NULL;
}
