// Moving matrices of four-byte words, whose type does not matter. Neither side need be aligned.
#pragma once

#include "base/common.h"

// The rows and columns are the source's, and the strides are in words. The two sides do not overlap.
typedef struct WordCopy {
    const void *from;
    int64_t from_stride;
    void *to;
    int64_t to_stride;
    int64_t rows;
    int64_t columns;
} WordCopy;

// Kernels that work along rows are slow on rows this short, which are better transposed, so many at a time.
enum { SHORT_ROW = 16, SHORT_ROWS_AT_ONCE = 128 };

enum { COLOURS = 3 };

typedef struct CopyKernels {
    void (*rows)(const WordCopy *copy);
    void (*transpose)(const WordCopy *copy);
    // Gives each row copies of the first word of the source's.
    void (*fill)(const WordCopy *copy);
    // For bytes rather than words: makes pixels of an image's planes, which lie a stride apart.
    void (*interleave_colours)(const uint8_t *from, int64_t stride, uint8_t *to, int64_t count);
} CopyKernels;
