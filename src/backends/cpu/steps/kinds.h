// Every kind of step. Each has its pick of a segment's nodes before the next, so those that fuse their
// neighbours come before those that would take the neighbours alone.
#pragma once

#include "backends/cpu/step.h"

// clang-format off
#define STEP_KINDS(KIND)    \
    KIND(integer_quads_step) \
    KIND(integer_depthwise_step) \
    KIND(integer_winograd_step) \
    KIND(integer_direct_step) \
    KIND(integer_conv_step) \
    KIND(integer_matmul_step) \
    KIND(integer_pool_step) \
    KIND(int16_step) \
    KIND(table_step) \
    KIND(integer_binary_step) \
    KIND(dynamic_product_step) \
    KIND(recurrent_step)    \
    KIND(dense_step)        \
    KIND(winograd_step)     \
    KIND(transposed_step)   \
    KIND(layers_step)       \
    KIND(matmul_step)       \
    KIND(attention_step)    \
    KIND(layer_norm_step)   \
    KIND(softmax_step)      \
    KIND(channel_norm_step) \
    KIND(reduce_step)       \
    KIND(resize_step)       \
    KIND(lookup_step)       \
    KIND(gather_step)       \
    KIND(indexed_step)      \
    KIND(one_hot_step)      \
    KIND(elementwise_step)  \
    KIND(quantize_step)     \
    KIND(dynamic_conversion_step) \
    KIND(cast_step)         \
    KIND(pad_step)          \
    KIND(movement_step)     \
    KIND(weights_step)      \
    KIND(view_step)
// clang-format on

#define DECLARE_STEP_KIND(kind) extern const StepKind kind;
STEP_KINDS(DECLARE_STEP_KIND)
