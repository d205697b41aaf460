// Every activation, on one vector.
#pragma once

#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/simd/functions.h"

INLINE Vector vector_by_sign(Vector x, Vector if_negative, Vector otherwise) {
    return vector_select(vector_less(x, vector_zero()), if_negative, otherwise);
}

INLINE Vector vector_hard_sigmoid(Vector x, Vector slope, float offset) {
    return vector_clamp(vector_fma(x, slope, vector_splat(offset)), 0, 1);
}

// (1 + tanh y) / 2 is sigmoid(2 y), so the constants are twice the usual ones.
INLINE Vector vector_gelu_tanh(Vector x) {
    return x * vector_sigmoid(x * vector_fma(x * x, vector_splat(0.0713548163F), vector_splat(1.59576912F)));
}

INLINE Vector vector_softplus(Vector x) {
    return vector_max(vector_zero(), x) + vector_log1p_small(vector_exp(-vector_abs(x)));
}

// tanh(ln(1 + e)) is e (e + 2) / (e (e + 2) + 2), which has rounded to 1 long before x is 20.
INLINE Vector vector_mish(Vector x) {
    Vector grown = vector_exp(vector_min(vector_splat(20), x));
    Vector numerator = grown * (grown + 2.0F);
    return x * (numerator / (numerator + 2.0F));
}

// Give a constant kind, and no branch is left. For ACTIVATION_PRELU, `alpha` holds the lanes' slopes.
INLINE Vector vector_activate(ActivationKind kind, Vector x, Vector alpha, float beta) {
    switch (kind) {
    case ACTIVATION_CLAMP:
        return vector_min(vector_splat(beta), vector_max(alpha, x));
    case ACTIVATION_LEAKY_RELU:
    case ACTIVATION_PRELU:
        return vector_by_sign(x, x * alpha, x);
    case ACTIVATION_ELU:
        return vector_by_sign(x, alpha * vector_expm1(vector_min(vector_zero(), x)), x * beta);
    case ACTIVATION_SIGMOID:
        return vector_sigmoid(x);
    case ACTIVATION_HARD_SIGMOID:
        return vector_hard_sigmoid(x, alpha, beta);
    case ACTIVATION_SWISH:
        return x * vector_sigmoid(x * alpha);
    case ACTIVATION_HARD_SWISH:
        return x * vector_hard_sigmoid(x, alpha, beta);
    case ACTIVATION_TANH:
        return vector_tanh(x);
    case ACTIVATION_GELU:
        return x * vector_normal_cdf(x);
    case ACTIVATION_GELU_TANH:
        return vector_gelu_tanh(x);
    case ACTIVATION_SOFTPLUS:
        return vector_softplus(x);
    case ACTIVATION_MISH:
        return vector_mish(x);
    default:
        return x;
    }
}
