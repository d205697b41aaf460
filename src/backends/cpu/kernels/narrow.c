#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/halves.h"
#include "backends/cpu/simd/panel.h"

enum { FETCH_AHEAD_BYTES = 2048 };

// ---- Groups. `bits` is a constant wherever these are inlined. ----

typedef struct Group {
    const uint8_t *scales;
    const uint8_t *rows;
    Bits zero_points[PANEL_VECTORS];
} Group;

INLINE Group open_group(int bits, const NarrowPanel *panel, int64_t index) {
    Group group;
    group.scales = panel->data + index * narrow_group_bytes(bits, panel->group_depth) * PANEL_COLUMNS;
    group.rows = group.scales + NARROW_HEADER_BYTES * PANEL_COLUMNS;
    UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++)
        group.zero_points[v] = bits_load_bytes(group.scales + PANEL_COLUMNS * sizeof(float) + v * LANES);
    return group;
}

INLINE Vector group_scales(const Group *group, int v) {
    return vector_load(group->scales + v * sizeof(Vector));
}

// One vector of the first or the second of a pair of rows, before it is scaled.
INLINE Vector load_steps(int bits, const Group *group, const uint8_t *pair, int second, int v) {
    if (bits == 16)
        return vector_load_halves(pair + (second * PANEL_COLUMNS + v * LANES) * sizeof(uint16_t));
    Bits stored = bits_load_bytes(pair + (bits == 8 ? second * PANEL_COLUMNS : 0) + v * LANES);
    if (bits == 4)
        stored = second ? stored >> 4 : stored & 15;
    return bits_to_floats(stored - group->zero_points[v]);
}

INLINE int pair_bytes(int bits) {
    return 2 * PANEL_COLUMNS * bits / 8;
}

// ---- A panel at a time ----

// A row is stored whole, and the next one overwrites what lies beyond the width.
INLINE void widen_as(int bits, const NarrowPanel *panel, Range rows, int64_t width, float *to) {
    for (Range run; split_next_run(&rows, panel->group_depth, &run);) {
        int64_t index = run.begin / panel->group_depth;
        const Group group = open_group(bits, panel, index);
        Vector scales[PANEL_VECTORS];
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            scales[v] = group_scales(&group, v);
        uint64_t first = run.begin - index * panel->group_depth;
        for (uint64_t row = first; row < first + (run.end - run.begin); row++, to += width) {
            const uint8_t *pair = group.rows + row / 2 * pair_bytes(bits);
            UNROLL
            for (int v = 0; v < PANEL_VECTORS; v++)
                vector_store(to + v * LANES, load_steps(bits, &group, pair, (int)(row % 2), v) * scales[v]);
        }
    }
}

static void widen(const NarrowPanel *panel, int64_t first_row, int64_t rows, int64_t columns, float *to) {
    Range range = {first_row, first_row + rows};
    int64_t width = round_up(columns, LANES);
    if (panel->bits == 4)
        widen_as(4, panel, range, width, to);
    else if (panel->bits == 8)
        widen_as(8, panel, range, width, to);
    else
        widen_as(16, panel, range, width, to);
}

// ---- In registers ----

INLINE void add_row(int bits, int rows, Vector sums[][PANEL_VECTORS], const float *const *left, int64_t k,
                    const Group *group, const uint8_t *pair, int second) {
    UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++) {
        Vector steps = load_steps(bits, group, pair, second, v);
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][v] = vector_accumulate(sums[r][v], vector_splat(left[r][k + second]), steps);
    }
}

// Where there is room, the second row of each pair has sums of its own, lest it wait on the first's.
INLINE void add_group(int bits, int rows, Vector totals[][PANEL_VECTORS], const float *const *left,
                      Range depth, const Group *group) {
    const int seconds = 2 * rows <= NARROW_FEW_ROWS ? rows : 0;
    Vector sums[NARROW_FEW_ROWS][PANEL_VECTORS];
    UNROLL
    for (int i = 0; i < (rows + seconds) * PANEL_VECTORS; i++)
        sums[i / PANEL_VECTORS][i % PANEL_VECTORS] = vector_zero();
    const uint8_t *pair = group->rows;
    int64_t k = depth.begin;
    for (; k + 2 <= depth.end; k += 2, pair += pair_bytes(bits)) {
        UNROLL
        for (int byte = 0; byte < pair_bytes(bits); byte += LINE_BYTES)
            __builtin_prefetch(pair + FETCH_AHEAD_BYTES + byte);
        add_row(bits, rows, sums, left, k, group, pair, 0);
        add_row(bits, rows, sums + seconds, left, k, group, pair, 1);
    }
    if (k < depth.end)
        add_row(bits, rows, sums, left, k, group, pair, 0);
    UNROLL
    for (int i = 0; i < rows * PANEL_VECTORS; i++) {
        int r = i / PANEL_VECTORS;
        int v = i % PANEL_VECTORS;
        Vector sum = seconds > 0 ? sums[r][v] + sums[seconds + r][v] : sums[r][v];
        totals[r][v] = vector_fma(sum, group_scales(group, v), totals[r][v]);
    }
}

INLINE void add_groups(int bits, int rows, Vector totals[][PANEL_VECTORS], const float *const *left,
                       const NarrowPanel *panel, int64_t depth) {
    for (int64_t k = 0, index = 0; k < depth; k += panel->group_depth, index++) {
        const Group group = open_group(bits, panel, index);
        add_group(bits, rows, totals, left, (Range){k, MIN(k + panel->group_depth, depth)}, &group);
    }
}

// Three rows are taken as four.
INLINE void multiply_as(int bits, Vector totals[][PANEL_VECTORS], const NarrowPanel *panel,
                        const GemmPass *pass) {
    const float *left[NARROW_FEW_ROWS];
    UNROLL
    for (int r = 0; r < NARROW_FEW_ROWS; r++)
        left[r] = pass->starts[MIN(r, pass->rows - 1)] + pass->offset;
    if (pass->rows == 1)
        add_groups(bits, 1, totals, left, panel, pass->length);
    else if (pass->rows == 2)
        add_groups(bits, 2, totals, left, panel, pass->length);
    else
        add_groups(bits, NARROW_FEW_ROWS, totals, left, panel, pass->length);
}

static void multiply(const NarrowPanel *panel, const GemmPass *pass) {
    Vector totals[NARROW_FEW_ROWS][PANEL_VECTORS] = {0};
    if (panel->bits == 4)
        multiply_as(4, totals, panel, pass);
    else if (panel->bits == 8)
        multiply_as(8, totals, panel, pass);
    else
        multiply_as(16, totals, panel, pass);
    for (int64_t r = 0; r < pass->rows; r++) {
        for (int64_t column = 0; column < pass->columns; column += LANES) {
            int64_t lanes = pass->columns - column;
            Vector sum = totals[r][column / LANES];
            if (pass->bias)
                sum += vector_load_up_to(pass->bias + column, lanes);
            if (pass->addend)
                sum += vector_load_up_to(pass->addend + r * pass->addend_stride + column, lanes);
            if (pass->clamps)
                sum = vector_clamp(sum, pass->low, pass->high);
            vector_store_up_to(pass->output + r * pass->output_stride + column, sum, lanes);
        }
    }
}

const NarrowKernels ISA_NAME(narrow_kernels) = {widen, multiply};
