#include "base/layout.h"

#include <stdlib.h>

// Beyond any memory, and far from overflow. A layout that reaches it fails when it is allocated.
#define IMPOSSIBLE_BYTES ((size_t)1 << 60)

static int larger_first(const void *left, const void *right) {
    const rabbet_lifetime *a = *(const rabbet_lifetime *const *)left;
    const rabbet_lifetime *b = *(const rabbet_lifetime *const *)right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a > b) - (a < b);
}

static size_t end_of(const rabbet_lifetime *buffer) {
    size_t bytes = (size_t)round_up((int64_t)MIN(buffer->bytes, IMPOSSIBLE_BYTES), LAYOUT_ALIGNMENT);
    return MIN(buffer->offset + bytes, IMPOSSIBLE_BYTES);
}

// Gives the buffer the lowest gap among those placed, which are ordered by offset.
static void find_gap(rabbet_lifetime *buffer, rabbet_lifetime *const *placed, int count) {
    buffer->offset = 0;
    for (int i = 0; i < count && placed[i]->offset < end_of(buffer); i++) {
        if (placed[i]->first_step <= buffer->last_step && buffer->first_step <= placed[i]->last_step)
            buffer->offset = MAX(buffer->offset, end_of(placed[i]));
    }
}

size_t layout_place(Arena *scratch, rabbet_lifetime *buffers, int count) {
    rabbet_lifetime **order = ARENA_ARRAY(scratch, rabbet_lifetime *, count);
    for (int i = 0; i < count; i++)
        order[i] = &buffers[i];
    qsort(order, count, sizeof(rabbet_lifetime *), larger_first);

    size_t total = 0;
    for (int placed = 0; placed < count; placed++) {
        rabbet_lifetime *buffer = order[placed];
        find_gap(buffer, order, placed);
        total = MAX(total, end_of(buffer));
        int position = placed;
        for (; position > 0 && order[position - 1]->offset > buffer->offset; position--)
            order[position] = order[position - 1];
        order[position] = buffer;
    }
    return total;
}
