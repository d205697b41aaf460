// The families of lowering rules. Each is a file that ends with its table, and one line here.
#pragma once

#include "formats/onnx/lower/rule.h"

#define LOWERING_FAMILIES(FAMILY)         \
    FAMILY(arithmetic_lowerings)          \
    FAMILY(constant_lowerings)            \
    FAMILY(control_flow_lowerings)        \
    FAMILY(experimental_lowerings)        \
    FAMILY(image_lowerings)               \
    FAMILY(indexing_lowerings)            \
    FAMILY(linear_lowerings)              \
    FAMILY(loss_lowerings)                \
    FAMILY(microsoft_attention_lowerings) \
    FAMILY(microsoft_block_lowerings)     \
    FAMILY(microsoft_decoder_lowerings)   \
    FAMILY(microsoft_lowerings)           \
    FAMILY(microsoft_quantized_lowerings) \
    FAMILY(microsoft_stray_lowerings)     \
    FAMILY(ml_feature_lowerings)          \
    FAMILY(ml_model_lowerings)            \
    FAMILY(ml_tree_lowerings)             \
    FAMILY(movement_lowerings)            \
    FAMILY(normalization_lowerings)       \
    FAMILY(optimizer_lowerings)           \
    FAMILY(quantized_lowerings)           \
    FAMILY(random_lowerings)              \
    FAMILY(recurrent_lowerings)           \
    FAMILY(reduction_lowerings)           \
    FAMILY(resize_lowerings)              \
    FAMILY(rotary_lowerings)              \
    FAMILY(scan_lowerings)                \
    FAMILY(sequence_lowerings)            \
    FAMILY(signal_lowerings)              \
    FAMILY(unary_lowerings)               \
    /* The list is in alphabetical order. */

#define DECLARE_LOWERING_FAMILY(name) extern const LoweringFamily name;
LOWERING_FAMILIES(DECLARE_LOWERING_FAMILY)
#undef DECLARE_LOWERING_FAMILY
