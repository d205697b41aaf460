#include "formats/tensorflow/table.h"

#include "base/checksum.h"
#include "wire/protobuf_fields.h"

#define MAGIC "\x57\xfb\x80\x8b\x24\x75\x47\xdb"

enum {
    FOOTER_BYTES = 48,
    TRAILER_BYTES = 5, // after a block: how it is compressed, and its checksum
    MAX_SNAPPY_RATIO = 22,
    MAX_KEY_BYTES = 4096, // so that shared beginnings cannot fill the memory
};

typedef enum Compression { UNCOMPRESSED, SNAPPY } Compression;

uint32_t table_checksum(Bytes bytes) {
    static const uint32_t by_nibble[] = {
        0x00000000, 0x105ec76f, 0x20bd8ede, 0x30e349b1, 0x417b1dbc, 0x5125dad3, 0x61c69362, 0x7198540d,
        0x82f63b78, 0x92a8fc17, 0xa24bb5a6, 0xb21572c9, 0xc38d26c4, 0xd3d3e1ab, 0xe330a81a, 0xf36e6f75};
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < bytes.size; i++) {
        crc ^= bytes.data[i];
        crc = crc >> 4 ^ by_nibble[crc & 15];
        crc = crc >> 4 ^ by_nibble[crc & 15];
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}

static bool take_bytes(Bytes *rest, uint64_t size, Bytes *out_bytes) {
    if (size > rest->size)
        return false;
    *out_bytes = (Bytes){rest->data, size};
    *rest = (Bytes){rest->data + size, rest->size - size};
    return true;
}

// Little-endian.
static bool take_number(Bytes *rest, size_t size, uint64_t *out_number) {
    Bytes bytes;
    if (!take_bytes(rest, size, &bytes))
        return false;
    *out_number = 0;
    memcpy(out_number, bytes.data, size);
    return true;
}

static bool take_varint(Bytes *rest, uint64_t *out_number) {
    return scan_varint(rest, out_number) == SCAN_DONE;
}

// ---- Snappy ----

// Bytes that follow in the input, or a copy of earlier output.
typedef struct Run {
    uint64_t length;
    uint64_t distance; // 0 for a literal
    Bytes literal;
} Run;

static bool take_run(Bytes *rest, Run *out_run) {
    enum { LITERAL, NEAR_COPY, COPY, FAR_COPY, LONGEST_IN_TAG = 60 };
    uint64_t tag = 0;
    if (!take_number(rest, 1, &tag))
        return false;
    int kind = (int)(tag & 3);
    *out_run = (Run){tag >> 2};
    if (kind == LITERAL) {
        if (out_run->length >= LONGEST_IN_TAG &&
            !take_number(rest, out_run->length - LONGEST_IN_TAG + 1, &out_run->length))
            return false;
        return take_bytes(rest, ++out_run->length, &out_run->literal);
    }
    if (!take_number(rest, kind == FAR_COPY ? 4 : kind, &out_run->distance))
        return false;
    out_run->length = kind == NEAR_COPY ? (out_run->length & 7) + 4 : out_run->length + 1;
    out_run->distance |= kind == NEAR_COPY ? tag >> 5 << 8 : 0;
    return out_run->distance > 0;
}

static bool decompress(Arena *arena, Bytes rest, Bytes *out_bytes) {
    uint64_t size = 0;
    if (!take_varint(&rest, &size) || size / MAX_SNAPPY_RATIO > rest.size)
        return false;
    uint8_t *data = arena_allocate(arena, size, 1);
    size_t filled = 0;
    while (rest.size > 0) {
        Run run;
        if (!take_run(&rest, &run) || run.length > size - filled || run.distance > filled)
            return false;
        const uint8_t *from = run.distance > 0 ? data + filled - run.distance : run.literal.data;
        for (size_t i = 0; i < run.length; i++) // a copy may overlap itself
            data[filled++] = from[i];
    }
    *out_bytes = (Bytes){data, size};
    return filled == size;
}

// ---- Blocks ----

static Error *read_entries(Arena *arena, Bytes block, TableEntries *entries) {
    uint32_t restarts = 0; // places to begin a search at, which end the block
    REQUIRE(block.size >= sizeof restarts, "a block is too short");
    memcpy(&restarts, block.data + block.size - sizeof restarts, sizeof restarts);
    REQUIRE(restarts < block.size / sizeof restarts, "a block is too short");
    block.size -= (restarts + (size_t)1) * sizeof restarts;
    for (Bytes key = {block.data, 0}; block.size > 0;) {
        uint64_t shared = 0;
        uint64_t own_size = 0;
        uint64_t value_size = 0;
        Bytes own;
        Bytes value;
        REQUIRE(take_varint(&block, &shared) && take_varint(&block, &own_size) &&
                    take_varint(&block, &value_size) && shared <= key.size &&
                    take_bytes(&block, own_size, &own) && take_bytes(&block, value_size, &value),
                "an entry is malformed");
        REQUIRE(shared + own.size <= MAX_KEY_BYTES, "a key is longer than %d bytes", MAX_KEY_BYTES);
        uint8_t *whole = arena_allocate(arena, shared + own.size, 1);
        memcpy(whole, key.data, shared);
        memcpy(whole + shared, own.data, own.size);
        key = (Bytes){whole, shared + own.size};
        VECTOR_PUSH(arena, entries, (TableEntry){key, value});
    }
    return NULL;
}

// Blocks come in order, so `floor` keeps any from being read twice.
static Error *read_block(Arena *arena, Bytes file, Bytes handle, size_t *floor, TableEntries *entries) {
    uint64_t offset = 0;
    uint64_t size = 0;
    Bytes skipped;
    Bytes block;
    Bytes trailer;
    REQUIRE(take_varint(&handle, &offset) && take_varint(&handle, &size) && offset >= *floor &&
                take_bytes(&file, offset, &skipped) && take_bytes(&file, size, &block) &&
                take_bytes(&file, TRAILER_BYTES, &trailer),
            "a block is out of place");
    *floor = offset + size + TRAILER_BYTES;
    uint32_t stored = 0;
    memcpy(&stored, trailer.data + 1, sizeof stored);
    REQUIRE(checksum_matches(table_checksum((Bytes){block.data, block.size + 1}), stored),
            "a block does not match its checksum");
    REQUIRE(trailer.data[0] == UNCOMPRESSED ||
                (trailer.data[0] == SNAPPY && decompress(arena, block, &block)),
            "a block cannot be decompressed");
    return read_entries(arena, block, entries);
}

static Error *read_blocks(Arena *arena, Bytes file, TableEntries *entries) {
    Bytes footer = {file.data + file.size - FOOTER_BYTES, FOOTER_BYTES};
    for (int i = 0; i < 2; i++) // the place of a block that is not needed
        REQUIRE(take_varint(&footer, &(uint64_t){0}), "its footer is malformed");
    TableEntries handles = {0};
    TRY(read_block(arena, file, footer, &(size_t){0}, &handles));
    size_t floor = 0;
    for (int i = 0; i < handles.count; i++)
        TRY(read_block(arena, file, handles.items[i].value, &floor, entries));
    return NULL;
}

Error *table_read(Arena *arena, Bytes file, TableEntries *out_entries) {
    *out_entries = (TableEntries){0};
    REQUIRE(file.size >= FOOTER_BYTES &&
                memcmp(file.data + file.size - strlen(MAGIC), MAGIC, strlen(MAGIC)) == 0,
            "the file is truncated, or is not the index of a checkpoint");
    return error_context(read_blocks(arena, file, out_entries), "the file is damaged");
}
