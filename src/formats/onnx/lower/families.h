// The families of lowering rules. Each is a file that ends with its table, and one line here.
#pragma once

#include "formats/onnx/lower/lowering.h"

#define LOWERING_FAMILIES(X)   \
    X(arithmetic_lowerings)    \
    X(constant_lowerings)      \
    X(linear_lowerings)        \
    X(movement_lowerings)      \
    X(normalization_lowerings) \
    X(reduction_lowerings)     \
    X(resize_lowerings)        \
    X(unary_lowerings)

#define DECLARE_LOWERING_FAMILY(name) extern const LoweringFamily name;
LOWERING_FAMILIES(DECLARE_LOWERING_FAMILY)
