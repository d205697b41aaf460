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
    if (right->columns - column < width)
        width = round_up(right->columns - column, gemm->kernels->lanes);
    return right->data + column * right->depth + depth * width;
}

// The first sweep adds the bias and the residual, and each later one adds the output so far.
static void sweep_columns(const Gemm *gemm, Block block, Sweep sweep, GemmPass *pass) {
    const Kernels *kernels = gemm->kernels;
    int64_t end = block.column + block.columns;
    int64_t next_depth = sweep.depth + pass->segments * pass->length;
    pass->clamps = sweep.is_last && epilogue_clamps(&gemm->epilogue);
    for (int64_t column = block.column; column < end; column += pass->columns) {
        Epilogue epilogue = epilogue_at(&gemm->epilogue, block.row, column);
        pass->columns = pass_columns(kernels->gemm, block.rows, end - column);
        pass->panel = panel_at(gemm, sweep.depth, column);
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
        kernels->gemm->multiply(pass);
        if (sweep.is_last && epilogue_needs_finish(&epilogue))
            kernels->activation->finish(&epilogue, pass->output, gemm->output_stride, block.rows,
                                        pass->columns);
    }
}

// A sweep takes several short segments, or a piece of a long one.
void gemm_multiply_gathered(const Gemm *gemm, Block block, GatheredRows left) {
    int64_t length = gemm->right.depth / left.segments;
    int64_t pieces = MAX(divide_up(length, PASS_DEPTH), 1);
    int64_t bundles = divide_up(left.segments, MAX(PASS_DEPTH / MAX(length, 1), 1));
    GemmPass pass = {
        .rows = block.rows,
        .panel_stride = gemm->right.depth * gemm->kernels->gemm->panel_columns,
        .low = gemm->epilogue.activation.alpha,
        .high = gemm->epilogue.activation.beta,
        .output_stride = gemm->output_stride,
    };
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

// Every thread reads the whole of one operand, so the larger is the one to share out.
GemmSplit gemm_split(const Kernels *kernels, int64_t rows, int64_t depth, int64_t columns, int threads) {
    // With fewer rows than this, a block waits for its weights rather than for its arithmetic.
    enum { LEAST_ROWS = 24, MEMORY_BOUND_ROWS = 4 };
    GemmSplit split = {rows, columns, GEMM_TILE_ROWS, pass_columns(kernels->gemm, rows, INT64_MAX)};
    int64_t column_units = divide_up(columns, split.column_unit);
    int64_t most_row_parts = divide_up(rows, LEAST_ROWS);
    double cycles =
        (double)MAX(rows, MEMORY_BOUND_ROWS) * (double)(depth + 8) * (double)columns / (2 * kernels->lanes);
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
