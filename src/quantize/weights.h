// Rounding constants to integers.
#pragma once

#include "ops/builder.h"
#include "quantize/ranges.h"

enum { ONE_SCALE = -1 };

typedef struct WeightForm {
    DType dtype;    // int8, int4, or uint8 around 128
    int axis;       // that has a scale for each place or block along it, or ONE_SCALE
    int block_size; // or 0
    // With no blocks: a bias, and the scale of the input, by which it must be kept within an int32.
    const Value *bias;
    float input_scale;
} WeightForm;

typedef struct Weights {
    WeightForm form;
    Value *integers;
    Value *scales;
    Value *zero_points;
} Weights;

// They are symmetric. `reals` is an aligned float32 constant of any graph, with finite elements.
Weights weights_round(Graph *graph, const Value *reals, WeightForm form);
Value *build_dequantized_weights(Builder *builder, const Weights *weights);

// The bias less what rounding the weights, to 8 bits, adds to each filter's result when the input's channels
// have these means. The weights have their filters on axis 0 or 1, and channels on the other.
Value *bias_correct(Graph *graph, const Value *bias, const Value *reals, const Weights *weights,
                    int filter_axis, const double *means, int64_t channel_count);
// As int32, in steps of the product of the scales, and dequantized.
Value *build_rounded_bias(Builder *builder, const Value *bias, const Weights *weights);
