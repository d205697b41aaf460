#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/integers.h"
#include "backends/cpu/simd/panel.h"

// ---- What differs with a dot product ----

#ifdef ISA_DOT
enum { WORD_DEPTH = 4, WANTS_UNSIGNED = QUADS_LEFT_IS_UNSIGNED, WORD_OF_ONES = 0x01010101 };
#define load_words bits_load
#define dot_words bits_dot_quads
#else
enum { WORD_DEPTH = 2, WANTS_UNSIGNED = false, WORD_OF_ONES = 0x00010001 };
#define load_words bits_load_pairs
#define dot_words bits_dot_pairs
#endif

enum { WORD = sizeof(int32_t), LOADED_BYTES = LANES * WORD_DEPTH };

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
    uint8_t flip = source->is_signed ? 0 : 0x80;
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

static void sum_columns(const int8_t *panel, int64_t words, int64_t width, int32_t *sums) {
    for (int64_t column = 0; column < width; column += LANES) {
        Bits sum = {0};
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
        sum_columns(panel, depth / WORD_DEPTH, width, column_sums + column);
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

static void sum_rows(uint8_t *staged, int64_t stride, int64_t rows, int64_t depth, int32_t *sums) {
    int64_t bytes = depth * (WORD / WORD_DEPTH);
    for (int64_t row = 0; row < rows; row++, staged += stride) {
        Bits sum = {0};
        bits_store(staged + bytes, sum);
        for (int64_t done = 0; done < bytes; done += sizeof(Bits))
            sum = dot_words(sum, bits_load(staged + done), bits_splat(WORD_OF_ONES));
        // Exact, since no sum of so many bytes reaches 2^24.
        sums[row] = (int32_t)vector_sum(bits_to_floats(sum));
    }
}

// ---- Tiles. Their size is a constant wherever these are inlined, and their sums are registers. ----

// With small tiles, counting the loop would take a share of the instructions.
enum { UNROLLED = PANEL_VECTORS <= 2 && LANES > 1 ? 4 : 1 };

typedef struct Tiling {
    const IntegerPass *pass;
    int64_t words;
    Bits first_sums[PANEL_VECTORS];
    const int8_t *fetched; // the fetching of the next panel is spread over the tiles of this one
    int64_t fetch_step;
} Tiling;

INLINE void tile_add_product(Bits sums[][PANEL_VECTORS], int rows, int vectors, const uint8_t *left,
                             int64_t stride, const int8_t *right, bool is_wide) {
    Bits weights[PANEL_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        weights[v] = is_wide ? bits_load(right + v * sizeof(Bits)) : load_words(right + v * LOADED_BYTES);
    UNROLL
    for (int r = 0; r < rows; r++) {
        int32_t word;
        memcpy(&word, left + r * stride, sizeof word);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = dot_words(sums[r][v], bits_splat(word), weights[v]);
    }
}

INLINE void tile_accumulate(Bits sums[][PANEL_VECTORS], int rows, int vectors, Tiling *tiling, int64_t row,
                            bool is_wide) {
    const IntegerPass *pass = tiling->pass;
    int64_t step = vectors * (is_wide ? (int)sizeof(Bits) : LOADED_BYTES);
    int64_t stride = pass->left_stride;
    const uint8_t *left = pass->left + row * stride;
    const uint8_t *end = left + tiling->words * WORD;
    const int8_t *right = pass->panel;
    const int8_t *fetched = tiling->fetched;
    int64_t fetch_step = tiling->fetch_step;
    for (const uint8_t *last = end - tiling->words % UNROLLED * WORD; left < last; fetched += fetch_step) {
        UNROLL
        for (int i = 0; i < UNROLLED; i++, right += step, left += WORD)
            tile_add_product(sums, rows, vectors, left, stride, right, is_wide);
        __builtin_prefetch(fetched, 0, 2);
    }
    for (; UNROLLED > 1 && left < end; right += step, left += WORD)
        tile_add_product(sums, rows, vectors, left, stride, right, is_wide);
    tiling->fetched = fetched;
}

INLINE void multiply_tile(int rows, int vectors, Tiling *tiling, int64_t row) {
    const IntegerPass *pass = tiling->pass;
    Bits sums[INTEGER_TILE_ROWS][PANEL_VECTORS];
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = tiling->first_sums[i % vectors];
    if (WORD_DEPTH == 2 && pass->is_wide)
        tile_accumulate(sums, rows, vectors, tiling, row, true);
    else
        tile_accumulate(sums, rows, vectors, tiling, row, false);
    int32_t *to = pass->sums + row * PANEL_COLUMNS;
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        bits_store(to + i / vectors * PANEL_COLUMNS + i % vectors * LANES, sums[i / vectors][i % vectors]);
}

// A size that this instruction set never meets compiles to nothing.
#define DEFINE_TILE(rows, vectors)                                                        \
    static void tiles_##rows##x##vectors(Tiling *tiling, int64_t begin, int64_t end) {    \
        for (int64_t row = begin; (vectors) <= PANEL_VECTORS && row < end; row += (rows)) \
            multiply_tile(rows, MIN(vectors, PANEL_VECTORS), tiling, row);                \
    }

TILE_SIZES(DEFINE_TILE)

static void (*const tile_loops[INTEGER_TILE_ROWS][4])(Tiling *, int64_t, int64_t) = {TILE_SIZES(LIST_TILE)};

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
    int tiles = (rows + INTEGER_TILE_ROWS - 1) / INTEGER_TILE_ROWS;
    int height = rows / tiles;
    int taller_rows = rows % tiles * (height + 1);
    int vectors = (int)divide_up(pass->columns, LANES);
    Tiling tiling;
    tiling.pass = pass;
    tiling.fetched = pass->upcoming;
    tiling.words = divide_up(pass->depth, WORD_DEPTH);
    int bytes_for_fetch = UNROLLED * PANEL_COLUMNS * (pass->is_wide ? WORD : WORD_DEPTH);
    tiling.fetch_step = MIN((bytes_for_fetch + tiles - 1) / tiles, LINE_BYTES);
    for (int v = 0; v < vectors; v++) {
        Bits bias =
            pass->bias ? bits_load_up_to(pass->bias + v * LANES, pass->columns - v * LANES) : (Bits){0};
        Bits column_sums = pass->is_wide ? (Bits){0} : bits_load(pass->column_sums + v * LANES);
        tiling.first_sums[v] = bits_subtract_product(bias, column_sums, pass->left_zero_point);
    }
    if (taller_rows > 0)
        tile_loops[height][vectors - 1](&tiling, 0, taller_rows);
    tile_loops[height - 1][vectors - 1](&tiling, taller_rows, rows);
    if (pass->right_zero_points)
        subtract_row_sums(pass);
}

const IntegerGemmKernels DOT_NAME(integer_gemm_kernels) = {PANEL_COLUMNS, WORD_DEPTH, WANTS_UNSIGNED, pack,
                                                           stage,         sum_rows,   multiply};
