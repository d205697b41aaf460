// Folding a row of floats into one number.
#pragma once

#include <math.h>

#include "backends/cpu/simd/simd.h"

// So many independent totals hide the time that an addition takes.
enum { FOLD_TOTALS = 4 };

// The first `count` lanes of x, and `filler` in the others.
INLINE Vector vector_first_lanes(Vector x, int64_t count, float filler) {
    static const float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (count >= LANES)
        return x;
    return vector_select(vector_less(vector_load(numbers), vector_splat((float)count)), x,
                         vector_splat(filler));
}

// Takes the `lanes` elements from `index` on into a total. It may store results of its own on the way.
typedef Vector (*FoldStep)(const void *context, Vector total, int64_t index, int64_t lanes);
typedef Vector (*FoldMerge)(Vector a, Vector b);

// Give constant functions, and they are inlined.
INLINE Vector fold(FoldStep step, FoldMerge merge, float start, const void *context, int64_t begin,
                   int64_t end) {
    Vector totals[FOLD_TOTALS];
    UNROLL
    for (int i = 0; i < FOLD_TOTALS; i++)
        totals[i] = vector_splat(start);
    int64_t index = begin;
    for (; index + FOLD_TOTALS * LANES <= end; index += FOLD_TOTALS * LANES) {
        UNROLL
        for (int i = 0; i < FOLD_TOTALS; i++)
            totals[i] = step(context, totals[i], index + i * LANES, LANES);
    }
    for (; index + LANES <= end; index += LANES)
        totals[0] = step(context, totals[0], index, LANES);
    if (index < end)
        totals[1] = step(context, totals[1], index, end - index);
    return merge(merge(totals[0], totals[1]), merge(totals[2], totals[3]));
}

static inline Vector fold_add(Vector a, Vector b) {
    return a + b;
}

static inline Vector fold_max(Vector a, Vector b) {
    return vector_max(a, b);
}

// Long rows are summed in stretches, so that rounding does not grow with their length.
INLINE double fold_sum(FoldStep step, const void *context, int64_t count) {
    enum { STRETCH = 64 * FOLD_TOTALS * LANES };
    double sum = 0;
    for (int64_t begin = 0; begin < count; begin += STRETCH)
        sum += vector_sum(fold(step, fold_add, 0, context, begin, MIN(begin + STRETCH, count)));
    return sum;
}

// NaN where either is.
INLINE Vector vector_strict_max(Vector a, Vector b) {
    return vector_select(vector_equal(a, a), vector_max(a, b), a);
}

INLINE Vector vector_strict_min(Vector a, Vector b) {
    return vector_select(vector_equal(a, a), vector_min(a, b), a);
}
