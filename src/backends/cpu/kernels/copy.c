#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/simd.h"

typedef uint32_t Word __attribute__((aligned(1), may_alias));

// A row's last vector overlaps the one before it, which is quicker than a partial one.
static void copy_rows(const WordCopy *shared) {
    enum { LONG_ROW = 512 }; // from here on, the C library has better ways
    WordCopy copy = *shared;
    int64_t last = copy.columns - LANES;
    for (int64_t row = 0; row < copy.rows; row++) {
        const Word *from = (const Word *)copy.from + row * copy.from_stride;
        Word *to = (Word *)copy.to + row * copy.to_stride;
        if (copy.columns >= LONG_ROW) {
            memcpy(to, from, copy.columns * sizeof(Word));
        } else if (last < 0) {
            vector_store_partial(to, vector_load_partial(from, (int)copy.columns), (int)copy.columns);
        } else {
            for (int64_t i = 0; i < last; i += LANES)
                vector_store(to + i, vector_load(from + i));
            vector_store(to + last, vector_load(from + last));
        }
    }
}

static void fill_rows(const WordCopy *shared) {
    WordCopy copy = *shared;
    int64_t last = copy.columns - LANES;
    for (int64_t row = 0; row < copy.rows; row++) {
        float word = 0;
        memcpy(&word, (const Word *)copy.from + row * copy.from_stride, sizeof word);
        Vector words = vector_splat(word);
        Word *to = (Word *)copy.to + row * copy.to_stride;
        for (int64_t i = 0; i < last; i += LANES)
            vector_store(to + i, words);
        vector_store_up_to(to + MAX(last, 0), words, copy.columns);
    }
}

INLINE void transpose_tile(const WordCopy *copy, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    const Word *from = (const Word *)copy->from + row * copy->from_stride + column;
    Word *to = (Word *)copy->to + column * copy->to_stride + row;
    Vector square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        square[i] = i < rows ? vector_load_up_to(from + i * copy->from_stride, columns) : vector_zero();
    vector_transpose(square);
    UNROLL
    for (int i = 0; i < LANES; i++) {
        if (i < columns)
            vector_store_up_to(to + i * copy->to_stride, square[i], rows);
    }
}

// Tiles at the edges overlap their neighbours, so only a matrix narrower than a vector has partial ones.
static void transpose_in_tiles(WordCopy copy) {
    enum { BAND = 32 }; // rows, which make whole cache lines of the result
    int64_t rows = MIN(copy.rows, LANES);
    int64_t columns = MIN(copy.columns, LANES);
    for (int64_t band = 0; band < copy.rows; band += BAND) {
        for (int64_t column = 0; column < copy.columns; column += LANES) {
            int64_t left = MIN(column, copy.columns - columns);
            for (int64_t row = band; row < MIN(band + BAND, copy.rows); row += LANES) {
                int64_t top = MIN(row, copy.rows - rows);
                if (rows == LANES && columns == LANES)
                    transpose_tile(&copy, top, left, LANES, LANES);
                else
                    transpose_tile(&copy, top, left, rows, columns);
            }
        }
    }
}

// With a constant number of channels, the compiler turns these two loops into shuffles.
INLINE void interleave(int channels, const Word *restrict from, int64_t stride, Word *restrict to,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        UNROLL
        for (int channel = 0; channel < channels; channel++)
            to[i * channels + channel] = from[channel * stride + i];
    }
}

INLINE void separate(int channels, const Word *restrict from, Word *restrict to, int64_t stride,
                     int64_t count) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < count; i++) {
        UNROLL
        for (int channel = 0; channel < channels; channel++)
            to[channel * stride + i] = from[i * channels + channel];
    }
}

INLINE bool transpose_few(int channels, WordCopy copy) {
    if (copy.rows == channels && copy.to_stride == channels)
        interleave(channels, copy.from, copy.from_stride, copy.to, copy.columns);
    else if (copy.columns == channels && copy.from_stride == channels)
        separate(channels, copy.from, copy.to, copy.to_stride, copy.rows);
    else
        return false;
    return true;
}

static void transpose(const WordCopy *copy) {
    if (!transpose_few(2, *copy) && !transpose_few(3, *copy) && !transpose_few(4, *copy))
        transpose_in_tiles(*copy);
}

static void interleave_colours(const uint8_t *restrict from, int64_t stride, uint8_t *restrict to,
                               int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        UNROLL
        for (int colour = 0; colour < COLOURS; colour++)
            to[i * COLOURS + colour] = from[colour * stride + i];
    }
}

const CopyKernels ISA_NAME(copy_kernels) = {copy_rows, transpose, fill_rows, interleave_colours};
