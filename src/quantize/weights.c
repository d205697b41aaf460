#include "quantize/weights.h"

#include <float.h>
#include <math.h>

#include "graph/constant.h"
#include "graph/convert.h"

enum { UNSIGNED_ZERO = 128 };

// Half of an int32 is left for the sum of the products.
#define LARGEST_BIAS_STEPS 0x1p30
// Runtimes refuse the tiny scales of channels that training has switched off.
#define LEAST_SHARE_OF_PEAK 1e-5F

// The weights as [outer, length, inner], and where each has its scale.
typedef struct Tiling {
    int64_t outer_count;
    int64_t length;
    int64_t inner_count;
    int64_t block_size;
    int64_t outer_stride;
    int64_t block_stride;
    int64_t inner_stride;
    Shape scales;
} Tiling;

static Tiling tiling_of(const Shape *shape, WeightForm form) {
    if (form.axis == ONE_SCALE)
        return (Tiling){1, 1, shape_count(shape), 1, .scales = SHAPE_SCALAR};
    int64_t outer = shape_product(shape, 0, form.axis);
    int64_t length = shape->dims[form.axis];
    int64_t inner = shape_product(shape, form.axis + 1, shape->rank);
    if (form.block_size == 0 && inner == 1)
        return (Tiling){outer, 1, length, 1, .inner_stride = 1, .scales = SHAPE(length)};
    if (form.block_size == 0)
        return (Tiling){outer, length, inner, 1, .block_stride = 1, .scales = SHAPE(length)};
    int64_t blocks = divide_up(length, form.block_size);
    Tiling tiling = {outer, length, inner, form.block_size, blocks * inner, inner, 1, *shape};
    tiling.scales.dims[form.axis] = blocks;
    return tiling;
}

static int64_t first_scale_of_row(const Tiling *tiling, int64_t row) {
    return row / tiling->length * tiling->outer_stride +
           row % tiling->length / tiling->block_size * tiling->block_stride;
}

static void find_peaks(const Tiling *tiling, const float *reals, float *peaks) {
    for (int64_t row = 0; row < tiling->outer_count * tiling->length; row++, reals += tiling->inner_count) {
        float *row_peaks = peaks + first_scale_of_row(tiling, row);
        float peak = *row_peaks;
        for (int64_t i = 0; i < tiling->inner_count && tiling->inner_stride == 0; i++)
            peak = MAX(peak, fabsf(reals[i]));
        *row_peaks = peak;
        for (int64_t i = 0; i < tiling->inner_count && tiling->inner_stride == 1; i++)
            row_peaks[i] = MAX(row_peaks[i], fabsf(reals[i]));
    }
}

static int64_t kernel_index(const Shape *shape, int filter_axis, int64_t filter, int64_t channel) {
    return filter_axis ? channel * shape->dims[1] + filter : filter * shape->dims[1] + channel;
}

// Without VNNI, ONNX Runtime adds its products two by two in 16 bits, channel after channel, and saturates.
// Ruling that out costs about half a bit, where the usual 7-bit weights cost a whole one.
static void raise_peaks_to_pairs(const Shape *shape, const float *reals, WeightForm form, float *peaks) {
    int64_t taps = shape_product(shape, 2, shape->rank);
    for (int64_t filter = 0; filter < shape->dims[form.filter_axis]; filter++) {
        float peak = 0;
        float previous = 0;
        bool is_second = false;
        for (int64_t tap = 0; tap < taps; tap++) {
            for (int64_t channel = 0; channel < shape->dims[!form.filter_axis]; channel++) {
                float real = reals[taps * kernel_index(shape, form.filter_axis, filter, channel) + tap];
                peak = MAX(peak, fabsf(real));
                peak = MAX(peak, is_second ? fabsf(real + previous) : 0);
                previous = real;
                is_second = !is_second;
            }
        }
        float *shared = &peaks[form.axis == ONE_SCALE ? 0 : filter];
        *shared = MAX(*shared, MIN(peak, FLT_MAX));
    }
}

static void scale_peaks(float *peaks, int64_t count, WeightForm form) {
    float highest = 0;
    for (int64_t i = 0; i < count; i++)
        highest = MAX(highest, peaks[i]);
    float least = highest > FLT_EPSILON * FLT_EPSILON ? highest * LEAST_SHARE_OF_PEAK : FLT_EPSILON;
    float steps = form.dtype == RABBET_INT4 ? 7 : INT8_MAX;
    for (int64_t i = 0; i < count; i++)
        peaks[i] = MAX(peaks[i], least) / steps;
    for (int64_t i = 0; form.bias && i < tensor_count(&form.bias->tensor); i++) {
        float needed =
            (float)(fabs(tensor_float(&form.bias->tensor, i)) / form.input_scale / LARGEST_BIAS_STEPS);
        peaks[i % count] = MAX(peaks[i % count], needed);
    }
}

static void round_rows(const Tiling *tiling, const float *reals, const float *scales, int zero,
                       uint8_t *bytes) {
    int64_t width = tiling->inner_count;
    int64_t stride = tiling->inner_stride;
    for (int64_t row = 0; row < tiling->outer_count * tiling->length; row++, reals += width, bytes += width) {
        const float *row_scales = scales + first_scale_of_row(tiling, row);
        for (int64_t i = 0; i < width; i++)
            bytes[i] = (uint8_t)((int)rintf(reals[i] / row_scales[i * stride]) + zero);
    }
}

static Value *create_filled(Graph *graph, DType dtype, Shape shape, int byte) {
    Value *constant = constant_create(graph, dtype, shape);
    memset(constant->tensor.data, byte, tensor_bytes(&constant->tensor));
    return constant;
}

static const char *derive_name(Graph *graph, const Value *value, const char *suffix) {
    return *value->name ? arena_format(graph->arena, "%s_%s", value->name, suffix) : "";
}

Weights weights_round(Graph *graph, const Value *reals, WeightForm form) {
    Tiling tiling = tiling_of(value_shape(reals), form);
    int zero = form.dtype == RABBET_UINT8 ? UNSIGNED_ZERO : 0;
    Weights weights = {form, constant_create(graph, form.dtype, *value_shape(reals)),
                       create_filled(graph, RABBET_FLOAT32, tiling.scales, 0),
                       form.block_size > 0 ? NULL : create_filled(graph, form.dtype, tiling.scales, zero)};
    weights.integers->name = derive_name(graph, reals, "quantized");
    float *scales = weights.scales->tensor.data;
    if (form.limits_pairs)
        raise_peaks_to_pairs(value_shape(reals), reals->tensor.data, form, scales);
    else
        find_peaks(&tiling, reals->tensor.data, scales);
    scale_peaks(scales, shape_count(&tiling.scales), form);

    Arena *scratch = arena_child(graph->arena);
    int64_t count = tensor_count(&reals->tensor);
    uint8_t *bytes = form.dtype == RABBET_INT4 ? arena_buffer(scratch, count) : weights.integers->tensor.data;
    round_rows(&tiling, reals->tensor.data, scales, zero, bytes);
    if (form.dtype == RABBET_INT4)
        convert_elements(weights.integers->tensor.data, RABBET_INT4, bytes, RABBET_INT8, count);
    arena_destroy(scratch);
    return weights;
}

Value *build_dequantized_weights(Builder *builder, const Weights *weights) {
    AttributeList attributes = ATTRIBUTES(int_attribute("axis", weights->form.axis),
                                          int_attribute("block_size", weights->form.block_size));
    return build_with(builder, "DequantizeLinear",
                      weights->form.axis == ONE_SCALE ? NO_ATTRIBUTES : attributes, weights->integers,
                      weights->scales, weights->zero_points);
}

// ---- Biases ----

static float scale_of_filter(const Weights *weights, int64_t filter) {
    return ((const float *)weights->scales->tensor.data)[weights->form.axis == ONE_SCALE ? 0 : filter];
}

static double sum_of_errors(const float *reals, const uint8_t *bytes, int64_t count, DType dtype,
                            float scale) {
    int flip = dtype == RABBET_UINT8 ? 0 : UNSIGNED_ZERO;
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (float)((bytes[i] ^ flip) - UNSIGNED_ZERO) * scale - reals[i];
    return sum;
}

Value *bias_correct(Graph *graph, const Value *bias, const Value *reals, const Weights *weights,
                    const double *means, int64_t channel_count) {
    const Shape *shape = value_shape(reals);
    int filter_axis = weights->form.filter_axis;
    int64_t taps = shape_product(shape, 2, shape->rank);
    int64_t group_channels = shape->dims[!filter_axis];
    int64_t group_filters = shape->dims[filter_axis] / (channel_count / group_channels);
    Value *corrected = constant_create(graph, RABBET_FLOAT32, *value_shape(bias));
    corrected->name = bias->name;
    for (int64_t filter = 0; filter < shape->dims[filter_axis]; filter++) {
        const double *group_means = means + filter / group_filters * group_channels;
        float scale = scale_of_filter(weights, filter);
        double shift = 0;
        for (int64_t channel = 0; channel < group_channels; channel++) {
            int64_t at = taps * kernel_index(shape, filter_axis, filter, channel);
            shift +=
                group_means[channel] * sum_of_errors((const float *)reals->tensor.data + at,
                                                     (const uint8_t *)weights->integers->tensor.data + at,
                                                     taps, weights->form.dtype, scale);
        }
        ((float *)corrected->tensor.data)[filter] =
            (float)(tensor_float(&bias->tensor, filter) - (isfinite(shift) ? shift : 0));
    }
    return corrected;
}

Value *build_rounded_bias(Builder *builder, const Value *bias, const Weights *weights) {
    Graph *graph = builder->graph;
    const Shape *scales = value_shape(weights->scales);
    Weights rounded = {{RABBET_INT32, MIN(weights->form.axis, 0)},
                       constant_create(graph, RABBET_INT32, *value_shape(bias)),
                       constant_create(graph, RABBET_FLOAT32, *scales),
                       create_filled(graph, RABBET_INT32, *scales, 0)};
    rounded.integers->name = derive_name(graph, bias, "quantized");
    for (int64_t i = 0; i < tensor_count(&bias->tensor); i++) {
        float step = weights->form.input_scale * scale_of_filter(weights, i);
        double steps = rint(tensor_float(&bias->tensor, i) / step);
        ((float *)rounded.scales->tensor.data)[i % shape_count(scales)] = step;
        ((int32_t *)rounded.integers->tensor.data)[i] = (int32_t)CLAMP(steps, -INT32_MAX, INT32_MAX);
    }
    return build_dequantized_weights(builder, &rounded);
}
