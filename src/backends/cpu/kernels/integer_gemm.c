#include "backends/cpu/kernels/integer_words.h"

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
    int64_t segments;
    int64_t segment_stride;
} Cursor;

INLINE void tile_accumulate_segments(Bits sums[][PANEL_VECTORS], int rows, int vectors, Cursor *cursor) {
    const int8_t *right = cursor->panel;
    for (int64_t segment = 0; segment < cursor->segments; segment++) {
        const uint8_t *left = cursor->left + segment * cursor->segment_stride;
        const uint8_t *end = left + cursor->words * WORD;
        do {
            tile_add_products(sums, rows, vectors, left, cursor->stride, right, FORM_WORDS, 1);
            right += vectors * LOADED_BYTES;
            left += WORD;
        } while (left < end);
    }
    cursor->left += rows * cursor->stride;
}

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
                     tiling->fetch_step,
                     pass->segments,
                     pass->segment_stride};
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
        if (form == FORM_SEGMENTED)
            tile_accumulate_segments(sums, rows, vectors, &cursor);
        else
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
    if (HAS_DOT && form == FORM_SEGMENTED)
        multiply_tiles(rows, vectors, tiling, begin, end, FORM_SEGMENTED);
    else if (!HAS_DOT && form == FORM_WIDE)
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

const IntegerGemmKernels DOT_NAME(integer_gemm_kernels) = {PANEL_COLUMNS,
                                                           WORD_DEPTH,
                                                           HAS_DOT,
                                                           WANTS_UNSIGNED,
                                                           DOT_NAME(integer_pack),
                                                           DOT_NAME(integer_stage),
                                                           ROW_KERNEL,
                                                           .multiply = multiply};
