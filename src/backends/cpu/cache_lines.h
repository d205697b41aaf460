// The processor's cache lines, which threads should not share and rows should not compete for.
#pragma once

#include "base/common.h"

enum { LINE_BYTES = 64, LINE_FLOATS = LINE_BYTES / (int)sizeof(float) };

// A stride for so many bytes or floats, given how many make a line. It is an odd number of lines, so that
// rows fall in different sets of the cache.
static inline int64_t odd_lines(int64_t count, int64_t line) {
    return (divide_up(count, line) | 1) * line;
}
