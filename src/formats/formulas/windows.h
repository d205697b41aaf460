// Convolutions and pools as TensorFlow and TFLite describe them. Weights come in the core's order, which
// build_permuted_weights gives them.
#pragma once

#include "formats/lowering/shaping.h"
#include "ops/window.h"

// How a window moves over the spatial axes.
typedef struct Sliding {
    int rank; // of the spatial axes
    bool channels_last;
    bool is_same; // pads until the output is the input over the stride, with the odd element at the end
    int64_t strides[MAX_SPATIAL_RANK];
    int64_t dilations[MAX_SPATIAL_RANK];
    int64_t pads[2 * MAX_SPATIAL_RANK]; // otherwise: those before each axis, then those after
} Sliding;

// A Transpose that goes under a DequantizeLinear, so that quantized weights stay quantized.
Value *build_permuted_weights(Builder *builder, Value *weights, Ints order);

// What SAME padding puts before an axis of this size, for a window whose dilated length is `span`.
Value *build_same_padding(Builder *builder, Value *size, int64_t span, int64_t stride);

// The weights are [filters, channels of a group, taps...]. The bias may be NULL.
Value *build_convolution(Builder *builder, const Sliding *sliding, int64_t groups, Value *x, Value *weights,
                         Value *bias);
// The gradient of a convolution whose input had the spatial `sizes`, which are an int64 list. The weights are
// [channels, filters of a group, taps...].
Value *build_transposed_convolution(Builder *builder, const Sliding *sliding, int64_t groups, Value *x,
                                    Value *weights, Value *bias, Value *sizes);
// MaxPool or AveragePool, in which padding counts for nothing. MaxPool's indices are a second output.
void build_pool(Builder *builder, const char *op_name, const Sliding *sliding, const int64_t *kernel,
                Value *x, int output_count, Value **out_outputs);
// Replaces spatial axis i, where channels are last, with two axes: the windows, and the taps of each. SAME
// padding is `fill`, and there is no other.
Value *build_windows_along(Builder *builder, const Sliding *sliding, int i, int64_t taps, Value *x,
                           Value *fill);
