#include <math.h>
#include <stdio.h>

#include "backends/cpu/gemm.h"
#include "kernels/harness.h"

enum { MOST_KEYS = 3 * ATTENTION_BLOCK_KEYS };

typedef struct Case {
    const Kernels *kernels;
    GemmSource queries;
    const float *mask_rows[ATTENTION_MOST_QUERIES];
    AttentionPanel panel;
} Case;

static MatrixView random_matrix(Harness *harness, int64_t rows, int64_t columns) {
    int64_t stride = columns + harness_between(harness, 0, 2);
    return (MatrixView){harness_floats(harness, (rows - 1) * stride + columns), stride, rows, columns};
}

static Case random_case(Harness *harness, int64_t count, int64_t keys, int64_t key_width, int64_t width) {
    const Kernels *kernels = harness->kernels;
    int64_t columns = kernels->gemm->panel_columns;
    MatrixView queries = random_matrix(harness, count, key_width);
    Case test = {kernels, {queries.data, key_width, count, queries.stride, true, .scale = 1}};
    float *packed = harness_floats(harness, gemm_packed_floats(kernels, key_width, count));
    test.panel = (AttentionPanel){
        .queries = gemm_pack(kernels, &test.queries, packed).data,
        .count = count,
        .keys = random_matrix(harness, keys, key_width),
        .values = random_matrix(harness, keys, width),
        .first_visible = keys,
        .output = harness_floats(harness, count * width),
        .output_stride = width,
        .sums = harness_floats(harness, columns),
        .scratch = harness_bytes(harness, (ATTENTION_BLOCK_KEYS + width) * columns * sizeof(float)),
    };
    return test;
}

// Each row hides some of the first keys, perhaps whole blocks of them, or all.
static void add_masks(Harness *harness, Case *test, int64_t rows) {
    int64_t keys = test->panel.keys.rows;
    for (int64_t i = 0; i < rows; i++) {
        float *row = harness_floats(harness, keys);
        for (int64_t key = harness_between(harness, -keys, keys) - 1; key >= 0; key--)
            row[key] = -INFINITY;
        test->mask_rows[i] = row;
    }
    test->panel.mask_rows = test->mask_rows;
    test->panel.mask_row_count = rows;
}

static void compare_query(const Case *test, int64_t query) {
    const AttentionPanel *panel = &test->panel;
    const float *features = (const float *)test->queries.data + query * test->queries.stride;
    int64_t visible = MIN(panel->keys.rows, panel->first_visible + query);
    double weights[MOST_KEYS];
    double sum = 0;
    for (int64_t key = 0; key < visible; key++) {
        double score = panel->mask_row_count ? panel->mask_rows[query % panel->mask_row_count][key] : 0;
        for (int64_t i = 0; i < panel->keys.columns; i++)
            score += (double)features[i] * panel->keys.data[key * panel->keys.stride + i];
        weights[key] = exp(score);
        sum += weights[key];
    }
    assert_int_equal(panel->sums[query] == 0, sum == 0);
    for (int64_t i = 0; sum > 0 && i < panel->values.columns; i++) {
        double mixed = 0;
        for (int64_t key = 0; key < visible; key++)
            mixed += weights[key] * panel->values.data[key * panel->values.stride + i];
        harness_compare("attention", i, panel->output[query * panel->output_stride + i], mixed / sum, 2e-6,
                        0);
    }
}

void check_attention(Harness *harness) {
    for (int i = 0; i < 60; i++) {
        int64_t count = harness_between(harness, 1, harness->kernels->gemm->panel_columns);
        int64_t keys = harness_between(harness, 1, i < 30 ? 20 : MOST_KEYS);
        Case test = random_case(harness, count, keys, harness_between(harness, 1, 20),
                                harness_between(harness, 1, 40));
        add_masks(harness, &test, i % 3 == 2 ? count : i % 3);
        if (i % 2)
            test.panel.first_visible = harness_between(harness, 1, keys);
        harness->kernels->attention->attend(&test.panel);
        for (int64_t query = 0; query < count; query++)
            compare_query(&test, query);
        arena_reset(harness->arena);
    }
}

static void run_case(void *context) {
    const Case *test = context;
    test->kernels->attention->attend(&test->panel);
}

void time_attention(Harness *harness) {
    static const int sizes[][2] = {{128, 32}, {128, 64}, {1500, 64}};
    int count = harness->kernels->gemm->panel_columns;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        Case test = random_case(harness, count, sizes[i][0], sizes[i][1], sizes[i][1]);
        char label[80];
        snprintf(label, sizeof label, "attention to %d keys of %d", sizes[i][0], sizes[i][1]);
        harness_time(harness, label, 4.0 * count * sizes[i][0] * sizes[i][1], "FLOP", run_case, &test);
        arena_reset(harness->arena);
    }
}
