#include "backends/cpu/gemm.h"

#include "backends/cpu/split.h"

// A pass's piece of a panel, the next one, and its rows of the left operand share the second-level cache.
enum { PASS_DEPTH = 512 };

int64_t gemm_packed_floats(const Kernels *kernels, int64_t depth, int64_t columns) {
    return depth * round_up(columns, kernels->lanes);
}

PackedMatrix gemm_pack(const Kernels *kernels, const GemmSource *source, float *memory) {
    kernels->gemm->pack(source, memory);
    return (PackedMatrix){memory, source->depth, source->columns};
}

// For each column of a NarrowPanel.
static int64_t narrow_column_bytes(const PackedMatrix *matrix) {
    return divide_up(matrix->depth, matrix->group_depth) *
           narrow_group_bytes(matrix->bits, matrix->group_depth);
}

size_t gemm_narrow_bytes(const Kernels *kernels, const PackedMatrix *matrix) {
    if (matrix->bf16)
        return gemm_packed_floats(kernels, gemm_depth_words(matrix), matrix->columns) * sizeof(float);
    return round_up(matrix->columns, kernels->gemm->panel_columns) * narrow_column_bytes(matrix);
}

// A line more than a pass takes leaves room for the padding, and keeps the rows in different sets of the
// cache.
static int64_t staged_words(const PackedMatrix *matrix) {
    return round_up(MIN(gemm_depth_words(matrix), PASS_DEPTH), 2 * LINE_FLOATS) + LINE_FLOATS;
}

size_t gemm_scratch_bytes(const Kernels *kernels, const PackedMatrix *matrix) {
    if (matrix->bf16)
        return GEMM_BLOCK_ROWS * staged_words(matrix) * sizeof(float);
    return matrix->bits > 0 ? MIN(matrix->depth, PASS_DEPTH) * kernels->gemm->panel_columns * sizeof(float)
                            : 0;
}

// ---- Multiplying ----

// The part of the depth that one sweep over the block's columns covers.
typedef struct Sweep {
    int64_t depth; // where it begins
    bool is_first;
    bool is_last;
} Sweep;

static int64_t pass_columns(const GemmKernels *kernels, int64_t rows, int64_t columns_left) {
    if (rows <= COUNT_OF(kernels->wide_columns) && columns_left >= kernels->wide_columns[rows - 1])
        return kernels->wide_columns[rows - 1];
    return MIN(kernels->panel_columns, columns_left);
}

static const float *panel_at(const Gemm *gemm, int64_t depth, int64_t column) {
    const PackedMatrix *right = &gemm->right;
    int64_t width = gemm->kernels->gemm->panel_columns;
    if (right->bits > 0) {
        // Near enough for fetching.
        int64_t bytes = narrow_column_bytes(right);
        return right->data + (column * bytes + depth * bytes / right->depth * width) / (int64_t)sizeof(float);
    }
    if (right->columns - column < width)
        width = round_up(right->columns - column, gemm->kernels->lanes);
    return right->data + column * gemm_depth_words(right) + depth * width;
}

static void multiply_pass(const Gemm *gemm, int64_t depth, int64_t column, GemmPass *pass) {
    const Kernels *kernels = gemm->kernels;
    const PackedMatrix *right = &gemm->right;
    if (right->bits == 0) {
        pass->panel = panel_at(gemm, depth, column);
        (right->bf16 ? right->bf16->multiply : kernels->gemm->multiply)(pass);
        return;
    }
    NarrowPanel panel = {(const uint8_t *)right->data + column * narrow_column_bytes(right), right->bits,
                         right->group_depth};
    if (gemm->widens_in_registers) {
        kernels->narrow->multiply(&panel, pass);
        return;
    }
    kernels->narrow->widen(&panel, depth, pass->segments * pass->length, pass->columns, gemm->scratch);
    pass->panel = gemm->scratch;
    pass->upcoming_halvings = __builtin_ctz(32 / right->bits);
    kernels->gemm->multiply(pass);
}

// The first sweep adds the bias and the residual, and each later one adds the output so far.
static void sweep_columns(const Gemm *gemm, Block block, Sweep sweep, GemmPass *pass) {
    const Kernels *kernels = gemm->kernels;
    int64_t end = block.column + block.columns;
    int64_t next_depth = sweep.depth + pass->segments * pass->length;
    pass->clamps = sweep.is_last && epilogue_clamps(&gemm->epilogue);
    for (int64_t column = block.column; column < end; column += pass->columns) {
        Epilogue epilogue = epilogue_at(&gemm->epilogue, block.row, column);
        pass->columns = gemm->right.bits > 0 ? MIN(kernels->gemm->panel_columns, end - column)
                                             : pass_columns(kernels->gemm, block.rows, end - column);
        pass->output = gemm->output + block.row * gemm->output_stride + column;
        pass->bias = sweep.is_first ? epilogue.bias : NULL;
        pass->addend = !sweep.is_first ? pass->output : epilogue.residual_is_last ? NULL : epilogue.residual;
        pass->addend_stride = sweep.is_first ? epilogue.residual_stride : gemm->output_stride;
        if (column + pass->columns < end)
            pass->upcoming = panel_at(gemm, sweep.depth, column + pass->columns);
        else if (!sweep.is_last)
            pass->upcoming = panel_at(gemm, next_depth, block.column);
        else if (gemm->upcoming)
            pass->upcoming = gemm->upcoming;
        else
            pass->upcoming = panel_at(gemm, 0, end < gemm->right.columns ? end : 0);
        multiply_pass(gemm, sweep.depth, column, pass);
        if (sweep.is_last && epilogue_needs_finish(&epilogue))
            kernels->activation->finish(&epilogue, pass->output, gemm->output_stride, block.rows,
                                        pass->columns);
    }
}

static GemmPass begin_pass(const Gemm *gemm, Block block) {
    return (GemmPass){
        .rows = block.rows,
        .panel_stride = gemm_depth_words(&gemm->right) * gemm->kernels->gemm->panel_columns,
        .low = gemm->epilogue.activation.alpha,
        .high = gemm->epilogue.activation.beta,
        .output_stride = gemm->output_stride,
    };
}

// Each sweep first rounds its part of the rows, and joins their segments.
static void multiply_in_bf16(const Gemm *gemm, Block block, GatheredRows left) {
    const PackedMatrix *right = &gemm->right;
    int64_t length = right->depth / left.segments;
    int64_t stride = staged_words(right);
    int64_t pieces = divide_up(gemm_depth_words(right), PASS_DEPTH);
    const float *starts[GEMM_BLOCK_ROWS];
    for (int64_t row = 0; row < block.rows; row++)
        starts[row] = (const float *)gemm->scratch + row * stride;
    GemmPass pass = begin_pass(gemm, block);
    pass.starts = starts;
    pass.segments = 1;
    for (int64_t i = 0; i < pieces; i++) {
        Range words = split_range(gemm_depth_words(right), 16, pieces, i);
        Range rest = {2 * words.begin, MIN(2 * words.end, right->depth)};
        for (Range run; split_next_run(&rest, length, &run);) {
            const float *const *sources = left.starts + run.begin / length * block.rows;
            int64_t offset = left.offset + run.begin % length;
            uint16_t *to = (uint16_t *)gemm->scratch + (run.begin - 2 * words.begin);
            for (int64_t row = 0; row < block.rows; row++, to += 2 * stride) {
                right->bf16->round(sources[row] + offset, to, run.end - run.begin);
                to[run.end - run.begin] = 0; // completes the last word of an odd depth
            }
        }
        pass.length = words.end - words.begin;
        sweep_columns(gemm, block, (Sweep){words.begin, i == 0, i == pieces - 1}, &pass);
    }
}

// A sweep takes several short segments, or a piece of a long one.
void gemm_multiply_gathered(const Gemm *gemm, Block block, GatheredRows left) {
    if (gemm->right.bf16) {
        multiply_in_bf16(gemm, block, left);
        return;
    }
    int64_t length = gemm->right.depth / left.segments;
    int64_t pieces = gemm->widens_in_registers ? 1 : MAX(divide_up(length, PASS_DEPTH), 1);
    int64_t bundles = divide_up(left.segments, MAX(PASS_DEPTH / MAX(length, 1), 1));
    GemmPass pass = begin_pass(gemm, block);
    for (int64_t i = 0; i < bundles * pieces; i++) {
        Range segments = split_range(left.segments, 1, bundles, i / pieces);
        Range piece = split_range(length, 16, pieces, i % pieces);
        pass.starts = left.starts + segments.begin * block.rows;
        pass.segments = segments.end - segments.begin;
        pass.offset = left.offset + piece.begin;
        pass.length = piece.end - piece.begin;
        Sweep sweep = {segments.begin * length + piece.begin, i == 0, i == bundles * pieces - 1};
        sweep_columns(gemm, block, sweep, &pass);
    }
}

void gemm_multiply_block(const Gemm *gemm, Block block) {
    int64_t parts = divide_up(block.rows, GEMM_BLOCK_ROWS);
    for (int64_t part = 0; part < parts; part++) {
        Range rows = split_range(block.rows, GEMM_TILE_ROWS, parts, part);
        Block piece = {block.row + rows.begin, rows.end - rows.begin, block.column, block.columns};
        const float *starts[GEMM_BLOCK_ROWS];
        for (int64_t row = 0; row < piece.rows; row++)
            starts[row] = gemm->left + (piece.row + row) * gemm->left_stride;
        gemm_multiply_gathered(gemm, piece, (GatheredRows){starts, 1, 0});
    }
}

void gemm_multiply(const Gemm *gemm) {
    gemm_multiply_block(gemm, (Block){0, gemm->rows, 0, gemm->right.columns});
}

// ---- Splitting ----

// Tasks that share rows each stage them, so the columns are cut only where rows are few, and then once for
// each thread.
GemmSplit gemm_split_staged(GemmSplit split, double cycles, int threads) {
    enum { LEAST_ROWS = 48 };
    int64_t panels = divide_up(split.columns, split.column_unit);
    int64_t tiles = divide_up(split.rows, split.row_unit);
    int64_t tasks = split_tasks(cycles, tiles * panels, threads);
    int64_t busy = MIN(tasks, threads);
    split.is_by_rows = true;
    split.row_parts = CLAMP(split.rows / LEAST_ROWS, 1, tasks);
    split.column_parts = 1;
    if (split.row_parts >= busy) {
        split.row_parts -= split.row_parts % busy;
    } else {
        split.column_parts = MIN(busy, panels);
        split.row_parts = MIN(divide_up(busy, split.column_parts), tiles);
    }
    split.tasks = split.row_parts * split.column_parts;
    return split;
}

// Every thread reads the whole of one operand, so the larger is the one to share out.
GemmSplit gemm_split(const Kernels *kernels, int64_t rows, const PackedMatrix *right, int threads) {
    // With fewer rows than this, a block waits for its weights rather than for its arithmetic.
    enum { LEAST_ROWS = 24, MEMORY_BOUND_ROWS = 4 };
    int64_t columns = right->columns;
    GemmSplit split = {rows, columns, GEMM_TILE_ROWS, pass_columns(kernels->gemm, rows, INT64_MAX)};
    int64_t column_units = divide_up(columns, split.column_unit);
    int64_t most_row_parts = divide_up(rows, LEAST_ROWS);
    double cycles = (double)MAX(rows, MEMORY_BOUND_ROWS) * (double)(gemm_depth_words(right) + 8) *
                    (double)columns / (2 * kernels->lanes);
    if (right->bf16)
        return gemm_split_staged(split, cycles, threads);
    int64_t tasks = split_tasks(cycles, most_row_parts * column_units, threads);

    split.row_parts = divide_up(rows, GEMM_BLOCK_ROWS);
    split.is_by_rows = rows >= columns || threads == 1;
    if (tasks > 1 && split.is_by_rows)
        split.row_parts = MIN(round_up(MAX(split.row_parts, tasks), MIN(threads, tasks)), most_row_parts);
    split.column_parts = MIN(divide_up(tasks, split.row_parts), column_units);
    if (tasks > 1 && !split.is_by_rows) {
        split.column_parts = MIN(round_up(split.column_parts, MIN(threads, tasks)), column_units);
        // Parts of unequal width are evened out by cutting the rows too.
        if (split.column_parts % threads != 0 && split.row_parts * split.column_parts < tasks)
            split.row_parts = MIN(round_up(split.row_parts, threads), most_row_parts);
    }
    split.tasks = split.row_parts * split.column_parts;
    return split;
}

Block gemm_split_block(const GemmSplit *split, int64_t task) {
    int64_t row_part = split->is_by_rows ? task / split->column_parts : task % split->row_parts;
    int64_t column_part = split->is_by_rows ? task % split->column_parts : task / split->row_parts;
    Range rows = split_range(split->rows, split->row_unit, split->row_parts, row_part);
    Range columns = split_range(split->columns, split->column_unit, split->column_parts, column_part);
    return (Block){rows.begin, rows.end - rows.begin, columns.begin, columns.end - columns.begin};
}
