#include "backends/cpu/integer_gemm.h"

enum {
    MOST_ROWS = 96,
    // The staged rows share the second-level cache with a panel and the next one.
    STAGED_BYTES = 256 << 10,
    WORDS_FOR_OUTLIER = 10, // at the least
};

// ---- Packing. After the panels come the columns' sums, their zero points, and whether any is not 0. ----

static int64_t padded_depth(const Kernels *kernels, int64_t depth) {
    return round_up(depth, kernels->integer_gemm->word_depth);
}

static int64_t panel_bytes(const Kernels *kernels, int64_t depth, int64_t columns) {
    return round_up(padded_depth(kernels, depth) * round_up(columns, kernels->lanes), LINE_BYTES);
}

size_t integer_gemm_packed_bytes(const Kernels *kernels, int64_t depth, int64_t columns) {
    int64_t words = 2 * round_up(columns, kernels->lanes) + 1;
    return panel_bytes(kernels, depth, columns) + round_up(words * (int64_t)sizeof(int32_t), LINE_BYTES);
}

IntegerMatrix integer_gemm_pack(const Kernels *kernels, const IntegerSource *source,
                                const int32_t *zero_points, int step, void *memory) {
    int64_t width = round_up(source->columns, kernels->lanes);
    int32_t *sums = (int32_t *)((char *)memory + panel_bytes(kernels, source->depth, source->columns));
    kernels->integer_gemm->pack(source, memory, sums);
    bool has_zero_points = false;
    for (int64_t i = 0; i < width; i++) {
        int32_t zero_point = i < source->columns ? zero_points[i * step] - (source->is_signed ? 0 : 128) : 0;
        sums[i] -= zero_point * (int32_t)source->depth;
        sums[width + i] = zero_point;
        has_zero_points |= zero_point != 0;
    }
    sums[2 * width] = has_zero_points;
    return (IntegerMatrix){memory, source->depth, source->columns};
}

// ---- Multiplying ----

static int64_t staged_stride(const Kernels *kernels, int64_t depth) {
    int64_t bytes = depth * (kernels->integer_gemm->has_dot_product ? 1 : 2);
    return odd_lines(bytes + INTEGER_ROW_SLACK, LINE_BYTES);
}

static int64_t rows_at_once(const Kernels *kernels, int64_t depth) {
    int64_t rows = MIN(STAGED_BYTES / staged_stride(kernels, depth), MOST_ROWS);
    return round_up(rows, INTEGER_TILE_ROWS);
}

size_t integer_gemm_sum_bytes(const Kernels *kernels) {
    return (size_t)MOST_ROWS * kernels->integer_gemm->panel_columns * sizeof(int32_t);
}

static size_t outlier_bytes(const Kernels *kernels, int64_t depth) {
    int64_t words =
        kernels->integer_gemm->centre ? rows_at_once(kernels, depth) * divide_up(depth, OUTLIER_DEPTH) : 0;
    return round_up(words / WORDS_FOR_OUTLIER * (int64_t)sizeof(Outlier), LINE_BYTES);
}

// The scratch holds the sums, the staged rows and their outliers.
size_t integer_gemm_scratch_bytes(const Kernels *kernels, int64_t depth) {
    return integer_gemm_sum_bytes(kernels) + rows_at_once(kernels, depth) * staged_stride(kernels, depth) +
           outlier_bytes(kernels, depth);
}

// The forms of centred rows, from the fastest to the one that takes any bytes.
static const struct {
    IntegerForm form;
    // So far from the ends of the range lies the centre, so that a Relu's zeros are still small.
    int margin;
    // An outlier costs what the form saves on so many words: for each panel, and once to find it.
    int multiplying_words;
    int finding_words;
    int least_area; // of the right operand, to be worth a search
} centred_forms[] = {
    {FORM_JOINED, 32, 2 * WORDS_FOR_OUTLIER, 120, 128 * 64},
    {FORM_WORDS, 64, WORDS_FOR_OUTLIER, 40, 0},
    {FORM_WIDENED, 0, WORDS_FOR_OUTLIER, 0, 0},
};

static void centre_rows(const Kernels *kernels, IntegerPass *pass, Centring centring, int64_t columns) {
    int64_t panels = divide_up(columns, kernels->integer_gemm->panel_columns);
    int64_t words = pass->rows * divide_up(pass->depth, OUTLIER_DEPTH);
    centring.outliers = (Outlier *)(centring.staged + rows_at_once(kernels, pass->depth) * centring.stride);
    pass->outlier_count = -1;
    for (int i = 0; pass->outlier_count < 0; i++) {
        if (pass->depth * columns < centred_forms[i].least_area)
            continue;
        centring.form = centred_forms[i].form;
        centring.centre = CLAMP(pass->left_zero_point, INT8_MIN + centred_forms[i].margin,
                                INT8_MAX - centred_forms[i].margin);
        centring.most_outliers =
            words * panels / (centred_forms[i].multiplying_words * panels + centred_forms[i].finding_words);
        pass->outlier_count = kernels->integer_gemm->centre(&centring);
    }
    pass->form = centring.form;
    pass->outliers = centring.outliers;
    pass->left_zero_point -= centring.centre;
}

// Pixels are evenly spaced only within a row of the image.
static void multiply_strips(const IntegerGemmKernels *own, IntegerPass pass, const IntegerWindows *windows,
                            int64_t first_pixel) {
    pass.form = FORM_SEGMENTED;
    pass.segments = windows->rows;
    pass.segment_stride = windows->row_stride;
    pass.depth = windows->row_depth;
    int64_t pixel = first_pixel - windows->first_pixel;
    const uint8_t *strip = pass.left + pixel / windows->width * windows->strip_stride;
    for (int64_t x = pixel % windows->width, left = pass.rows; left > 0; left -= pass.rows, x = 0) {
        pass.left = strip + x * pass.left_stride;
        pass.rows = MIN(windows->width - x, left);
        own->multiply(&pass);
        pass.sums += pass.rows * own->panel_columns;
        strip += windows->strip_stride;
    }
}

static void multiply_panels(const IntegerGemm *gemm, Block block, const Staging *staged,
                            const IntegerWindows *windows, int32_t *sums) {
    const Kernels *kernels = gemm->kernels;
    const IntegerGemmKernels *own = kernels->integer_gemm;
    const IntegerMatrix *right = &gemm->right;
    const int8_t *panels = right->data;
    int64_t depth = padded_depth(kernels, right->depth);
    int64_t width = round_up(right->columns, kernels->lanes);
    const int32_t *column_sums =
        (const int32_t *)(panels + panel_bytes(kernels, right->depth, right->columns));
    int32_t row_sums[MOST_ROWS];
    bool has_zero_points = column_sums[2 * width];
    IntegerPass pass = {staged->to,
                        staged->to_stride,
                        block.rows,
                        right->depth,
                        .left_zero_point = integer_gemm_coding(kernels, gemm->left_coding).zero_point,
                        .row_sums = row_sums,
                        .sums = sums};
    if (own->centre)
        centre_rows(kernels, &pass,
                    (Centring){staged->to, staged->to_stride, block.rows, right->depth, .row_sums = row_sums},
                    block.columns);
    else if (has_zero_points)
        own->sum_rows(staged->to, staged->to_stride, block.rows, right->depth, row_sums);
    int64_t element_size = gemm->rescale.gives_floats ? sizeof(float) : 1;
    int64_t end = block.column + block.columns;
    for (int64_t column = block.column; column < end; column += own->panel_columns) {
        int64_t place = gemm->first_column + column;
        pass.columns = MIN(own->panel_columns, end - column);
        pass.panel = panels + column * depth;
        pass.upcoming = panels + (column + pass.columns < end ? column + pass.columns : block.column) * depth;
        pass.bias = gemm->bias ? gemm->bias + place : NULL;
        pass.column_sums = column_sums + column;
        pass.right_zero_points = has_zero_points ? column_sums + width + column : NULL;
        if (windows)
            multiply_strips(own, pass, windows, block.row);
        else
            own->multiply(&pass);
        char *output = (char *)gemm->output + (block.row * gemm->output_stride + place) * element_size;
        kernels->integer->rescale(&gemm->rescale, &(Sums){sums, own->panel_columns, block.rows, pass.columns,
                                                          place, output, gemm->output_stride});
    }
}

void integer_gemm_multiply_staged(const IntegerGemm *gemm, Block block, Stager stager, const void *context,
                                  void *scratch) {
    const Kernels *kernels = gemm->kernels;
    const Staging blank = {.flip = integer_gemm_coding(kernels, gemm->left_coding).flip,
                           .to = (uint8_t *)scratch + integer_gemm_sum_bytes(kernels),
                           .to_stride = staged_stride(kernels, gemm->right.depth)};
    int64_t parts = divide_up(block.rows, rows_at_once(kernels, gemm->right.depth));
    for (int64_t part = 0; part < parts; part++) {
        Range rows = split_range(block.rows, INTEGER_TILE_ROWS, parts, part);
        Block piece = {block.row + rows.begin, rows.end - rows.begin, block.column, block.columns};
        stager(context, (Range){piece.row, piece.row + piece.rows}, &blank);
        multiply_panels(gemm, piece, &blank, NULL, scratch);
    }
}

void integer_gemm_multiply_windows(const IntegerGemm *gemm, Block block, const IntegerWindows *windows,
                                   void *scratch) {
    const Staging staged = {.to = windows->data, .to_stride = windows->pixel_stride};
    int64_t most = windows->width <= MOST_ROWS ? MOST_ROWS - MOST_ROWS % windows->width : MOST_ROWS;
    for (int64_t row = block.row, end = row + block.rows; row < end; row += most)
        multiply_panels(gemm, (Block){row, MIN(most, end - row), block.column, block.columns}, &staged,
                        windows, scratch);
}

static void stage_matrix(const void *context, Range rows, const Staging *blank) {
    const IntegerGemm *gemm = context;
    Staging staging = *blank;
    staging.from = gemm->left + rows.begin * gemm->left_stride;
    staging.from_stride = gemm->left_stride;
    staging.end = gemm->left + (gemm->rows - 1) * gemm->left_stride + gemm->right.depth;
    staging.rows = rows.end - rows.begin;
    staging.length = gemm->right.depth;
    gemm->kernels->integer_gemm->stage(&staging);
}

void integer_gemm_multiply(const IntegerGemm *gemm, Block block, void *scratch) {
    integer_gemm_multiply_staged(gemm, block, stage_matrix, gemm, scratch);
}

// ---- Splitting ----

GemmSplit integer_gemm_split(const Kernels *kernels, int64_t rows, int64_t depth, int64_t columns,
                             int threads) {
    enum { MEMORY_BOUND_ROWS = 3, RESCALING_DEPTH = 16 };
    double cycles = (double)MAX(rows, MEMORY_BOUND_ROWS) * (double)(depth + RESCALING_DEPTH) *
                    (double)columns / (kernels->lanes * (kernels->integer_gemm->has_dot_product ? 8 : 4));
    return gemm_split_staged(
        (GemmSplit){rows, columns, INTEGER_TILE_ROWS, kernels->integer_gemm->panel_columns}, cycles, threads);
}
