#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/fold.h"
#include "backends/cpu/simd/functions.h"

typedef struct Row {
    const float *from;
    const float *mask;
    float *to;
    float largest;
} Row;

static inline Vector find_largest(const void *context, Vector total, int64_t index, int64_t lanes) {
    const Row *row = context;
    Vector x = vector_load_up_to(row->from + index, lanes);
    return vector_max(total, vector_first_lanes(x, lanes, -INFINITY));
}

static inline Vector mask_and_find_largest(const void *context, Vector total, int64_t index, int64_t lanes) {
    const Row *row = context;
    Vector x = vector_load_up_to(row->from + index, lanes) + vector_load_up_to(row->mask + index, lanes);
    vector_store_up_to(row->to + index, x, lanes);
    return vector_max(total, vector_first_lanes(x, lanes, -INFINITY));
}

INLINE Vector weight_at(const Row *row, int64_t index, int64_t lanes) {
    Vector x = vector_load_up_to(row->from + index, lanes) - row->largest;
    return vector_weight(vector_first_lanes(x, lanes, -INFINITY));
}

INLINE Vector add_weights(const void *context, Vector total, int64_t index, int64_t lanes) {
    return total + weight_at(context, index, lanes);
}

INLINE Vector keep_weights(const void *context, Vector total, int64_t index, int64_t lanes) {
    const Row *row = context;
    Vector weight = weight_at(row, index, lanes);
    vector_store_up_to(row->to + index, weight, lanes);
    return total + weight;
}

INLINE float largest_of(FoldStep step, const Row *row, int64_t count) {
    return vector_largest(fold(step, fold_max, -INFINITY, row, 0, count));
}

static void softmax_row(Row row, int64_t length) {
    float share = 1 / (float)fold_sum(keep_weights, &row, length);
    for (int64_t i = 0; i < length; i += LANES)
        vector_store_up_to(row.to + i, vector_load_up_to(row.to + i, length - i) * share, length - i);
}

static void log_softmax_row(Row row, int64_t length) {
    float log_sum = logf((float)fold_sum(add_weights, &row, length));
    for (int64_t i = 0; i < length; i += LANES) {
        Vector x = vector_load_up_to(row.from + i, length - i) - row.largest;
        vector_store_up_to(row.to + i, x - log_sum, length - i);
    }
}

static void along_rows(const float *from, float *to, int64_t rows, int64_t length, bool is_log) {
    for (int64_t i = 0; i < rows; i++) {
        Row row = {from + i * length, .to = to + i * length};
        row.largest = largest_of(find_largest, &row, length);
        if (is_log)
            log_softmax_row(row, length);
        else
            softmax_row(row, length);
    }
}

static Vector vector_log_by_lanes(Vector x) {
    float lanes[LANES];
    vector_store(lanes, x);
    for (int i = 0; i < LANES; i++)
        lanes[i] = logf(lanes[i]);
    return vector_load(lanes);
}

INLINE void down_lanes(const float *from, float *to, int64_t stride, int64_t length, int64_t lanes,
                       bool is_log) {
    int64_t end = length * stride;
    Vector largest = vector_splat(-INFINITY);
    for (int64_t at = 0; at < end; at += stride)
        largest = vector_max(largest, vector_load_up_to(from + at, lanes));
    // What each addition rounds away is carried to the next, since a column has only one total.
    Vector sum = vector_zero();
    Vector excess = vector_zero();
    for (int64_t at = 0; at < end; at += stride) {
        Vector shifted = vector_load_up_to(from + at, lanes) - largest;
        Vector weight = vector_weight(shifted);
        vector_store_up_to(to + at, is_log ? shifted : weight, lanes);
        Vector next = sum + (weight - excess);
        excess = (next - sum) - (weight - excess);
        sum = next;
    }
    Vector change = is_log ? vector_log_by_lanes(sum) : 1.0F / sum;
    for (int64_t at = 0; at < end; at += stride) {
        Vector x = vector_load_up_to(to + at, lanes);
        vector_store_up_to(to + at, is_log ? x - change : x * change, lanes);
    }
}

static void down_columns(const float *from, float *to, int64_t stride, int64_t length, int64_t columns,
                         bool is_log) {
    int64_t column = 0;
    for (; column + LANES <= columns; column += LANES)
        down_lanes(from + column, to + column, stride, length, LANES, is_log);
    if (column < columns)
        down_lanes(from + column, to + column, stride, length, columns - column, is_log);
}

static float weigh(float *scores, const float *mask, int64_t count) {
    Row row = {scores, mask, scores};
    row.largest =
        mask ? largest_of(mask_and_find_largest, &row, count) : largest_of(find_largest, &row, count);
    return row.largest == -INFINITY ? 0 : (float)fold_sum(keep_weights, &row, count);
}

const SoftmaxKernels ISA_NAME(softmax_kernels) = {along_rows, down_columns, weigh};
