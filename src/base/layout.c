#include "base/layout.h"

#include <stdlib.h>

// Beyond any memory, and far from overflow. A layout that reaches it fails when it is allocated.
#define IMPOSSIBLE_BYTES ((size_t)1 << 60)

enum { BATCH = 1024 };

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

static int earlier_first(const void *left, const void *right) {
    const rabbet_lifetime *a = *(const rabbet_lifetime *const *)left;
    const rabbet_lifetime *b = *(const rabbet_lifetime *const *)right;
    return a->first_step != b->first_step ? a->first_step - b->first_step : (a > b) - (a < b);
}

// The buffers that later ones must keep clear of, ordered by offset.
typedef struct Placed {
    rabbet_lifetime **items;
    int count;
    rabbet_lifetime crowd;
} Placed;

static void place(Placed *placed, rabbet_lifetime *buffer) {
    find_gap(buffer, placed->items, placed->count);
    int position = placed->count++;
    for (; position > 0 && placed->items[position - 1]->offset > buffer->offset; position--)
        placed->items[position] = placed->items[position - 1];
    placed->items[position] = buffer;
}

// If too many live on past the step, one buffer that covers them all takes their place.
static void forget_before(Placed *placed, int step) {
    rabbet_lifetime crowd = {0};
    int kept = 0;
    for (int i = 0; i < placed->count; i++) {
        rabbet_lifetime *buffer = placed->items[i];
        if (buffer->last_step < step)
            continue;
        placed->items[kept++] = buffer;
        crowd.bytes = MAX(crowd.bytes, end_of(buffer));
        crowd.last_step = MAX(crowd.last_step, buffer->last_step);
    }
    placed->count = kept;
    if (kept > BATCH) {
        placed->crowd = crowd;
        placed->items[0] = &placed->crowd;
        placed->count = 1;
    }
}

// The largest go first, which is quadratic. So a huge graph's buffers are taken in batches, in order of time.
size_t layout_place(Arena *scratch, rabbet_lifetime *buffers, int count) {
    rabbet_lifetime **order = ARENA_ARRAY(scratch, rabbet_lifetime *, count);
    for (int i = 0; i < count; i++)
        order[i] = &buffers[i];
    if (count > BATCH)
        qsort(order, count, sizeof(rabbet_lifetime *), earlier_first);
    Placed placed = {ARENA_ARRAY(scratch, rabbet_lifetime *, MIN(count, 2 * BATCH))};
    size_t total = 0;
    for (int begin = 0; begin < count; begin += BATCH) {
        int end = MIN(begin + BATCH, count);
        forget_before(&placed, order[begin]->first_step);
        qsort(order + begin, end - begin, sizeof(rabbet_lifetime *), larger_first);
        for (int i = begin; i < end; i++) {
            place(&placed, order[i]);
            total = MAX(total, end_of(order[i]));
        }
    }
    return total;
}
