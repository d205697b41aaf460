#include "partition/order.h"

static const uint64_t SPACING = (uint64_t)1 << 30;

// Dietz and Sleator's rule: take entries until n of them span more than n squared labels.
static void spread_after(OrderEntry *anchor) {
    uint64_t count = 1;
    const OrderEntry *end = anchor->next;
    for (; end && end->label - anchor->label <= count * (count + 1); end = end->next)
        count++;
    uint64_t step = end ? (end->label - anchor->label) / count : SPACING;
    for (OrderEntry *entry = anchor->next; entry != end; entry = entry->next)
        entry->label = entry->previous->label + step;
}

void order_insert_after(OrderEntry *anchor, OrderEntry *entry) {
    spread_after(anchor);
    entry->previous = anchor;
    entry->next = anchor->next;
    entry->label = anchor->label + (anchor->next ? (anchor->next->label - anchor->label) / 2 : SPACING);
    if (anchor->next)
        anchor->next->previous = entry;
    anchor->next = entry;
}

void order_remove(OrderEntry *entry) {
    entry->previous->next = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
}
