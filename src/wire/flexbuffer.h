// FlexBuffers, the schemaless kin of FlatBuffers. Values are read where they lie, one step at a time, and one
// that does not fit in its bytes is FLEX_INVALID.
#pragma once

#include "base/arena.h"

typedef enum FlexKind {
    FLEX_INVALID,
    FLEX_NULL,
    FLEX_INT, // booleans too
    FLEX_FLOAT,
    FLEX_TEXT,
    FLEX_BLOB,
    FLEX_VECTOR,
    FLEX_MAP,
} FlexKind;

typedef struct Flex {
    FlexKind kind;
    int64_t integer;
    double real; // of an integer too
    Bytes bytes; // of a text or a blob, with no terminator
    int count;   // of a vector or a map

    // Where the items are.
    Bytes buffer;
    int64_t position;
    int width;
    int item_type; // 0 if each has its own
} Flex;

Flex flex_root(Bytes bytes);
// Of a vector or a map.
Flex flex_item(const Flex *collection, int index);
// NULL if there is none. It lies in the buffer.
const char *flex_key(const Flex *map, int index);

// An entry of a map to be built: FLEX_INT, FLEX_FLOAT or FLEX_TEXT.
typedef struct FlexEntry {
    const char *key;
    FlexKind kind;
    int64_t integer;
    double real;
    const char *text;
} FlexEntry;

// Sorts the entries, whose keys all differ.
Bytes flex_build_map(Arena *arena, FlexEntry *entries, int count);
