#include "base/map.h"

typedef struct MapEntry {
    const char *key;
    void *value;
    uint64_t hash;
} MapEntry;

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ (hash >> 32);
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
    hash = mix(hash, size);
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const uint8_t *)data + offset, MIN(size - offset, sizeof word));
        hash = mix(hash, word);
    }
    return hash;
}

// The entry that holds the key, or the empty one where it belongs.
static MapEntry *find_entry(const Map *map, const char *key, uint64_t hash) {
    for (size_t index = hash;; index++) {
        MapEntry *entry = &map->entries[index & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && text_equal(entry->key, key)))
            return entry;
    }
}

static void grow(Arena *arena, Map *map) {
    Map larger = {.count = map->count, .capacity = MAX(2 * map->capacity, 16)};
    larger.entries = ARENA_ARRAY(arena, MapEntry, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const MapEntry *entry = &map->entries[i];
        if (entry->key)
            *find_entry(&larger, entry->key, entry->hash) = *entry;
    }
    *map = larger;
}

void *map_get(const Map *map, const char *key) {
    return map->count > 0 ? find_entry(map, key, hash_bytes(0, key, strlen(key)))->value : NULL;
}

void map_put(Arena *arena, Map *map, const char *key, void *value) {
    if (2 * map->count >= map->capacity)
        grow(arena, map);
    uint64_t hash = hash_bytes(0, key, strlen(key));
    MapEntry *entry = find_entry(map, key, hash);
    map->count += !entry->key;
    *entry = (MapEntry){key, value, hash};
}

typedef struct AddressText {
    char text[2 * sizeof(void *) + 1];
} AddressText;

static AddressText spell(const void *address) {
    AddressText spelled = {""};
    for (size_t i = 0; i < 2 * sizeof address; i++)
        spelled.text[i] = (char)('a' + ((uintptr_t)address >> 4 * i & 0xF));
    return spelled;
}

void *map_get_address(const Map *map, const void *address) {
    return map_get(map, spell(address).text);
}

void map_put_address(Arena *arena, Map *map, const void *address, void *value) {
    map_put(arena, map, arena_string(arena, spell(address).text), value);
}
