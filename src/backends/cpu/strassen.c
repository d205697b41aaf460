#include "backends/cpu/strassen.h"

#include <math.h>

#include "backends/cpu/split.h"

enum {
    // A sweep's left factors, its two panels and the next two share the second-level cache.
    SWEEP_DEPTH = 384,
    // Below these, the additions cost as much as the eighth product.
    LEAST_ROWS = 48,
    LEAST_DEPTH = 192,
    LEAST_COLUMNS = 192,
    // Errors grow by about the root of these: see imbalance. A row's error counts by itself, while those of
    // the weights' columns and depths are mostly summed with others.
    MOST_ROW_IMBALANCE = 8,
    MOST_WEIGHT_IMBALANCE = 64,
};

static int64_t pair_columns(const Kernels *kernels) {
    return 2 * (int64_t)kernels->gemm->panel_columns;
}

static int64_t count_sweeps(int64_t depth) {
    return divide_up(depth, SWEEP_DEPTH);
}

static Range sweep_range(int64_t depth, int64_t sweep) {
    return split_range(depth, STRASSEN_DEPTH_UNIT, count_sweeps(depth), sweep);
}

// ---- Choosing ----

// The mean ratio of the larger to the smaller, between the first half of some sums of squares and the second.
static float imbalance(const float *totals, int64_t count) {
    int64_t pairs = divide_up(count, 2);
    float sum = 0;
    for (int64_t i = 0; i < pairs; i++) {
        float first = totals[i];
        float second = i + pairs < count ? totals[i + pairs] : first;
        if (!isfinite(first + second))
            return INFINITY;
        sum += first == second ? 1 : MAX(first, second) / MIN(first, second);
    }
    return sum / (float)pairs;
}

bool strassen_suits(const Kernels *kernels, const PackedMatrix *right, Arena *scratch) {
    int64_t pair = pair_columns(kernels);
    float *by_depth = ARENA_ARRAY(scratch, float, right->depth);
    float *by_column = ARENA_ARRAY(scratch, float, right->columns);
    for (int64_t first = 0; first + pair <= right->columns; first += pair) {
        for (int64_t column = first; column < first + pair; column += pair / 2) {
            MatrixView panel = {right->data + column * right->depth, pair / 2, right->depth, pair / 2};
            kernels->strassen->add_squares(&panel, by_depth, by_column + column);
        }
        if (imbalance(by_column + first, pair) > MOST_WEIGHT_IMBALANCE)
            return false;
    }
    for (int64_t sweep = 0; sweep < count_sweeps(right->depth); sweep++) {
        Range depths = sweep_range(right->depth, sweep);
        if (imbalance(by_depth + depths.begin, depths.end - depths.begin) > MOST_WEIGHT_IMBALANCE)
            return false;
    }
    return true;
}

bool strassen_pays(int64_t rows, int64_t depth, int64_t columns) {
    return rows >= LEAST_ROWS && depth >= LEAST_DEPTH && depth % STRASSEN_DEPTH_UNIT == 0 &&
           columns >= LEAST_COLUMNS;
}

// Every task combines its rows anew, so columns are cut only until the threads have even shares.
bool strassen_split(const Kernels *kernels, int64_t rows, int64_t depth, int64_t columns, int threads,
                    GemmSplit *out_split) {
    enum { MANY_TASKS = 8 };
    GemmSplit split = {rows, columns, 2, pair_columns(kernels), divide_up(rows, GEMM_BLOCK_ROWS), 1, true};
    if (split.row_parts > threads)
        split.row_parts = round_up(split.row_parts, threads);
    while (split.row_parts * split.column_parts % threads != 0 &&
           split.row_parts * split.column_parts < MANY_TASKS * (int64_t)threads)
        split.column_parts++;
    split.tasks = split.row_parts * split.column_parts;
    int64_t units = columns / split.column_unit;
    // The widest task must not lose what the method gains.
    bool is_even = round_up(units, split.column_parts) * 16 <= units * 17;
    if (!is_even || !strassen_pays(rows, depth, units / split.column_parts * split.column_unit))
        return false;
    *out_split = split;
    return true;
}

// ---- Multiplying ----

static int64_t spare_floats(const Kernels *kernels) {
    return STRASSEN_SPARE_PANELS * (SWEEP_DEPTH + GEMM_BLOCK_ROWS) / 2 *
           (int64_t)kernels->gemm->panel_columns;
}

int64_t strassen_scratch_floats(const Kernels *kernels) {
    return spare_floats(kernels) + STRASSEN_PRODUCTS * (GEMM_BLOCK_ROWS / 2) * (int64_t)(SWEEP_DEPTH / 2);
}

static bool rows_are_alike(const Gemm *gemm, Block block) {
    float totals[GEMM_BLOCK_ROWS] = {0};
    MatrixView left = {gemm->left + block.row * gemm->left_stride, gemm->left_stride, block.rows,
                       gemm->right.depth};
    gemm->kernels->strassen->add_squares(&left, totals, NULL);
    return imbalance(totals, block.rows) <= MOST_ROW_IMBALANCE;
}

static const float *panel_at(const Gemm *gemm, int64_t depth, int64_t column) {
    return gemm->right.data + column * gemm->right.depth + depth * gemm->kernels->gemm->panel_columns;
}

// As in the plain product, the first sweep adds the bias and the residual.
static void sweep_pairs(const Gemm *gemm, Block block, Range depths, StrassenPass *pass) {
    const Kernels *kernels = gemm->kernels;
    const PackedMatrix *right = &gemm->right;
    int64_t pair = pair_columns(kernels);
    int64_t end = block.column + block.columns / pair * pair;
    const float *afterwards = pass->upcoming;
    bool is_first = depths.begin == 0;
    bool is_last = depths.end == right->depth;
    pass->output_stride = gemm->output_stride;
    for (int64_t column = block.column; column < end; column += pair) {
        Epilogue epilogue = epilogue_at(&gemm->epilogue, block.row, column);
        pass->panel = panel_at(gemm, depths.begin, column);
        pass->upcoming = column + pair < end ? panel_at(gemm, depths.begin, column + pair) : afterwards;
        pass->output = gemm->output + block.row * gemm->output_stride + column;
        pass->bias = is_first ? epilogue.bias : NULL;
        pass->addend = !is_first ? pass->output : epilogue.residual_is_last ? NULL : epilogue.residual;
        pass->addend_stride = is_first ? epilogue.residual_stride : gemm->output_stride;
        kernels->strassen->multiply(pass);
        if (is_last && (epilogue_needs_finish(&epilogue) || epilogue_clamps(&epilogue)))
            kernels->activation->finish(&epilogue, pass->output, gemm->output_stride, block.rows, pair);
    }
}

static void multiply_pairs(const GemmPart *parts, int count, float *scratch) {
    const Gemm *gemm = parts[0].gemm;
    Block block = parts[0].block;
    const Kernels *kernels = gemm->kernels;
    int64_t depth = gemm->right.depth;
    float *combined = scratch + spare_floats(kernels);
    StrassenPass pass = {block.rows, .left = combined, .panel_stride = depth * kernels->gemm->panel_columns,
                         .spare = scratch};
    for (int64_t sweep = 0; sweep < count_sweeps(depth); sweep++) {
        Range depths = sweep_range(depth, sweep);
        pass.depth = depths.end - depths.begin;
        MatrixView left = {gemm->left + block.row * gemm->left_stride + depths.begin, gemm->left_stride,
                           block.rows, pass.depth};
        kernels->strassen->combine_left(&left, combined);
        for (int i = 0; i < count; i++) {
            const GemmPart *next = &parts[(i + 1) % count];
            pass.upcoming =
                panel_at(next->gemm, i + 1 < count ? depths.begin : depths.end % depth, next->block.column);
            sweep_pairs(parts[i].gemm, parts[i].block, depths, &pass);
        }
    }
}

void strassen_multiply(const GemmPart *parts, int count, float *scratch) {
    bool is_accurate = rows_are_alike(parts[0].gemm, parts[0].block);
    if (is_accurate)
        multiply_pairs(parts, count, scratch);
    for (int i = 0; i < count; i++) {
        Block rest = parts[i].block;
        int64_t done = is_accurate ? rest.columns - rest.columns % pair_columns(parts[i].gemm->kernels) : 0;
        rest.column += done;
        rest.columns -= done;
        if (rest.columns > 0)
            gemm_multiply_block(parts[i].gemm, rest);
    }
}
