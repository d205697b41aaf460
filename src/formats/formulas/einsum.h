// Einsum, as transposes, sums and matrix products, which back ends run fast.
#pragma once

#include "formats/lowering/lowering.h"

// The whole rule, since ONNX and TensorFlow spell the op alike. Operands are joined in order.
Error *lower_einsum(Lowering *lowering);
