// The families of lowering rules. Each is a file that ends with its table, and one line here.
#pragma once

#include "formats/tensorflow/lower/rule.h"

#define TENSORFLOW_FAMILIES(FAMILY)                 \
    FAMILY(tensorflow_basic_lowerings)              \
    FAMILY(tensorflow_binary_lowerings)             \
    FAMILY(tensorflow_control_flow_lowerings)       \
    FAMILY(tensorflow_convolution_lowerings)        \
    FAMILY(tensorflow_diagonal_lowerings)           \
    FAMILY(tensorflow_image_lowerings)              \
    FAMILY(tensorflow_indexing_lowerings)           \
    FAMILY(tensorflow_list_lowerings)               \
    FAMILY(tensorflow_movement_lowerings)           \
    FAMILY(tensorflow_normalization_lowerings)      \
    FAMILY(tensorflow_pooling_lowerings)            \
    FAMILY(tensorflow_product_lowerings)            \
    FAMILY(tensorflow_quantization_lowerings)       \
    FAMILY(tensorflow_random_lowerings)             \
    FAMILY(tensorflow_recurrent_lowerings)          \
    FAMILY(tensorflow_reduction_lowerings)          \
    FAMILY(tensorflow_segment_lowerings)            \
    FAMILY(tensorflow_shape_lowerings)              \
    FAMILY(tensorflow_signal_lowerings)             \
    FAMILY(tensorflow_suppression_lowerings)        \
    FAMILY(tensorflow_type_lowerings)               \
    FAMILY(tensorflow_unary_lowerings)              \
    FAMILY(tensorflow_variable_assigning_lowerings) \
    FAMILY(tensorflow_variable_handle_lowerings)    \
    FAMILY(tensorflow_variable_reading_lowerings)   \
    /* The list is in alphabetical order. */

#define DECLARE_TENSORFLOW_FAMILY(name) extern const TensorflowFamily name;
TENSORFLOW_FAMILIES(DECLARE_TENSORFLOW_FAMILY)
#undef DECLARE_TENSORFLOW_FAMILY
