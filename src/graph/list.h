// The bytes of a list: a header, a table with each item's shape and place, and the items' elements.
//
// They hold no pointers, so a list is copied and moved like any other tensor. The table doubles when it is
// full, so appending in place takes amortized constant time.
#pragma once

#include "graph/tensor.h"

// RABBET_ABSENT for an optional without a value.
int64_t list_length(const Tensor *list);
// A view. The index is in range.
Tensor list_item(const Tensor *list, int64_t index);

// Enough bytes for so many items, whose elements take `data_bytes` in all. RABBET_ABSENT is a length too.
size_t list_room(int64_t length, size_t data_bytes);
// Starts a list in that much memory. It is complete once `length` items have been appended.
void list_begin(void *memory, int64_t length);
// Returns the place of the item's elements, and copies them there if it has any.
void *list_append(void *memory, const Tensor *item);

// These write the changed list to `memory`, which may be the list's own. Erasing needs no more room.
size_t list_room_to_insert(const Tensor *list, const Tensor *item);
void list_insert(void *memory, const Tensor *list, int64_t position, const Tensor *item);
void list_erase(void *memory, const Tensor *list, int64_t position);
