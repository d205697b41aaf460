// The kernels that work along rows: normalization, softmax, reduction and products with a vector.
#include <math.h>

#include "kernels/harness.h"

enum { TRIALS = 150, TIMED_ROWS = 64, TIMED_COLUMNS = 384 };

static MatrixView random_matrix(Harness *harness, int64_t most_padding) {
    int64_t rows = harness_between(harness, 1, harness_between(harness, 0, 3) ? 9 : 70);
    int64_t columns = harness_between(harness, 1, harness_between(harness, 0, 1) ? 20 : 200);
    int64_t stride = columns + harness_between(harness, 0, most_padding);
    return (MatrixView){harness_floats(harness, (rows - 1) * stride + columns), stride, rows, columns};
}

// A row or a column.
typedef struct Line {
    const float *data;
    int64_t step;
    int64_t length;
} Line;

static Line line_of(MatrixView matrix, bool is_row, int64_t index) {
    if (is_row)
        return (Line){matrix.data + index * matrix.stride, 1, matrix.columns};
    return (Line){matrix.data + index, matrix.stride, matrix.rows};
}

static double reference_reduction(ReductionKind kind, Line line, double center) {
    double total = kind == REDUCE_MAX || kind == REDUCE_MIN ? line.data[0] : 0;
    for (int64_t i = 0; i < line.length; i++) {
        double x = line.data[i * line.step];
        double next[] = {total + x, total + fabs(x), total + (x - center) * (x - center), fmax(total, x),
                         fmin(total, x)};
        total = next[kind];
    }
    return total;
}

// ---- Normalization ----

static void check_layer_row(const LayerNorm *norm, int64_t at, float *sums) {
    for (int64_t i = 0; i < norm->length; i++)
        sums[i] = norm->input[at + i] + (norm->addend ? norm->addend[at + i] : 0);
    Line line = {sums, 1, norm->length};
    double mean = norm->centers ? reference_reduction(REDUCE_SUM, line, 0) / (double)line.length : 0;
    double variance = reference_reduction(REDUCE_SQUARES, line, mean) / (double)line.length;
    for (int64_t i = 0; i < norm->length; i++) {
        double expected = (sums[i] - mean) / sqrt(variance + norm->epsilon) * norm->scale[i];
        harness_compare("layer", at + i, norm->output[at + i], expected + (norm->bias ? norm->bias[i] : 0),
                        2e-6, 1e-6);
    }
}

void check_normalization(Harness *harness) {
    const NormalizationKernels *kernels = harness->kernels->normalization;
    for (int trial = 0; trial < TRIALS; trial++, arena_reset(harness->arena)) {
        MatrixView x = random_matrix(harness, 0);
        int64_t count = x.rows * x.columns;
        ChannelAffine affine = {harness_floats(harness, x.columns), harness_floats(harness, x.columns),
                                harness_floats(harness, x.columns)};
        float *to = harness_floats(harness, count);
        const float *addend = trial & 1 ? harness_floats(harness, count) : NULL;
        LayerNorm norm = {x.data, addend,    affine.gains, trial & 2 ? affine.biases : NULL,
                          to,     x.columns, 0.01F,        trial & 4};
        kernels->layer(&norm, (Range){0, x.rows});
        float *sums = harness_floats(harness, x.columns);
        for (int64_t at = 0; at < count; at += x.columns)
            check_layer_row(&norm, at, sums);

        if (trial & 1)
            kernels->by_row(affine, x.data, to, count);
        else
            kernels->by_column(affine, x.data, to, x.rows, x.columns);
        for (int64_t i = 0; i < count; i++) {
            int64_t channel = trial & 1 ? 0 : i % x.columns;
            double deviation = (double)x.data[i] - affine.means[channel];
            harness_compare("affine", i, to[i], deviation * affine.gains[channel] + affine.biases[channel],
                            1e-6, 0);
        }
    }
}

// ---- Softmax ----

static void check_weights(Line scores, const float *weights, float scale, bool is_log) {
    double sum = 0;
    for (int64_t i = 0; i < scores.length; i++)
        sum += exp((double)scores.data[i * scores.step]);
    for (int64_t i = 0; i < scores.length; i++) {
        double weight = exp((double)scores.data[i * scores.step]) / sum;
        harness_compare("softmax", i, weights[i * scores.step] * scale, is_log ? log(weight) : weight,
                        is_log ? 1e-6 : 0, 2e-6);
    }
}

void check_softmax(Harness *harness) {
    const SoftmaxKernels *kernels = harness->kernels->softmax;
    for (int trial = 0; trial < TRIALS; trial++, arena_reset(harness->arena)) {
        bool is_log = trial & 1;
        bool is_by_rows = trial & 2;
        MatrixView x = random_matrix(harness, is_by_rows ? 0 : 3);
        float *to = harness_floats(harness, (x.rows - 1) * x.stride + x.columns);
        if (is_by_rows)
            kernels->rows(x.data, to, x.rows, x.columns, is_log);
        else
            kernels->columns(x.data, to, x.stride, x.rows, x.columns, is_log);
        for (int64_t i = 0; i < (is_by_rows ? x.rows : x.columns); i++) {
            Line line = line_of(x, is_by_rows, i);
            check_weights(line, to + (line.data - x.data), 1, is_log);
        }

        float *scores = harness_floats(harness, x.columns);
        const float *mask = trial & 1 ? harness_floats(harness, x.columns) : NULL;
        for (int64_t i = 0; i < x.columns; i++)
            to[i] = scores[i] + (mask ? mask[i] : 0);
        float sum = kernels->weigh(scores, mask, x.columns);
        check_weights((Line){to, 1, x.columns}, scores, 1 / sum, false);
    }
}

// ---- Reduction ----

static void check_blend(Harness *harness, MatrixView x) {
    enum { ROWS = 4, TAPS = 8 };
    static const int64_t starts[ROWS + 1] = {0, 1, 3, 7, TAPS};
    int64_t sources[TAPS];
    for (int tap = 0; tap < TAPS; tap++)
        sources[tap] = harness_between(harness, 0, x.rows - 1);
    Blend blend = {starts, sources, harness_floats(harness, TAPS), x.columns};
    float *to = harness_floats(harness, ROWS * x.columns);
    harness->kernels->reduction->blend(&blend, x.data, to, (Range){0, ROWS});
    for (int64_t i = 0; i < ROWS * x.columns; i++) {
        double sum = 0;
        for (int64_t tap = starts[i / x.columns]; tap < starts[i / x.columns + 1]; tap++)
            sum += (double)blend.weights[tap] * x.data[sources[tap] * x.columns + i % x.columns];
        harness_compare("blend", i, to[i], sum, 1e-6, 0);
    }
}

void check_reduction(Harness *harness) {
    const ReductionKernels *kernels = harness->kernels->reduction;
    for (int trial = 0; trial < TRIALS; trial++, arena_reset(harness->arena)) {
        ReductionKind kind = trial % REDUCTION_KIND_COUNT;
        bool is_by_rows = trial & 1;
        MatrixView x = random_matrix(harness, 3);
        int64_t count = is_by_rows ? x.rows : x.columns;
        Reduction reduction = {x, harness_floats(harness, count), 0.5F,
                               trial & 2 ? harness_floats(harness, count) : NULL};
        (is_by_rows ? kernels->along_rows : kernels->down_columns)[kind](&reduction);
        for (int64_t i = 0; i < count; i++) {
            double center = reduction.centers ? reduction.centers[i] : 0;
            harness_compare("reduction", i, reduction.results[i],
                            reference_reduction(kind, line_of(x, is_by_rows, i), center) / 2, 5e-6, 1e-6);
        }
        check_blend(harness, random_matrix(harness, 0));
    }
}

// ---- Products with a vector ----

void check_matvec(Harness *harness) {
    const MatvecKernels *kernels = harness->kernels->matvec;
    for (int trial = 0; trial < TRIALS; trial++, arena_reset(harness->arena)) {
        bool dots = trial & 1;
        MatrixView x = random_matrix(harness, 3);
        int64_t count = dots ? x.rows : x.columns;
        const float *vector = harness_floats(harness, dots ? x.columns : x.rows);
        float *to = harness_floats(harness, count);
        (dots ? kernels->dot_rows : kernels->mix_rows)(&x, vector, 0.5F, to);
        for (int64_t i = 0; i < count; i++) {
            Line line = line_of(x, dots, i);
            double sum = 0;
            for (int64_t k = 0; k < line.length; k++)
                sum += (double)line.data[k * line.step] * vector[k];
            harness_compare("matvec", i, to[i], sum / 2, 5e-6, 1e-6);
        }
    }
}

// ---- Timing ----

typedef struct Timed {
    const Kernels *kernels;
    MatrixView x;
    float *to;
} Timed;

static void time_rows(Harness *harness, const char *label, void (*run)(void *context)) {
    int64_t count = TIMED_ROWS * TIMED_COLUMNS;
    Timed timed = {harness->kernels,
                   {harness_floats(harness, count), TIMED_COLUMNS, TIMED_ROWS, TIMED_COLUMNS},
                   harness_floats(harness, count)};
    harness_time(harness, label, (double)count, "element", run, &timed);
}

static void run_layer(void *context) {
    const Timed *timed = context;
    const float *x = timed->x.data;
    timed->kernels->normalization->layer(&(LayerNorm){x, NULL, x, x, timed->to, TIMED_COLUMNS, 1e-5F, true},
                                         (Range){0, TIMED_ROWS});
}

static void run_softmax(void *context) {
    const Timed *timed = context;
    timed->kernels->softmax->rows(timed->x.data, timed->to, TIMED_ROWS, TIMED_COLUMNS, false);
}

static void run_row_sums(void *context) {
    const Timed *timed = context;
    timed->kernels->reduction->along_rows[REDUCE_SUM](&(Reduction){timed->x, timed->to, 1});
}

static void run_column_sums(void *context) {
    const Timed *timed = context;
    timed->kernels->reduction->down_columns[REDUCE_SUM](&(Reduction){timed->x, timed->to, 1});
}

static void run_dots(void *context) {
    const Timed *timed = context;
    timed->kernels->matvec->dot_rows(&timed->x, timed->x.data, 1, timed->to);
}

static void run_mix(void *context) {
    const Timed *timed = context;
    timed->kernels->matvec->mix_rows(&timed->x, timed->x.data, 1, timed->to);
}

void time_normalization(Harness *harness) {
    time_rows(harness, "layer norm", run_layer);
}

void time_softmax(Harness *harness) {
    time_rows(harness, "softmax", run_softmax);
}

void time_reduction(Harness *harness) {
    time_rows(harness, "sums of rows", run_row_sums);
    time_rows(harness, "sums of columns", run_column_sums);
}

void time_matvec(Harness *harness) {
    time_rows(harness, "matrix times vector", run_dots);
    time_rows(harness, "vector times matrix", run_mix);
}
