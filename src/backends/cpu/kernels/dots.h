// A matrix product with too few columns to fill a vector. Its vectors lie along the depth instead.
#pragma once

#include "backends/cpu/kernels/activation.h"

// Columns are taken so many at a time.
enum { DOT_TILE_COLUMNS = 3 };

typedef struct Dots {
    // The depth comes in segments of one length: row r's part of segment s begins at starts[s * rows + r].
    const float *const *starts;
    int64_t rows;
    int64_t segments;
    int64_t length;
    const float *weights; // [column][segment], each padded with zeros to whole vectors
    int64_t columns;
    float *output; // dense
    Epilogue epilogue;
} Dots;

typedef struct DotKernels {
    void (*multiply)(const Dots *dots);
} DotKernels;
