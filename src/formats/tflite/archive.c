#include "formats/tflite/archive.h"

#include "wire/flatbuffer.h"

// Places in the record that ends an archive, and in an entry of its directory.
enum { END_DIRECTORY_SIZE = 12, END_DIRECTORY = 16, END_SIZE = 22 };
enum { ENTRY_LENGTHS = 28, ENTRY_LENGTH_COUNT = 3, ENTRY_FILE = 42, ENTRY_SIZE = 46 };

static size_t number_at(Bytes file, size_t position, FlatType type) {
    return (size_t)flat_int((FlatArray){file.data + position, 1, type}, 0);
}

static size_t next_entry(Bytes file, size_t entry) {
    size_t next = entry + ENTRY_SIZE;
    for (size_t i = 0; i < ENTRY_LENGTH_COUNT; i++)
        next += number_at(file, entry + ENTRY_LENGTHS + i * sizeof(uint16_t), FLAT_UINT16);
    return next;
}

static void shift_offset(uint8_t *offset, size_t distance) {
    uint32_t value = 0;
    memcpy(&value, offset, sizeof value);
    value += (uint32_t)distance;
    memcpy(offset, &value, sizeof value);
}

Bytes tflite_move_archive(Arena *arena, Bytes file, size_t position) {
    if (file.size < END_SIZE || memcmp(file.data + file.size - END_SIZE, "PK\5\6", 4) != 0)
        return (Bytes){0};
    size_t end = file.size - END_SIZE;
    size_t directory_size = number_at(file, end + END_DIRECTORY_SIZE, FLAT_UINT32);
    size_t declared = number_at(file, end + END_DIRECTORY, FLAT_UINT32);
    if (directory_size + declared > end)
        return (Bytes){0};
    // Offsets count from the start of the file, or from that of an archive that was simply appended.
    size_t directory = end - directory_size;
    size_t first = declared;
    for (size_t entry = directory; entry + ENTRY_SIZE <= end; entry = next_entry(file, entry))
        first = MIN(first, number_at(file, entry + ENTRY_FILE, FLAT_UINT32));
    size_t start = directory - declared + first;
    uint8_t *copy = arena_copy(arena, file.data + start, file.size - start);
    for (size_t entry = directory; entry + ENTRY_SIZE <= end; entry = next_entry(file, entry))
        shift_offset(copy + (entry - start) + ENTRY_FILE, position - first);
    shift_offset(copy + (end - start) + END_DIRECTORY, position - first);
    return (Bytes){copy, file.size - start};
}
