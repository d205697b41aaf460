// Both products are taken transposed: scores = keys x queries', and mixed = values' x weights. When a block
// of keys raises a query's largest score, what has been mixed so far fades to match.
#include <float.h>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/fold.h"
#include "backends/cpu/simd/functions.h"
#include "backends/cpu/simd/panel.h"

// ---- Products. The right operand and the output are as wide as the queries, in whole vectors. ----

typedef struct Product {
    const float *left;
    int64_t row_stride;
    int64_t depth_stride;
    int64_t depth;
    const float *right;
    const Vector *fading; // multiplies what the output held, or NULL to replace that
    float *output;
} Product;

INLINE void multiply_tile(int rows, int vectors, const Product *product, int64_t row) {
    float *output = product->output + row * vectors * LANES;
    Vector sums[GEMM_TILE_ROWS * PANEL_VECTORS];
    const float *left[GEMM_TILE_ROWS];
    UNROLL
    for (int r = 0; r < rows; r++)
        left[r] = product->left + (row + r) * product->row_stride;
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i] =
            product->fading ? vector_load(output + i * LANES) * product->fading[i % vectors] : vector_zero();
    const float *end = product->right + product->depth * vectors * LANES;
    int64_t at = 0;
    for (const float *right = product->right; right < end; right += vectors * LANES) {
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = vector_accumulate(sums[i], vector_splat(left[i / vectors][at]),
                                        vector_load(right + i % vectors * LANES));
        at += product->depth_stride;
    }
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        vector_store(output + i * LANES, sums[i]);
}

// Tiles of four rows still keep the processor busy, so they take what those of six would leave.
INLINE void multiply(int vectors, Product product, int64_t rows) {
    int64_t row = 0;
    for (; row + GEMM_TILE_ROWS <= rows && rows - row != 8; row += GEMM_TILE_ROWS)
        multiply_tile(GEMM_TILE_ROWS, vectors, &product, row);
    for (; row + 4 <= rows; row += 4)
        multiply_tile(4, vectors, &product, row);
    for (; row < rows; row++)
        multiply_tile(1, vectors, &product, row);
}

// ---- From scores to weights ----

typedef struct Scores {
    float *data;
    int64_t width;
    int64_t first_key;
    int64_t keys;
} Scores;

static void add_mask_rows(const AttentionPanel *panel, Scores scores) {
    for (int64_t query = 0; query < scores.width; query += LANES) {
        for (int64_t key = 0; key < scores.keys; key += LANES) {
            Vector square[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++) {
                const float *row = panel->mask_rows[MIN(query + i, panel->count - 1)];
                square[i] = vector_load_up_to(row + scores.first_key + key, scores.keys - key);
            }
            vector_transpose(square);
            UNROLL
            for (int i = 0; i < LANES; i++) {
                float *at = scores.data + (key + i) * scores.width + query;
                if (key + i < scores.keys)
                    vector_store(at, vector_load(at) + square[i]);
            }
        }
    }
}

INLINE void add_shared_mask(int vectors, const float *mask, Scores scores) {
    for (int64_t key = 0; key < scores.keys; key++, scores.data += vectors * LANES) {
        Vector addend = vector_splat(mask[scores.first_key + key]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            vector_store(scores.data + v * LANES, vector_load(scores.data + v * LANES) + addend);
    }
}

static void hide_later_keys(int64_t first_visible, Scores scores) {
    for (int64_t key = MAX(first_visible - scores.first_key, 0); key < scores.keys; key++) {
        int64_t blind = MIN(scores.first_key + key - first_visible + 1, scores.width);
        for (int64_t query = 0; query < blind; query += LANES)
            vector_store_up_to(scores.data + key * scores.width + query, vector_splat(-INFINITY),
                               blind - query);
    }
}

// For each query, over the keys so far.
typedef struct Running {
    Vector largest[PANEL_VECTORS];
    Vector sums[PANEL_VECTORS];
    Vector fading[PANEL_VECTORS];
} Running;

INLINE void weigh(int vectors, Scores scores, Running *running) {
    const int64_t width = vectors * LANES;
    Vector largest[PANEL_VECTORS];
    Vector sums[PANEL_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++) {
        largest[v] = running->largest[v];
        sums[v] = vector_zero();
    }
    for (const float *row = scores.data; row < scores.data + scores.keys * width; row += width) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            largest[v] = vector_max(largest[v], vector_load(row + v * LANES));
    }
    for (float *row = scores.data; row < scores.data + scores.keys * width; row += width) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            Vector weight = vector_weight(vector_load(row + v * LANES) - largest[v]);
            vector_store(row + v * LANES, weight);
            sums[v] += weight;
        }
    }
    UNROLL
    for (int v = 0; v < vectors; v++) {
        running->fading[v] = vector_weight(running->largest[v] - largest[v]);
        running->sums[v] = vector_fma(running->sums[v], running->fading[v], sums[v]);
        running->largest[v] = largest[v];
    }
}

// ---- The whole panel ----

static void write_output(const AttentionPanel *panel, const float *mixed, int64_t width, const Vector *sums) {
    int64_t features = panel->values.columns;
    for (int64_t query = 0; query < width; query += LANES) {
        vector_store(panel->sums + query, sums[query / LANES]);
        Vector share = 1.0F / sums[query / LANES];
        for (int64_t feature = 0; feature < features; feature += LANES) {
            Vector square[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = vector_load(mixed + MIN(feature + i, features - 1) * width + query) * share;
            vector_transpose(square);
            float *to = panel->output + query * panel->output_stride + feature;
            UNROLL
            for (int i = 0; i < LANES; i++) {
                if (query + i < panel->count)
                    vector_store_up_to(to + i * panel->output_stride, square[i], features - feature);
            }
        }
    }
}

INLINE void attend_lanes(int vectors, const AttentionPanel *panel) {
    const MatrixView *keys = &panel->keys;
    const MatrixView *values = &panel->values;
    Scores scores = {panel->scratch, vectors * LANES};
    float *mixed = scores.data + ATTENTION_BLOCK_KEYS * scores.width;
    Running running = {0};
    for (int v = 0; v < vectors; v++)
        running.largest[v] = vector_splat(-FLT_MAX);
    for (int64_t first = 0; first < keys->rows; first += ATTENTION_BLOCK_KEYS) {
        scores.first_key = first;
        scores.keys = MIN(ATTENTION_BLOCK_KEYS, keys->rows - first);
        Product scoring = {keys->data + first * keys->stride,
                           keys->stride,
                           1,
                           keys->columns,
                           panel->queries,
                           NULL,
                           scores.data};
        multiply(vectors, scoring, scores.keys);
        if (panel->mask_row_count == 1)
            add_shared_mask(vectors, panel->mask_rows[0], scores);
        else if (panel->mask_row_count > 1)
            add_mask_rows(panel, scores);
        hide_later_keys(panel->first_visible, scores);
        weigh(vectors, scores, &running);
        Product mixing = {
            values->data + first * values->stride, 1,    values->stride, scores.keys, scores.data,
            first > 0 ? running.fading : NULL,     mixed};
        multiply(vectors, mixing, values->columns);
    }
    write_output(panel, mixed, scores.width, running.sums);
}

static void attend(const AttentionPanel *panel) {
    UNROLL
    for (int vectors = 1; vectors <= PANEL_VECTORS; vectors++) {
        if (vectors == divide_up(panel->count, LANES))
            attend_lanes(vectors, panel);
    }
}

const AttentionKernels ISA_NAME(attention_kernels) = {attend};
