// A list in which any two entries can be compared at once, and an entry moved in amortized logarithmic
// time. Each has a label that grows along the list; where labels run out, a stretch is spread out again.
#pragma once

#include "base/common.h"

// A list begins with a zeroed entry that is never removed.
typedef struct OrderEntry {
    struct OrderEntry *previous;
    struct OrderEntry *next;
    uint64_t label;
} OrderEntry;

void order_insert_after(OrderEntry *anchor, OrderEntry *entry);
void order_remove(OrderEntry *entry);

static inline bool order_precedes(const OrderEntry *a, const OrderEntry *b) {
    return a->label < b->label;
}
