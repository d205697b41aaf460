// Attention for one panel of queries, which lie across the lanes. The keys and values are not packed, no sum
// crosses the lanes, and the scores of a few keys at a time stay in the nearest cache.
#pragma once

#include "backends/cpu/kernels/matvec.h"

enum { ATTENTION_BLOCK_KEYS = 96, ATTENTION_MOST_QUERIES = 64 };

typedef struct AttentionPanel {
    const float *queries; // packed as the right operand of a product, with the scale
    int64_t count;        // at most a panel's columns
    MatrixView keys;
    MatrixView values;
    // What to add to the scores: a row for each query, or one for them all, or none.
    const float *const *mask_rows;
    int64_t mask_row_count;
    int64_t first_visible; // the first query sees at most so many keys, and each later one another

    float *output;
    int64_t output_stride;
    // For each of a panel's columns. Where the sum of the weights is 0, no score was above minus infinity,
    // and the output means nothing.
    float *sums;
    float *scratch; // a panel as long as ATTENTION_BLOCK_KEYS and the values' width
} AttentionPanel;

typedef struct AttentionKernels {
    void (*attend)(const AttentionPanel *panel);
} AttentionKernels;
