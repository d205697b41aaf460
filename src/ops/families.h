// The families of core ops. Each is a file in this folder that defines the table named here.
#pragma once

#include "ops/op.h"

#define OP_FAMILIES(FAMILY)      \
    FAMILY(along_axis_ops)       \
    FAMILY(attention_ops)        \
    FAMILY(binary_ops)           \
    FAMILY(cast_ops)             \
    FAMILY(control_flow_ops)     \
    FAMILY(convolution_ops)      \
    FAMILY(determinant_ops)      \
    FAMILY(fill_ops)             \
    FAMILY(fourier_ops)          \
    FAMILY(gather_ops)           \
    FAMILY(linear_attention_ops) \
    FAMILY(matmul_ops)           \
    FAMILY(ngram_ops)            \
    FAMILY(normalization_ops)    \
    FAMILY(one_hot_ops)          \
    FAMILY(patch_ops)            \
    FAMILY(pooling_ops)          \
    FAMILY(quantize_ops)         \
    FAMILY(random_ops)           \
    FAMILY(rearrange_ops)        \
    FAMILY(recurrent_ops)        \
    FAMILY(reduce_ops)           \
    FAMILY(reshape_ops)          \
    FAMILY(resize_ops)           \
    FAMILY(roi_ops)              \
    FAMILY(sampling_ops)         \
    FAMILY(scatter_ops)          \
    FAMILY(search_ops)           \
    FAMILY(select_ops)           \
    FAMILY(sequence_ops)         \
    FAMILY(slice_ops)            \
    FAMILY(softmax_ops)          \
    FAMILY(suppression_ops)      \
    FAMILY(tree_ops)             \
    FAMILY(unary_ops)            \
    /* The list is in alphabetical order. */

#define DECLARE_FAMILY(name) extern const OpFamily name;
OP_FAMILIES(DECLARE_FAMILY)
#undef DECLARE_FAMILY
