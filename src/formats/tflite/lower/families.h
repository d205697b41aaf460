// The families of lowering rules. Each is a file that ends with its table, and one line here.
#pragma once

#include "formats/tflite/lower/rule.h"

#define TFLITE_FAMILIES(FAMILY)               \
    FAMILY(tflite_control_flow_lowerings)     \
    FAMILY(tflite_convolution_lowerings)      \
    FAMILY(tflite_custom_layer_lowerings)     \
    FAMILY(tflite_detection_lowerings)        \
    FAMILY(tflite_elementwise_lowerings)      \
    FAMILY(tflite_indexing_lowerings)         \
    FAMILY(tflite_list_lowerings)             \
    FAMILY(tflite_lstm_lowerings)             \
    FAMILY(tflite_movement_lowerings)         \
    FAMILY(tflite_normalization_lowerings)    \
    FAMILY(tflite_product_lowerings)          \
    FAMILY(tflite_quantized_lowerings)        \
    FAMILY(tflite_random_lowerings)           \
    FAMILY(tflite_recurrent_lowerings)        \
    FAMILY(tflite_reduce_window_lowerings)    \
    FAMILY(tflite_reduction_lowerings)        \
    FAMILY(tflite_signal_lowerings)           \
    FAMILY(tflite_stablehlo_window_lowerings) \
    FAMILY(tflite_variable_lowerings)         \
    /* The list is in alphabetical order. */

#define DECLARE_TFLITE_FAMILY(name) extern const TfliteFamily name;
TFLITE_FAMILIES(DECLARE_TFLITE_FAMILY)
#undef DECLARE_TFLITE_FAMILY
