// Makes the operands of the integer product: the right one is packed, and the left one staged.
#include "backends/cpu/kernels/integer_words.h"

typedef int16_t Shorts __attribute__((vector_size(sizeof(Vector))));

// ---- Packing ----

// Where a step of the packed depth lies in a column of the source.
static int64_t source_offset(const IntegerSource *source, int64_t k) {
    if (source->taps <= 1)
        return k * source->depth_stride;
    uint32_t channels = (uint32_t)source->depth / (uint32_t)source->taps;
    return ((uint32_t)k % channels * source->taps + (uint32_t)k / channels) * source->depth_stride;
}

// One word of the depth, for `count` columns.
INLINE void pack_words(const IntegerSource *source, const uint8_t *from, int64_t k, int64_t count,
                       int8_t *restrict to) {
    int64_t stride = source->column_stride;
    uint8_t flip = (source->is_signed ? 0 : 0x80) ^ RIGHT_OFFSET;
    int64_t offsets[WORD_DEPTH];
    uint8_t masks[WORD_DEPTH];
    UNROLL
    for (int i = 0; i < WORD_DEPTH; i++) {
        offsets[i] = source_offset(source, MIN(k + i, source->depth - 1));
        masks[i] = k + i < source->depth ? 0xFF : 0;
    }
    for (int64_t column = 0; column < count; column++) {
        UNROLL
        for (int i = 0; i < WORD_DEPTH; i++)
            to[column * WORD_DEPTH + i] = (int8_t)((from[column * stride + offsets[i]] ^ flip) & masks[i]);
    }
}

static void sum_columns(const int8_t *panel, int64_t depth, int64_t width, int32_t *sums) {
    int64_t words = divide_up(depth, WORD_DEPTH);
    for (int64_t column = 0; column < width; column += LANES) {
        Bits sum = bits_splat(-RIGHT_OFFSET * (int32_t)depth);
        for (int64_t word = 0; word < words; word++)
            sum = dot_words(sum, bits_splat(WORD_OF_ONES),
                            load_words(panel + (word * width + column) * WORD_DEPTH));
        bits_store(sums + column, sum);
    }
}

void DOT_NAME(integer_pack)(const IntegerSource *shared_source, int8_t *panels, int32_t *column_sums) {
    const IntegerSource source = *shared_source;
    int64_t depth = round_up(source.depth, WORD_DEPTH);
    for (int64_t column = 0; column < source.columns; column += PANEL_COLUMNS) {
        const uint8_t *from = (const uint8_t *)source.data + column * source.column_stride;
        int64_t count = MIN(PANEL_COLUMNS, source.columns - column);
        int64_t width = round_up(count, LANES);
        int8_t *panel = panels + column * depth;
        if (count < width)
            memset(panel, 0, width * depth);
        for (int64_t k = 0; k < depth; k += WORD_DEPTH) {
            // With these known, the compiler interleaves whole vectors.
            if (source.column_stride == 1 && count == PANEL_COLUMNS)
                pack_words(&source, from, k, PANEL_COLUMNS, panel + k * width);
            else
                pack_words(&source, from, k, count, panel + k * width);
        }
        sum_columns(panel, source.depth, width, column_sums + column);
    }
}

// ---- Staging ----

// Where bytes are widened, flipping one flips the bits that its sign has filled too.
static Bits flip_of_words(uint8_t flip) {
    return bits_splat(flip ? (int32_t)(WORD_DEPTH == 4 ? 0x80808080 : 0xFF80FF80) : 0);
}

void DOT_NAME(integer_stage)(const Staging *shared_staging) {
    const Staging staging = *shared_staging;
    Bits flip = flip_of_words(staging.flip);
    int64_t row = 0;
    // A first layer's rows are so short that the loops below would take most of the time.
    int64_t last_safe = staging.end - staging.from - LOADED_BYTES;
    for (; staging.length <= LOADED_BYTES && row < staging.rows && row * staging.from_stride <= last_safe;
         row++)
        bits_store(staging.to + row * staging.to_stride,
                   load_words(staging.from + row * staging.from_stride) ^ flip);
    for (; row < staging.rows; row++) {
        const uint8_t *from = staging.from + row * staging.from_stride;
        uint8_t *to = staging.to + row * staging.to_stride;
        int64_t whole = MIN(staging.length, staging.end - from - (LOADED_BYTES - 1));
        int64_t done = 0;
        for (; done < whole; done += LOADED_BYTES, to += sizeof(Bits))
            bits_store(to, load_words(from + done) ^ flip);
        if (done < staging.length) {
            uint8_t rest[sizeof(Bits)] = {0};
            copy_few_bytes(rest, from + done, (staging.length - done) & (LOADED_BYTES - 1));
            bits_store(to, load_words(rest) ^ flip);
        }
    }
}

// Exact, since no sum of a row's bytes reaches 2^24.
INLINE int32_t sum_lanes(Bits sums) {
    return (int32_t)vector_sum(bits_to_floats(sums));
}

#ifdef HAS_SMALL_QUADS

static Outlier outlier_at(const Centring *centring, int64_t row, int64_t word) {
    const uint8_t *bytes = centring->staged + row * centring->stride + word * WORD;
    Outlier outlier = {(int32_t)row, (int32_t)word};
    for (int i = 0; i < OUTLIER_DEPTH; i++)
        outlier.values[i] = (int16_t)((int8_t)bytes[i] - centring->centre);
    return outlier;
}

// Gives up as soon as the rows so far have well over their share.
INLINE int64_t find_outliers(const Centring *centring, bool is_joined) {
    enum { GRACE = 8 };
    Octets centre = (Octets){0} + (uint8_t)centring->centre;
    int64_t most = centring->most_outliers;
    int64_t count = 0;
    for (int64_t row = 0; row < centring->rows; row++) {
        const uint8_t *staged = centring->staged + row * centring->stride;
        for (int64_t done = 0; done < centring->depth; done += sizeof(Bits)) {
            unsigned large = bits_large_quads(bits_load(staged + done), centre, is_joined);
            for (; __builtin_expect(large != 0, 0); large &= large - 1) {
                int64_t word = done / WORD + __builtin_ctz(large);
                if (count * centring->rows >= most * MIN(row + GRACE, centring->rows))
                    return -1;
                if (word * WORD < centring->depth)
                    centring->outliers[count++] = outlier_at(centring, row, word);
            }
        }
    }
    return count;
}

// A row is widened from its end, where there is room.
INLINE void subtract_centre(const Centring *centring, bool widens) {
    int64_t bytes = round_up(centring->depth, sizeof(Bits));
    int16_t centre = (int16_t)centring->centre;
    for (int64_t row = 0; row < centring->rows; row++) {
        uint8_t *staged = centring->staged + row * centring->stride;
        Bits sum = {0};
        for (int64_t at = bytes - (int)sizeof(Bits); at >= 0; at -= sizeof(Bits)) {
            Bits quads = bits_load(staged + at);
            sum = dot_words(sum, quads, bits_splat(WORD_OF_ONES));
            if (!widens)
                bits_store(staged + at, (Bits)((Octets)quads - (uint8_t)centre));
            for (int64_t half = at + 2 * LANES; widens && half >= at; half -= 2 * LANES)
                bits_store(staged + 2 * half, (Bits)((Shorts)bits_load_pairs(staged + half) - centre));
        }
        centring->row_sums[row] = sum_lanes(sum) - centre * (int32_t)bytes;
    }
}

int64_t DOT_NAME(integer_centre_rows)(const Centring *shared_centring) {
    const Centring centring = *shared_centring;
    Bits padding = (Bits)((Octets){0} + (uint8_t)centring.centre);
    for (int64_t row = 0; centring.depth % sizeof(Bits) != 0 && row < centring.rows; row++)
        bits_store(centring.staged + row * centring.stride + centring.depth, padding);
    if (centring.form == FORM_WIDENED) {
        subtract_centre(&centring, true);
        return 0;
    }
    int64_t count =
        centring.form == FORM_JOINED ? find_outliers(&centring, true) : find_outliers(&centring, false);
    if (count >= 0)
        subtract_centre(&centring, false);
    for (const Outlier *outlier = centring.outliers; outlier - centring.outliers < count; outlier++)
        memset(centring.staged + outlier->row * centring.stride + (int64_t)outlier->word * WORD, 0, WORD);
    return count;
}
#else

void DOT_NAME(integer_sum_rows)(uint8_t *staged, int64_t stride, int64_t rows, int64_t depth, int32_t *sums) {
    int64_t bytes = depth * (WORD / WORD_DEPTH);
    for (int64_t row = 0; row < rows; row++, staged += stride) {
        Bits sum = {0};
        bits_store(staged + bytes, sum);
        for (int64_t done = 0; done < bytes; done += sizeof(Bits))
            sum = dot_words(sum, bits_load(staged + done), bits_splat(WORD_OF_ONES));
        sums[row] = sum_lanes(sum);
    }
}
#endif
