// Sorting for elements of any type, through keys that compare as the elements do.
#pragma once

#include "graph/tensor.h"

typedef struct Keyed {
    uint64_t key;
    int64_t index;
} Keyed;

// For adjacent elements of a type that takes whole bytes. The zeros are equal, and so are all NaNs, which
// come after infinity. A key's complement gives the opposite order.
void order_keys(uint64_t *to, const Tensor *tensor, int64_t offset, int64_t count);
// By ascending key; equal ones keep their order. `spare` has room for as many.
void order_sort(Keyed *items, Keyed *spare, int64_t count);
