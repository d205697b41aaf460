// Weights: constants, and the DequantizeLinear of constants that stands for a quantized one.
#pragma once

#include "ops/op.h"

// The DequantizeLinear that gives the value from constants alone. Otherwise, and for NULL, it is NULL.
const Node *match_quantized_weights(const Value *value);

static inline bool value_is_weights(const Value *value) {
    return value_is_constant(value) || match_quantized_weights(value);
}

// A constant's own tensor, which may be unaligned, or quantized weights expanded in the arena.
const Tensor *weights_read(const Value *weights, Arena *arena);
