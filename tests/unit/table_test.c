// The index of a TensorFlow checkpoint, whole and damaged.
#include "formats/tensorflow/table.h"

#include "support/testing.h"

#define BYTES(text) ((Bytes){(const uint8_t *)(text), sizeof(text) - 1})

typedef struct File {
    uint8_t data[256];
    size_t size;
} File;

// "weight" is "ab", and "weights", which shares its beginning, is "ababab".
#define PLAIN_BLOCK BYTES("\0\6\2weightab\6\1\6sababab\0\0\0\0\1\0\0\0")
// The same in Snappy: literals, an overlapping copy with a short distance, and copies with longer ones.
#define PACKED_BLOCK BYTES("\35\100\0\6\2weightab\6\1\6sab\1\2\360\0\0\12\1\0\0\1\13\4\0\0\0")

static void append(File *file, const void *data, size_t size) {
    memcpy(file->data + file->size, data, size);
    file->size += size;
}

static void append_block(File *file, Bytes block, uint8_t compression) {
    append(file, block.data, block.size);
    append(file, &compression, 1);
    uint32_t checksum = table_checksum((Bytes){file->data + file->size - block.size - 1, block.size + 1});
    append(file, &checksum, sizeof checksum);
}

static File make_table(Bytes block, uint8_t compression) {
    File file = {0};
    append_block(&file, block, compression);
    uint8_t index[] = {0, 1, 2, 'x', 0, (uint8_t)block.size, 0, 0, 0, 0, 1, 0, 0, 0};
    uint8_t footer[40] = {0, 0, (uint8_t)file.size, sizeof index};
    append_block(&file, (Bytes){index, sizeof index}, 0);
    append(&file, footer, sizeof footer);
    append(&file, "\x57\xfb\x80\x8b\x24\x75\x47\xdb", 8);
    return file;
}

// The copy is exact in size, so that the sanitizers see any read past it.
static Error *read_copy(Arena *arena, const File *file, size_t size, TableEntries *out_entries) {
    return table_read(arena, (Bytes){arena_copy(arena, file->data, size), size}, out_entries);
}

static void assert_bytes(Bytes got, Bytes expected) {
    assert_int_equal(got.size, expected.size);
    assert_memory_equal(got.data, expected.data, expected.size);
}

static void assert_entries(const TableEntries *entries) {
    assert_int_equal(entries->count, 2);
    assert_bytes(entries->items[0].key, BYTES("weight"));
    assert_bytes(entries->items[0].value, BYTES("ab"));
    assert_bytes(entries->items[1].key, BYTES("weights"));
    assert_bytes(entries->items[1].value, BYTES("ababab"));
}

ARENA_TEST(the_checksum_is_crc32c) {
    uint32_t crc = table_checksum(BYTES("123456789")) - 0xa282ead8;
    assert_int_equal(crc << 15 | crc >> 17, 0xe3069283);
}

ARENA_TEST(blocks_are_plain_or_compressed) {
    File files[] = {make_table(PLAIN_BLOCK, 0), make_table(PACKED_BLOCK, 1), make_table(PLAIN_BLOCK, 2)};
    TableEntries entries;
    for (int i = 0; i < 2; i++) {
        assert_succeeds(read_copy(arena, &files[i], files[i].size, &entries));
        assert_entries(&entries);
    }
    assert_fails(read_copy(arena, &files[2], files[2].size, &entries), RABBET_INVALID, "decompressed");
}

ARENA_TEST(every_truncation_is_refused) {
    File file = make_table(PLAIN_BLOCK, 0);
    for (size_t size = 0; size < file.size; size++)
        assert_fails(read_copy(arena, &file, size, &(TableEntries){0}), RABBET_INVALID, "truncated");
}

ARENA_TEST(a_flipped_bit_is_refused_or_harmless) {
    File whole = make_table(PACKED_BLOCK, 1);
    for (size_t bit = 0; bit < 8 * whole.size; bit++) {
        File file = whole;
        file.data[bit / 8] ^= 1 << bit % 8;
        TableEntries entries;
        Error *error = read_copy(arena, &file, file.size, &entries);
        if (error)
            assert_fails(error, RABBET_INVALID, "the file is");
        else
            assert_entries(&entries);
    }
}

ARENA_TEST(damage_under_a_right_checksum_stays_in_bounds) {
    const Bytes blocks[] = {PLAIN_BLOCK, PACKED_BLOCK};
    uint64_t state = 1;
    for (int round = 0; round < 4000; round++) {
        uint8_t compression = round % 2;
        Bytes block = blocks[compression];
        uint8_t *damaged = arena_copy(arena, block.data, block.size);
        damaged[random_below(&state, block.size)] = (uint8_t)random_below(&state, 256);
        File file = make_table((Bytes){damaged, block.size - random_below(&state, 2)}, compression);
        Error *error = read_copy(arena, &file, file.size, &(TableEntries){0});
        if (error)
            assert_fails(error, RABBET_INVALID, "damaged");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_checksum_is_crc32c),
        cmocka_unit_test(blocks_are_plain_or_compressed),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(a_flipped_bit_is_refused_or_harmless),
        cmocka_unit_test(damage_under_a_right_checksum_stays_in_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
