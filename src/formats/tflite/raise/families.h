// The families of raising rules. Each is a file that ends with its table, and one line here.
#pragma once

#include "formats/tflite/raise/raising.h"

#define TFLITE_RAISING_FAMILIES(FAMILY)   \
    FAMILY(tflite_activation_raisings)    \
    FAMILY(tflite_binary_raisings)        \
    FAMILY(tflite_control_flow_raisings)  \
    FAMILY(tflite_convolution_raisings)   \
    FAMILY(tflite_edge_raisings)          \
    FAMILY(tflite_indexing_raisings)      \
    FAMILY(tflite_movement_raisings)      \
    FAMILY(tflite_normalization_raisings) \
    FAMILY(tflite_pooling_raisings)       \
    FAMILY(tflite_product_raisings)       \
    FAMILY(tflite_quantized_raisings)     \
    FAMILY(tflite_random_raisings)        \
    FAMILY(tflite_recurrent_raisings)     \
    FAMILY(tflite_reduction_raisings)     \
    FAMILY(tflite_resize_raisings)        \
    FAMILY(tflite_search_raisings)        \
    FAMILY(tflite_sequence_raisings)      \
    FAMILY(tflite_shape_raisings)         \
    FAMILY(tflite_signal_raisings)        \
    FAMILY(tflite_tree_raisings)          \
    FAMILY(tflite_unary_raisings)         \
    /* The list is in alphabetical order. */

#define DECLARE_RAISING_FAMILY(name) extern const TfliteRaisingFamily name;
TFLITE_RAISING_FAMILIES(DECLARE_RAISING_FAMILY)
#undef DECLARE_RAISING_FAMILY
