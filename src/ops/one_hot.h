// OneHot's kernel, which back ends share.
#pragma once

#include "ops/lines.h"

enum { HOT_INDICES, HOT_DEPTH, HOT_VALUES };

// `values` has two elements of `size` bytes: off, and on. An index out of range leaves its line all off.
void one_hot_fill(void *output, Lines lines, const int64_t *indices, const void *values, size_t size);
