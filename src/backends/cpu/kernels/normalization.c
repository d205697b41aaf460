#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/fold.h"

typedef struct Row {
    const float *from;
    const float *addend;
    float *to;
    float mean;
} Row;

static inline Vector add_elements(const void *context, Vector total, int64_t index, int64_t lanes) {
    const Row *row = context;
    return total + vector_load_up_to(row->from + index, lanes);
}

static inline Vector add_and_keep(const void *context, Vector total, int64_t index, int64_t lanes) {
    const Row *row = context;
    Vector x = vector_load_up_to(row->from + index, lanes) + vector_load_up_to(row->addend + index, lanes);
    vector_store_up_to(row->to + index, x, lanes);
    return total + x;
}

static inline Vector add_squares(const void *context, Vector total, int64_t index, int64_t lanes) {
    const Row *row = context;
    Vector deviation = vector_first_lanes(vector_load_up_to(row->from + index, lanes) - row->mean, lanes, 0);
    return vector_fma(deviation, deviation, total);
}

INLINE void scale_lanes(const LayerNorm *norm, const Row *row, float gain, int64_t index, int64_t lanes) {
    Vector x = (vector_load_up_to(row->from + index, lanes) - row->mean) * gain;
    Vector bias = norm->bias ? vector_load_up_to(norm->bias + index, lanes) : vector_zero();
    x = vector_fma(x, vector_load_up_to(norm->scale + index, lanes), bias);
    vector_store_up_to(row->to + index, x, lanes);
}

static void layer(const LayerNorm *shared, Range rows) {
    LayerNorm norm = *shared;
    double share = 1 / (double)norm.length;
    for (int64_t at = rows.begin * norm.length; at < rows.end * norm.length; at += norm.length) {
        Row row = {norm.input + at, .to = norm.output + at};
        double sum = 0;
        if (norm.addend) {
            row.addend = norm.addend + at;
            sum = fold_sum(add_and_keep, &row, norm.length);
            row.from = row.to;
        } else if (norm.centers) {
            sum = fold_sum(add_elements, &row, norm.length);
        }
        row.mean = norm.centers ? (float)(sum * share) : 0;
        float gain = 1 / sqrtf((float)(fold_sum(add_squares, &row, norm.length) * share) + norm.epsilon);
        int64_t index = 0;
        for (; index + LANES <= norm.length; index += LANES)
            scale_lanes(&norm, &row, gain, index, LANES);
        if (index < norm.length)
            scale_lanes(&norm, &row, gain, index, norm.length - index);
    }
}

INLINE void affine_lanes(ChannelAffine affine, const float *from, float *to, int64_t index, int64_t lanes) {
    Vector x = vector_load_up_to(from + index, lanes) - vector_load_up_to(affine.means + index, lanes);
    x = vector_fma(x, vector_load_up_to(affine.gains + index, lanes),
                   vector_load_up_to(affine.biases + index, lanes));
    vector_store_up_to(to + index, x, lanes);
}

static void by_column(ChannelAffine affine, const float *from, float *to, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++, from += columns, to += columns) {
        int64_t index = 0;
        for (; index + LANES <= columns; index += LANES)
            affine_lanes(affine, from, to, index, LANES);
        if (index < columns)
            affine_lanes(affine, from, to, index, columns - index);
    }
}

static void by_row(ChannelAffine affine, const float *from, float *to, int64_t count) {
    float mean = *affine.means;
    Vector gain = vector_splat(*affine.gains);
    Vector bias = vector_splat(*affine.biases);
    for (int64_t i = 0; i < count; i += LANES) {
        Vector x = vector_load_up_to(from + i, count - i) - mean;
        vector_store_up_to(to + i, vector_fma(x, gain, bias), count - i);
    }
}

const NormalizationKernels ISA_NAME(normalization_kernels) = {layer, by_column, by_row};
