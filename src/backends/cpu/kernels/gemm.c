#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/halves.h"
#include "backends/cpu/simd/panel.h"

// This file is compiled a second time for bfloat16, where each float is a pair of those; see narrow.h.
#ifdef ISA_BF16
enum { UNROLLED_DEPTH = 2 };
#define add_product vector_dot_bf16
#else
enum { UNROLLED_DEPTH = 4 };
#define add_product vector_accumulate
#endif

enum {
    // Two units that take four cycles each need eight independent sums.
    BUSY_SUMS = 8,
    // So that four tiles between them fetch a whole panel.
    FETCHES = MIN((int)PANEL_LINES, (int)UNROLLED_DEPTH),
};

// ---- Tiles. Their size is a constant wherever these are inlined, and their sums are registers. ----

// Spreads the fetching of the next panel over the tiles of this one.
typedef struct Fetcher {
    const char *next;
    int64_t step;
} Fetcher;

INLINE void tile_begin(Vector sums[][BUSY_SUMS], int rows, int vectors, const GemmPass *pass) {
    UNROLL
    for (int v = 0; v < vectors; v++) {
        Vector bias = vector_zero();
        if (pass->bias)
            bias = vector_load_up_to(pass->bias + v * LANES,
                                     v < vectors - 1 ? LANES : pass->columns - v * LANES);
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][v] = bias;
    }
}

INLINE void tile_add_product(Vector sums[][BUSY_SUMS], int rows, int vectors, const float *const *left,
                             int64_t k, const float *right, int64_t panel_stride) {
    Vector weights[BUSY_SUMS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        weights[v] = vector_load(right + v / PANEL_VECTORS * panel_stride + v % PANEL_VECTORS * LANES);
    UNROLL
    for (int r = 0; r < rows; r++) {
        Vector factor = vector_splat(left[r][k]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = add_product(sums[r][v], factor, weights[v]);
    }
}

INLINE void tile_accumulate(Vector sums[][BUSY_SUMS], int rows, int vectors, const GemmPass *pass,
                            int64_t row, Fetcher *fetcher) {
    const int width = MIN(vectors, PANEL_VECTORS) * LANES;
    const float *right = pass->panel;
    for (int64_t segment = 0; segment < pass->segments; segment++) {
        const float *left[GEMM_TILE_ROWS];
        UNROLL
        for (int r = 0; r < rows; r++)
            left[r] = pass->starts[segment * pass->rows + row + r];
        int64_t k = pass->offset;
        int64_t end = k + pass->length;
        for (; k + UNROLLED_DEPTH <= end; k += UNROLLED_DEPTH) {
            UNROLL
            for (int i = 0; i < UNROLLED_DEPTH; i++, right += width) {
                tile_add_product(sums, rows, vectors, left, k + i, right, pass->panel_stride);
                if (i < FETCHES && vectors <= PANEL_VECTORS) {
                    __builtin_prefetch(fetcher->next, 0, 2);
                    fetcher->next += fetcher->step;
                }
            }
        }
        for (; k < end; k++, right += width)
            tile_add_product(sums, rows, vectors, left, k, right, pass->panel_stride);
    }
}

INLINE void tile_add(Vector sums[][BUSY_SUMS], int rows, int vectors, int64_t last_lanes, const float *from,
                     int64_t stride) {
    UNROLL
    for (int r = 0; r < rows; r++, from += stride) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] += vector_load_up_to(from + v * LANES, v < vectors - 1 ? LANES : last_lanes);
    }
}

INLINE void tile_clamp(Vector sums[][BUSY_SUMS], int rows, int vectors, float low, float high) {
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = vector_clamp(sums[r][v], low, high);
    }
}

INLINE void tile_store(Vector sums[][BUSY_SUMS], int rows, int vectors, int64_t last_lanes, float *to,
                       int64_t stride) {
    UNROLL
    for (int r = 0; r < rows; r++, to += stride) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            vector_store_up_to(to + v * LANES, sums[r][v], v < vectors - 1 ? LANES : last_lanes);
    }
}

INLINE void tile_end(Vector sums[][BUSY_SUMS], int rows, int vectors, const GemmPass *pass, int64_t row) {
    int64_t last_lanes = pass->columns - (vectors - 1) * LANES;
    if (pass->addend)
        tile_add(sums, rows, vectors, last_lanes, pass->addend + row * pass->addend_stride,
                 pass->addend_stride);
    if (pass->clamps)
        tile_clamp(sums, rows, vectors, pass->low, pass->high);
    tile_store(sums, rows, vectors, last_lanes, pass->output + row * pass->output_stride,
               pass->output_stride);
}

INLINE void multiply_tiles(int rows, int vectors, const GemmPass *pass, int64_t begin, int64_t end,
                           Fetcher *shared_fetcher) {
    Fetcher fetcher = *shared_fetcher;
    for (int64_t row = begin; row < end; row += rows) {
        Vector sums[GEMM_TILE_ROWS][BUSY_SUMS];
        tile_prefetch(rows, vectors, pass->output, row, pass->output_stride);
        if (pass->addend && pass->addend != pass->output)
            tile_prefetch(rows, vectors, pass->addend, row, pass->addend_stride);
        tile_begin(sums, rows, vectors, pass);
        tile_accumulate(sums, rows, vectors, pass, row, &fetcher);
        tile_end(sums, rows, vectors, pass, row);
    }
    *shared_fetcher = fetcher;
}

typedef void (*TileLoop)(const GemmPass *pass, int64_t begin, int64_t end, Fetcher *fetcher);

// A size that this instruction set never meets compiles to nothing.
#define DEFINE_TILE(rows, vectors)                                                         \
    static void tiles_##rows##x##vectors(const GemmPass *pass, int64_t begin, int64_t end, \
                                         Fetcher *fetcher) {                               \
        if ((vectors) <= PANEL_VECTORS || (rows) * (vectors) == BUSY_SUMS)                 \
            multiply_tiles(rows, vectors, pass, begin, end, fetcher);                      \
    }

TILE_SIZES(DEFINE_TILE)
DEFINE_TILE(1, 8)

static const TileLoop tile_loops[GEMM_TILE_ROWS][BUSY_SUMS] = {TILE_SIZES(LIST_TILE) LIST_TILE(1, 8)};

// Rows are shared evenly between the tiles, since a short last one would wait on its own sums.
static void multiply(const GemmPass *pass) {
    int rows = (int)pass->rows;
    int tiles = (rows + GEMM_TILE_ROWS - 1) / GEMM_TILE_ROWS;
    int height = rows / tiles;
    int taller_rows = rows % tiles * (height + 1);
    int vectors = (int)divide_up(pass->columns, LANES);
    int bytes_for_fetch =
        UNROLLED_DEPTH * PANEL_COLUMNS * (int)sizeof(float) / FETCHES >> pass->upcoming_halvings;
    Fetcher fetcher = {(const char *)pass->upcoming, MIN((bytes_for_fetch + tiles - 1) / tiles, LINE_BYTES)};
    if (taller_rows > 0)
        tile_loops[height][vectors - 1](pass, 0, taller_rows, &fetcher);
    tile_loops[height - 1][vectors - 1](pass, taller_rows, rows, &fetcher);
}

#ifdef ISA_BF16

static void round_to_bf16(const float *from, uint16_t *to, int64_t count) {
    for (int64_t i = 0; i < count; i += 2 * LANES) {
        Vector second =
            count - i > LANES ? vector_load_up_to(from + i + LANES, count - i - LANES) : vector_zero();
        vector_store_bf16(to + i, vector_load_up_to(from + i, count - i), second);
    }
}

const Bf16Kernels ISA_NAME(bf16_kernels) = {round_to_bf16, multiply};

#else

// ---- Packing ----

static int64_t panel_width(const GemmSource *source, int64_t column) {
    return MIN(PANEL_COLUMNS, round_up(source->columns - column, LANES));
}

static Vector load_scaled(const GemmSource *source, int64_t index, int64_t count) {
    return vector_load_up_to((const char *)source->data + index * sizeof(float), count) * source->scale;
}

// In bands of rows, so that both sides move through memory in long stretches.
static void pack_rows(GemmSource source, float *packed) {
    enum { BAND = 16 };
    for (int64_t band = 0; band < source.depth; band += BAND) {
        for (int64_t column = 0; column < source.columns; column += PANEL_COLUMNS) {
            int64_t width = panel_width(&source, column);
            float *to = packed + column * source.depth + band * width;
            for (int64_t row = band; row < MIN(band + BAND, source.depth); row++) {
                for (int64_t i = column; i < column + width; i += LANES, to += LANES)
                    vector_store(to, load_scaled(&source, row * source.stride + i, source.columns - i));
            }
        }
    }
}

// One vector's worth of columns, into a panel of the given width.
static void pack_columns(GemmSource source, int64_t column, float *to, int64_t width) {
    int64_t taps = MAX(source.taps, 1);
    int64_t channels = source.depth / taps;
    int64_t channel = 0;
    int64_t tap = 0;
    for (int64_t row = 0; row < source.depth; row += LANES) {
        Vector square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++) {
            square[i] = column + i < source.columns
                            ? load_scaled(&source, (column + i) * source.stride + row, source.depth - row)
                            : vector_zero();
        }
        vector_transpose(square);
        for (int i = 0; i < MIN(LANES, source.depth - row); i++) {
            vector_store(to + (tap * channels + channel) * width, square[i]);
            tap = tap + 1 == taps ? 0 : tap + 1;
            channel += tap == 0;
        }
    }
}

static void pack(const GemmSource *source, float *packed) {
    if (!source->is_transposed) {
        pack_rows(*source, packed);
        return;
    }
    for (int64_t column = 0; column < source->columns; column += LANES) {
        int64_t first = column - column % PANEL_COLUMNS;
        float *panel = packed + first * source->depth;
        pack_columns(*source, column, panel + (column - first), panel_width(source, first));
    }
}

// ---- Measuring ----

static float spin(int64_t rounds) {
    Vector sums[GEMM_TILE_ROWS * PANEL_VECTORS];
    Vector factor = vector_splat(1 / (float)rounds);
    UNROLL
    for (int i = 0; i < COUNT_OF(sums); i++)
        sums[i] = vector_splat((float)i);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLL
        for (int i = 0; i < COUNT_OF(sums); i++)
            sums[i] = vector_accumulate(sums[i], factor, factor);
    }
    UNROLL
    for (int i = 1; i < COUNT_OF(sums); i++)
        sums[0] += sums[i];
    return vector_sum(sums[0]);
}

const GemmKernels ISA_NAME(gemm_kernels) = {
    PANEL_COLUMNS, {BUSY_SUMS * LANES, BUSY_SUMS / 2 * LANES}, pack, multiply, spin};

#endif
