#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/integers.h"
#include "backends/cpu/simd/panel.h"

// ---- What differs with a dot product ----

#ifdef ISA_DOT
enum { WORD_DEPTH = 4, HAS_DOT = true, WANTS_UNSIGNED = QUADS_LEFT_IS_UNSIGNED };
#define load_words bits_load
#define dot_words bits_dot_quads
#elif defined(HAS_SMALL_QUADS)
enum { WORD_DEPTH = 4, HAS_DOT = false, WANTS_UNSIGNED = false };
#define load_words bits_load
#define dot_words bits_dot_small_quads
#else
enum { WORD_DEPTH = 2, HAS_DOT = false, WANTS_UNSIGNED = false };
#define load_words bits_load_pairs
#define dot_words bits_dot_pairs
#endif

enum {
    WORD = sizeof(int32_t),
    LOADED_BYTES = LANES * WORD_DEPTH,
    WORD_OF_ONES = WORD_DEPTH == 4 ? 0x01010101 : 0x00010001,
    IS_CENTRED = WORD_DEPTH == 4 && !HAS_DOT,
    RIGHT_OFFSET = IS_CENTRED ? 128 : 0, // what packing adds to a signed byte
};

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

static void pack(const IntegerSource *shared_source, int8_t *panels, int32_t *column_sums) {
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

static void stage(const Staging *shared_staging) {
    const Staging staging = *shared_staging;
    Bits flip = flip_of_words(staging.flip);
    for (int64_t row = 0; row < staging.rows; row++) {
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

static int64_t centre_rows(const Centring *shared_centring) {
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

#define ROW_KERNEL .centre = centre_rows

#else

static void sum_rows(uint8_t *staged, int64_t stride, int64_t rows, int64_t depth, int32_t *sums) {
    int64_t bytes = depth * (WORD / WORD_DEPTH);
    for (int64_t row = 0; row < rows; row++, staged += stride) {
        Bits sum = {0};
        bits_store(staged + bytes, sum);
        for (int64_t done = 0; done < bytes; done += sizeof(Bits))
            sum = dot_words(sum, bits_load(staged + done), bits_splat(WORD_OF_ONES));
        sums[row] = sum_lanes(sum);
    }
}

#define ROW_KERNEL .sum_rows = sum_rows

// No other instruction set meets the forms that need these.
#define bits_dot_joined_quads(sum, ...) (sum)
#define bits_load_quad_pairs(from, which) bits_load(from)

#endif

// ---- Tiles. Their size is a constant wherever these are inlined, and their sums are registers. ----

// With small tiles, counting the loop would take a share of the instructions.
enum { UNROLLED = PANEL_VECTORS <= 2 && LANES > 1 ? 4 : 1 };

// Joined words take twice the registers for their operands.
INLINE int most_tile_rows(IntegerForm form) {
    return form == FORM_JOINED ? 4 : INTEGER_TILE_ROWS;
}

typedef struct Tiling {
    const IntegerPass *pass;
    int64_t words;
    Bits first_sums[PANEL_VECTORS];
    const int8_t *fetched; // the fetching of the next panel is spread over the tiles of this one
    int64_t fetch_step;
} Tiling;

INLINE Bits splat_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return bits_splat(word);
}

// For a vector of columns, and the left word so many places on.
INLINE Bits load_weights(IntegerForm form, const int8_t *right, int vectors, int place, int vector) {
    if (form == FORM_WIDE)
        return bits_load(right + (place * vectors + vector) * sizeof(Bits));
    if (form == FORM_WIDENED)
        return bits_load_quad_pairs(right + (place / 2 * vectors + vector) * LOADED_BYTES, place % 2);
    return load_words(right + (place * vectors + vector) * LOADED_BYTES);
}

// Only joined words have a second vector of weights.
INLINE Bits add_product(IntegerForm form, Bits sum, const uint8_t *left, const Bits weights[2]) {
    if (form == FORM_JOINED)
        return bits_dot_joined_quads(sum, splat_word(left), weights[0], splat_word(left + WORD), weights[1]);
    if (form == FORM_WORDS)
        return dot_words(sum, splat_word(left), weights[0]);
    return bits_dot_pairs(sum, splat_word(left), weights[0]);
}

INLINE void tile_add_products(Bits sums[][PANEL_VECTORS], int rows, int vectors, const uint8_t *left,
                              int64_t stride, const int8_t *right, IntegerForm form, int words) {
    int at_once = form == FORM_JOINED ? 2 : 1;
    UNROLL
    for (int place = 0; place < words; place += at_once) {
        Bits weights[PANEL_VECTORS][2];
        UNROLL
        for (int i = 0; i < at_once * vectors; i++)
            weights[i % vectors][i / vectors] =
                load_weights(form, right, vectors, place + i / vectors, i % vectors);
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = add_product(form, sums[r][v], left + r * stride + place * WORD, weights[v]);
        }
    }
}

// The bytes of weights, for one column, that go with a word of the left operand.
INLINE int weight_bytes(IntegerForm form) {
    return form == FORM_WIDE ? WORD : form == FORM_WIDENED ? 2 : WORD_DEPTH;
}

// A copy of what the loops read, which no store of sums can touch.
typedef struct Cursor {
    const uint8_t *left; // the next tile's rows
    int64_t stride;
    uint64_t words;
    const int8_t *panel;
    const int8_t *fetched;
    int64_t fetch_step;
} Cursor;

INLINE void tile_accumulate(Bits sums[][PANEL_VECTORS], int rows, int vectors, Cursor *cursor,
                            IntegerForm form) {
    int64_t step = vectors * LANES * weight_bytes(form);
    const uint8_t *left = cursor->left;
    const uint8_t *end = left + cursor->words * WORD;
    const int8_t *right = cursor->panel;
    for (const uint8_t *last = end - cursor->words % UNROLLED * WORD; left < last; left += UNROLLED * WORD) {
        tile_add_products(sums, rows, vectors, left, cursor->stride, right, form, UNROLLED);
        right += UNROLLED * step;
        __builtin_prefetch(cursor->fetched, 0, 2);
        cursor->fetched += cursor->fetch_step;
    }
    // Widened words come in twos, and joined ones are small enough to go alone.
    if (form == FORM_WIDENED && left < end)
        tile_add_products(sums, rows, vectors, left, cursor->stride, right, form, 2);
    for (; form != FORM_WIDENED && UNROLLED > 1 && left < end; right += step, left += WORD)
        tile_add_products(sums, rows, vectors, left, cursor->stride, right,
                          form == FORM_JOINED ? FORM_WORDS : form, 1);
    cursor->left += rows * cursor->stride;
}

INLINE void multiply_tiles(int rows, int vectors, Tiling *tiling, int64_t begin, int64_t end,
                           IntegerForm form) {
    const IntegerPass *pass = tiling->pass;
    Cursor cursor = {pass->left + begin * pass->left_stride,
                     pass->left_stride,
                     tiling->words,
                     pass->panel,
                     tiling->fetched,
                     tiling->fetch_step};
    const int32_t *row_sums = pass->row_sums;
    int32_t *to = pass->sums + begin * PANEL_COLUMNS;
    for (int64_t row = begin; row < end; row += rows, to += rows * PANEL_COLUMNS) {
        Bits sums[INTEGER_TILE_ROWS][PANEL_VECTORS];
        UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            int32_t row_sum = IS_CENTRED && form != FORM_WIDE ? row_sums[row + i / vectors] : 0;
            sums[i / vectors][i % vectors] =
                bits_subtract_product(tiling->first_sums[i % vectors], bits_splat(row_sum), RIGHT_OFFSET);
        }
        tile_accumulate(sums, rows, vectors, &cursor, form);
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            bits_store(to + i / vectors * PANEL_COLUMNS + i % vectors * LANES,
                       sums[i / vectors][i % vectors]);
    }
    tiling->fetched = cursor.fetched;
}

INLINE void multiply_tiles_of_any_form(int rows, int vectors, Tiling *tiling, int64_t begin, int64_t end) {
    IntegerForm form = tiling->pass->form;
    if (!HAS_DOT && form == FORM_WIDE)
        multiply_tiles(rows, vectors, tiling, begin, end, FORM_WIDE);
    else if (IS_CENTRED && form == FORM_WIDENED)
        multiply_tiles(rows, vectors, tiling, begin, end, FORM_WIDENED);
    else if (IS_CENTRED && rows <= most_tile_rows(FORM_JOINED) && form == FORM_JOINED)
        multiply_tiles(rows, vectors, tiling, begin, end, FORM_JOINED);
    else
        multiply_tiles(rows, vectors, tiling, begin, end, FORM_WORDS);
}

// A size that this instruction set never meets compiles to nothing.
#define DEFINE_TILE(rows, vectors)                                                             \
    static void tiles_##rows##x##vectors(Tiling *tiling, int64_t begin, int64_t end) {         \
        if ((vectors) <= PANEL_VECTORS)                                                        \
            multiply_tiles_of_any_form(rows, MIN(vectors, PANEL_VECTORS), tiling, begin, end); \
    }

TILE_SIZES(DEFINE_TILE)

static void (*const tile_loops[INTEGER_TILE_ROWS][4])(Tiling *, int64_t, int64_t) = {TILE_SIZES(LIST_TILE)};

INLINE void add_outliers(const IntegerPass *pass, int vectors) {
    const int8_t *panel = pass->panel;
    int32_t *all_sums = pass->sums;
    for (const Outlier *outlier = pass->outliers, *end = outlier + pass->outlier_count; outlier < end;
         outlier++) {
        const int8_t *right = panel + (int64_t)outlier->word * vectors * LOADED_BYTES;
        int32_t *sums = all_sums + (int64_t)outlier->row * PANEL_COLUMNS;
        Bits first = splat_word(outlier->values);
        Bits second = splat_word(outlier->values + 2);
        for (int v = 0; v < vectors; v++, right += LOADED_BYTES, sums += LANES) {
            Bits sum = bits_dot_pairs(bits_load(sums), first, bits_load_quad_pairs(right, 0));
            bits_store(sums, bits_dot_pairs(sum, second, bits_load_quad_pairs(right, 1)));
        }
    }
}

static void subtract_row_sums(const IntegerPass *pass) {
    int64_t rows = pass->rows;
    const int32_t *row_sums = pass->row_sums;
    for (int64_t column = 0; column < pass->columns; column += LANES) {
        Bits zero_points = bits_load(pass->right_zero_points + column);
        int32_t *sums = pass->sums + column;
        for (int64_t row = 0; row < rows; row++, sums += PANEL_COLUMNS)
            bits_store(sums, bits_subtract_product(bits_load(sums), zero_points, row_sums[row]));
    }
}

static void multiply(const IntegerPass *pass) {
    int rows = (int)pass->rows;
    int tiles = (rows - 1) / most_tile_rows(pass->form) + 1;
    int height = rows / tiles;
    int taller_rows = rows % tiles * (height + 1);
    int vectors = (int)divide_up(pass->columns, LANES);
    Tiling tiling;
    tiling.pass = pass;
    tiling.fetched = pass->upcoming;
    tiling.words = pass->form == FORM_WIDE
                       ? divide_up(pass->depth, 2)
                       : divide_up(pass->depth, WORD_DEPTH) * (pass->form == FORM_WIDENED ? 2 : 1);
    int bytes_for_fetch = UNROLLED * PANEL_COLUMNS * weight_bytes(pass->form);
    tiling.fetch_step = MIN((bytes_for_fetch + tiles - 1) / tiles, LINE_BYTES);
    for (int v = 0; v < vectors; v++) {
        Bits bias =
            pass->bias ? bits_load_up_to(pass->bias + v * LANES, pass->columns - v * LANES) : (Bits){0};
        Bits column_sums = pass->form == FORM_WIDE ? (Bits){0} : bits_load(pass->column_sums + v * LANES);
        tiling.first_sums[v] = bits_subtract_product(bias, column_sums, pass->left_zero_point);
    }
    if (taller_rows > 0)
        tile_loops[height][vectors - 1](&tiling, 0, taller_rows);
    tile_loops[height - 1][vectors - 1](&tiling, taller_rows, rows);
    if (IS_CENTRED && pass->outlier_count > 0) {
        if (vectors == PANEL_VECTORS)
            add_outliers(pass, PANEL_VECTORS);
        else
            add_outliers(pass, vectors);
    }
    if (pass->right_zero_points)
        subtract_row_sums(pass);
}

const IntegerGemmKernels DOT_NAME(integer_gemm_kernels) = {
    PANEL_COLUMNS, WORD_DEPTH, HAS_DOT, WANTS_UNSIGNED, pack, stage, ROW_KERNEL, .multiply = multiply};
