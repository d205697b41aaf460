#include "graph/list.h"

enum { ITEM_ALIGNMENT = 8, FIRST_CAPACITY = 4 };

typedef struct Entry {
    Shape shape;
    size_t offset; // from the end of the table
} Entry;

typedef struct List {
    int64_t length;
    int64_t capacity;
    size_t data_bytes;
    Entry entries[];
} List;

static uint8_t *elements_of(const List *list) {
    return (uint8_t *)(list->entries + list->capacity);
}

static size_t padded_bytes(const Tensor *item) {
    return round_up((int64_t)tensor_bytes(item), ITEM_ALIGNMENT);
}

int64_t list_length(const Tensor *list) {
    return ((const List *)list->data)->length;
}

Tensor list_item(const Tensor *list, int64_t index) {
    const List *header = list->data;
    const Entry *entry = &header->entries[index];
    return (Tensor){
        .dtype = list->item_dtype, .shape = entry->shape, .data = elements_of(header) + entry->offset};
}

size_t list_room(int64_t length, size_t data_bytes) {
    return sizeof(List) + MAX(length, 0) * (sizeof(Entry) + ITEM_ALIGNMENT) + data_bytes;
}

void list_begin(void *memory, int64_t length) {
    *(List *)memory = (List){.length = MIN(length, 0), .capacity = MAX(length, 0)};
}

void *list_append(void *memory, const Tensor *item) {
    List *list = memory;
    uint8_t *place = elements_of(list) + list->data_bytes;
    list->entries[list->length++] = (Entry){item->shape, list->data_bytes};
    list->data_bytes += padded_bytes(item);
    return item->data ? memcpy(place, item->data, tensor_bytes(item)) : place;
}

// The elements go first, since a table that grows in place overwrites where they were.
static List *relocate(void *memory, const List *list, int64_t capacity) {
    List *moved = memory;
    if (moved != list || capacity != list->capacity)
        memmove(moved->entries + capacity, elements_of(list), list->data_bytes);
    if (moved != list)
        memcpy(moved, list, sizeof(List) + list->length * sizeof(Entry));
    moved->capacity = capacity;
    return moved;
}

static int64_t capacity_to_insert(const List *list) {
    return list->length < list->capacity ? list->capacity : MAX(2 * list->capacity, FIRST_CAPACITY);
}

size_t list_room_to_insert(const Tensor *list, const Tensor *item) {
    const List *header = list->data;
    return list_room(capacity_to_insert(header), header->data_bytes + tensor_bytes(item));
}

void list_insert(void *memory, const Tensor *list, int64_t position, const Tensor *item) {
    List *grown = relocate(memory, list->data, capacity_to_insert(list->data));
    list_append(grown, item);
    Entry *entries = grown->entries;
    Entry added = entries[grown->length - 1];
    memmove(entries + position + 1, entries + position, (grown->length - 1 - position) * sizeof(Entry));
    entries[position] = added;
}

void list_erase(void *memory, const Tensor *list, int64_t position) {
    Tensor item = list_item(list, position);
    List *shrunk = relocate(memory, list->data, ((const List *)list->data)->capacity);
    Entry *entries = shrunk->entries;
    size_t begin = entries[position].offset;
    size_t gap = padded_bytes(&item);
    shrunk->length--;
    shrunk->data_bytes -= gap;
    memmove(entries + position, entries + position + 1, (shrunk->length - position) * sizeof(Entry));
    if (begin >= shrunk->data_bytes)
        return;
    memmove(elements_of(shrunk) + begin, elements_of(shrunk) + begin + gap, shrunk->data_bytes - begin);
    for (int64_t i = 0; i < shrunk->length; i++)
        entries[i].offset -= entries[i].offset > begin ? gap : 0;
}
