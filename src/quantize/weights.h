// Rounding constants to integers.
#pragma once

#include "ops/builder.h"
#include "quantize/ranges.h"

enum { ONE_SCALE = -1 };

typedef struct WeightForm {
    DType dtype;    // int8, int4, or uint8 around 128
    int axis;       // that has a scale for each place or block along it, or ONE_SCALE
    int block_size; // or 0
    // Of a layer with no blocks, whose weights have their filters on axis 0 or 1, and channels on the other:
    int filter_axis;
    bool limits_pairs; // no two neighbours add up to more than one may be
    // Its bias, which must fit an int32 in steps of the two scales multiplied.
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
// have these means.
Value *bias_correct(Graph *graph, const Value *bias, const Value *reals, const Weights *weights,
                    const double *means, int64_t channel_count);
// As int32, in steps of the product of the scales, and dequantized.
Value *build_rounded_bias(Builder *builder, const Value *bias, const Weights *weights);
