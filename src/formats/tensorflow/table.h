// The index of a checkpoint is a sorted table in LevelDB's format: blocks of entries whose keys share their
// beginnings, each block with a checksum and perhaps compressed with Snappy.
#pragma once

#include "base/vector.h"

typedef struct TableEntry {
    Bytes key;
    Bytes value;
} TableEntry;

typedef VECTOR(TableEntry) TableEntries;

// The entries borrow from the file.
Error *table_read(Arena *arena, Bytes file, TableEntries *out_entries);
// CRC-32C, scrambled as tables and checkpoints store it.
uint32_t table_checksum(Bytes bytes);
