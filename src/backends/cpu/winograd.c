#include "backends/cpu/winograd.h"

#include <math.h>

#include "backends/cpu/narrow.h"

enum { MOST_POINTS = WINOGRAD_MOST_POINTS };

static int form_points(const WinogradForm *form) {
    return form->y.points * form->x.points;
}

static int64_t count_tiles(const WinogradForm *form, const Plane *plane) {
    return plane->images * winograd_tiles(form->y, &plane->y) * winograd_tiles(form->x, &plane->x);
}

// Four points about double the error of rounding. Six would multiply it tenfold, so they stay in float32.
static const Bf16Kernels *form_bf16(const WinogradForm *form, const Bf16Kernels *bf16) {
    return form->y.points <= 4 && form->x.points <= 4 ? bf16 : NULL;
}

// ---- The cost model, in cycles ----

// Weights are used once in a run, so they come from memory; fetching them mostly overlaps the arithmetic.
static double product_cycles(const Kernels *kernels, bool is_bf16, double rows, double depth,
                             int64_t filters) {
    enum { PRODUCTS_FOR_CYCLE = 2, TILE_OVERHEAD = 6 };
    double bytes_for_cycle = kernels->lanes > 8 ? 8 : 5; // wider vectors come with faster memory
    double vectors = (double)divide_up(filters, kernels->lanes);
    double words = is_bf16 ? depth / 2 : depth;
    double rounding = is_bf16 ? rows * depth / kernels->lanes : 0;
    double arithmetic = rows * (words + TILE_OVERHEAD) * vectors / PRODUCTS_FOR_CYCLE + rounding;
    double memory = words * vectors * kernels->lanes * sizeof(float) / bytes_for_cycle;
    return MAX(arithmetic, memory) + MIN(arithmetic, memory) / 4;
}

static double form_cycles(const Kernels *kernels, bool is_bf16, const WinogradForm *form, const Plane *plane,
                          int64_t filters) {
    // For each point: transforming a vector and moving it through the cache, and starting a product.
    enum { VECTOR_CYCLES = 4, PRODUCT_CYCLES = 200 };
    double tiles = (double)count_tiles(form, plane);
    double vectors =
        (double)(divide_up(plane->channels, kernels->lanes) + divide_up(filters, kernels->lanes));
    return form_points(form) * (product_cycles(kernels, is_bf16, tiles, (double)plane->channels, filters) +
                                tiles * (vectors + 1) * VECTOR_CYCLES + PRODUCT_CYCLES);
}

const WinogradForm *winograd_choose(const Kernels *kernels, const Bf16Kernels *bf16, const Plane *plane,
                                    int64_t filters) {
    // The direct sums are more exact and their weights smaller, so they win a near tie.
    const double least_gain = 1.15;
    double depth = (double)(plane->y.kernel * plane->x.kernel * plane->channels);
    double best_cycles =
        product_cycles(kernels, bf16, (double)plane_pixels(plane), depth, filters) / least_gain;
    const WinogradForm *best = NULL;
    for (int i = 0; i < kernels->winograd->form_count; i++) {
        const WinogradForm *form = &kernels->winograd->forms[i];
        if (form->y.taps != plane->y.kernel || form->x.taps != plane->x.kernel)
            continue;
        double cycles = form_cycles(kernels, form_bf16(form, bf16), form, plane, filters);
        if (cycles < best_cycles) {
            best_cycles = cycles;
            best = form;
        }
    }
    return best;
}

// ---- Weights ----

// A filter's value at each point of one axis, as a blend of its taps.
typedef struct Evaluation {
    int64_t starts[MOST_POINTS + 1];
    int64_t taps[MOST_POINTS * MOST_POINTS];
    float weights[MOST_POINTS * MOST_POINTS];
} Evaluation;

// The values are divided by what the kernels' transform of the input leaves out.
static Evaluation evaluation_of(WinogradAxis form) {
    static const double four[] = {0, 1, -1};
    static const double six[] = {0, WINOGRAD_NEAR, -WINOGRAD_NEAR, WINOGRAD_FAR, -WINOGRAD_FAR};
    const double *points = form.points == 4 ? four : six;
    int finite = form.points - 1;
    Evaluation evaluation = {0};
    int count = 0;
    for (int i = 0; i < finite; i++) {
        double divisor = 1;
        for (int other = 0; other < finite; other++)
            divisor *= other == i ? 1 : points[i] - points[other];
        for (int tap = 0; tap < (i == 0 ? 1 : form.taps); tap++, count++) {
            evaluation.taps[count] = tap;
            evaluation.weights[count] = (float)(pow(points[i], tap) / (i == 0 ? fabs(divisor) : divisor));
        }
        evaluation.starts[i + 1] = count;
    }
    evaluation.taps[count] = form.taps - 1;
    evaluation.weights[count] = 1;
    evaluation.starts[form.points] = count + 1;
    return evaluation;
}

static void evaluate_at(const Kernels *kernels, const Evaluation *evaluation, int point, const float *taps,
                        int64_t tap_floats, float *to) {
    Blend blend = {evaluation->starts + point, evaluation->taps, evaluation->weights, tap_floats};
    kernels->reduction->blend(&blend, taps, to, (Range){0, 1});
}

WinogradWeights winograd_describe(const Kernels *kernels, const Bf16Kernels *bf16, const WinogradForm *form,
                                  int64_t channels, int64_t filters) {
    PackedMatrix first = {NULL, channels, filters, .bf16 = form_bf16(form, bf16)};
    int64_t words = gemm_packed_floats(kernels, gemm_depth_words(&first), filters);
    return (WinogradWeights){kernels, form, first, odd_lines(words, LINE_FLOATS)};
}

size_t winograd_packed_bytes(const WinogradWeights *weights) {
    return form_points(weights->form) * weights->point_stride * sizeof(float);
}

// A panel at a time: once packed, each tap is a stretch of it with the layout that a point's must have.
void winograd_pack(const WinogradWeights *layout, const void *weights, float *packed, Arena *scratch) {
    const Kernels *kernels = layout->kernels;
    const WinogradForm *form = layout->form;
    int64_t channels = layout->first.depth;
    int64_t filters = layout->first.columns;
    int64_t taps = form->y.taps * form->x.taps;
    int64_t panel_columns = kernels->gemm->panel_columns;
    float *panel =
        arena_buffer(scratch, (taps + form->x.taps + 1) * channels * panel_columns * sizeof(float));
    float *row = panel + taps * channels * panel_columns;
    float *unrounded = row + form->x.taps * channels * panel_columns;
    const Bf16Kernels *bf16 = layout->first.bf16;
    Evaluation down = evaluation_of(form->y);
    Evaluation across = evaluation_of(form->x);
    for (int64_t filter = 0; filter < filters; filter += panel_columns) {
        GemmSource source = {.data = (const char *)weights + filter * channels * taps * sizeof(float),
                             .depth = channels * taps,
                             .columns = MIN(panel_columns, filters - filter),
                             .stride = channels * taps,
                             .is_transposed = true,
                             .taps = taps,
                             .scale = 1};
        gemm_pack(kernels, &source, panel);
        int64_t tap_floats = gemm_packed_floats(kernels, channels, source.columns);
        float *to = packed + filter * gemm_depth_words(&layout->first);
        for (int i = 0; i < form->y.points; i++) {
            evaluate_at(kernels, &down, i, panel, form->x.taps * tap_floats, row);
            for (int j = 0; j < form->x.points; j++) {
                float *point = to + (i * form->x.points + j) * layout->point_stride;
                evaluate_at(kernels, &across, j, row, tap_floats, bf16 ? unrounded : point);
                if (bf16)
                    narrow_round_panel(bf16, unrounded, channels, tap_floats / channels, (uint16_t *)point);
            }
        }
    }
}

// ---- Running ----

static int64_t tile_stride(const WinogradWeights *weights, int64_t filter_parts) {
    int64_t panel_columns = weights->kernels->gemm->panel_columns;
    int64_t filters = round_up(divide_up(weights->first.columns, filter_parts), panel_columns);
    return round_up(MAX(weights->first.depth, MIN(filters, weights->first.columns)), LINE_FLOATS);
}

// Blocks are even, in whole tiles of the product where there are enough of those.
static int64_t tile_unit(const WinogradSplit *split) {
    return split->tiles >= 3 * GEMM_TILE_ROWS * split->tile_parts ? GEMM_TILE_ROWS : 1;
}

static int64_t point_stride(const WinogradWeights *weights, const WinogradSplit *split) {
    int64_t tiles = round_up(divide_up(split->tiles, split->tile_parts), tile_unit(split));
    return odd_lines(tiles * tile_stride(weights, split->filter_parts), LINE_FLOATS);
}

// Every block of tiles reads all the weights, and every part of the filters transforms its input again. So
// threads share the tiles while blocks stay large enough to repay the weights, and after that the filters.
WinogradSplit winograd_split(const WinogradWeights *weights, const Plane *plane, int threads) {
    enum { BLOCK_BYTES = 256 << 10, LEAST_TILES = 18, WIDE_BLOCK_TILES = 54 };
    const Kernels *kernels = weights->kernels;
    int points = form_points(weights->form);
    int64_t tiles = count_tiles(weights->form, plane);
    int64_t fitting = BLOCK_BYTES / (points * tile_stride(weights, 1) * (int64_t)sizeof(float));
    int64_t block = fitting >= LEAST_TILES ? MIN(fitting, GEMM_BLOCK_ROWS) : WIDE_BLOCK_TILES;
    int64_t panels = divide_up(weights->first.columns, kernels->gemm->panel_columns);
    double cycles = form_cycles(kernels, weights->first.bf16, weights->form, plane, weights->first.columns);
    int64_t busy = MIN(split_tasks(cycles, tiles * panels, threads), threads);

    WinogradSplit split = {tiles, divide_up(tiles, block), 1};
    int64_t even_parts = round_up(split.tile_parts, busy);
    if (tiles >= even_parts * LEAST_TILES || split.tile_parts >= busy) {
        split.tile_parts = MIN(even_parts, tiles);
    } else {
        split.filter_parts = MIN(divide_up(busy, split.tile_parts), panels);
        split.tile_parts = CLAMP(busy / split.filter_parts, split.tile_parts, tiles);
    }
    split.tasks = split.tile_parts * split.filter_parts;
    split.scratch_floats = (points + 1) * point_stride(weights, &split) +
                           (int64_t)(gemm_scratch_bytes(kernels, &weights->first) / sizeof(float));
    return split;
}

// Each point's products overwrite the inputs of the point before, which halves what the cache must hold.
void winograd_convolve(const WinogradWeights *weights, const WinogradImages *images,
                       const WinogradSplit *split, int64_t task, float *scratch) {
    const WinogradForm *form = weights->form;
    Range tiles = split_range(split->tiles, tile_unit(split), split->tile_parts, task / split->filter_parts);
    Range filters = split_range(images->filters, weights->kernels->gemm->panel_columns, split->filter_parts,
                                task % split->filter_parts);
    Spectrum products = {scratch, point_stride(weights, split), tile_stride(weights, split->filter_parts)};
    Spectrum inputs = {scratch + products.point_stride, products.point_stride, products.tile_stride};
    form->evaluate(images, tiles, inputs);

    const float *first = weights->first.data + filters.begin * gemm_depth_words(&weights->first);
    Gemm gemm = {weights->kernels,
                 .left_stride = inputs.tile_stride,
                 .rows = tiles.end - tiles.begin,
                 .right = weights->first,
                 .output_stride = products.tile_stride,
                 .scratch = inputs.data + form_points(form) * inputs.point_stride};
    gemm.right.columns = filters.end - filters.begin;
    for (int point = 0; point < form_points(form); point++) {
        gemm.left = inputs.data + point * inputs.point_stride;
        gemm.right.data = first + point * weights->point_stride;
        gemm.upcoming = first + (point + 1) % form_points(form) * weights->point_stride;
        gemm.output = products.data + point * products.point_stride;
        gemm_multiply(&gemm);
    }
    form->interpolate(images, tiles, filters, products);
}
