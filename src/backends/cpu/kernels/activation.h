// Activations, and the epilogue: what a kernel does to its sums on their way to memory.
#pragma once

#include "base/common.h"

// clang-format off
#define ACTIVATION_KINDS(KIND)                                                            \
    KIND(ACTIVATION_NONE)                                                                 \
    KIND(ACTIVATION_CLAMP)        /* from alpha to beta */                                \
    KIND(ACTIVATION_LEAKY_RELU)   /* alpha x below 0 */                                   \
    KIND(ACTIVATION_PRELU)        /* slopes[channel] x below 0 */                         \
    KIND(ACTIVATION_ELU)          /* alpha (e^x - 1) below 0, and beta x above */         \
    KIND(ACTIVATION_SIGMOID)                                                              \
    KIND(ACTIVATION_HARD_SIGMOID) /* alpha x + beta, clamped from 0 to 1 */               \
    KIND(ACTIVATION_SWISH)        /* x sigmoid(alpha x) */                                \
    KIND(ACTIVATION_HARD_SWISH)   /* x times its hard sigmoid */                          \
    KIND(ACTIVATION_TANH)                                                                 \
    KIND(ACTIVATION_GELU)                                                                 \
    KIND(ACTIVATION_GELU_TANH)                                                            \
    KIND(ACTIVATION_SOFTPLUS)                                                             \
    KIND(ACTIVATION_MISH)
// clang-format on

#define ACTIVATION_ENUMERATOR(kind) kind,
typedef enum ActivationKind { ACTIVATION_KINDS(ACTIVATION_ENUMERATOR) ACTIVATION_KIND_COUNT } ActivationKind;

// A zeroed one changes nothing.
typedef struct Activation {
    ActivationKind kind;
    float alpha;
    float beta;
    const float *slopes;
} Activation;

// For a matrix whose columns are channels: activation(sum + bias + residual), or with `residual_is_last`,
// activation(sum + bias) + residual. A zeroed one changes nothing.
typedef struct Epilogue {
    const float *bias;     // for each column, or NULL
    const float *residual; // a matrix like the output, or NULL; unless it is last, it may be the output
    int64_t residual_stride;
    bool residual_is_last;
    Activation activation;
} Epilogue;

// Part of a matrix.
typedef struct Block {
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
} Block;

// Kernels add the bias and an early residual, and clamp, while their sums are in registers. Anything else
// is left to ActivationKernels.finish, which they call while the output is in the nearest cache.
static inline bool epilogue_clamps(const Epilogue *epilogue) {
    return epilogue->activation.kind == ACTIVATION_CLAMP && !epilogue->residual_is_last;
}

static inline bool epilogue_needs_finish(const Epilogue *epilogue) {
    return epilogue->residual_is_last || epilogue->activation.kind > ACTIVATION_CLAMP;
}

// The same epilogue, for the part of the matrix that begins at a row and a column.
static inline Epilogue epilogue_at(const Epilogue *epilogue, int64_t row, int64_t column) {
    Epilogue part = *epilogue;
    if (part.bias)
        part.bias += column;
    if (part.residual)
        part.residual += row * part.residual_stride + column;
    if (part.activation.slopes)
        part.activation.slopes += column;
    return part;
}

typedef struct ActivationKernels {
    // To one row, which may stay in place.
    void (*apply)(const Activation *activation, const float *from, float *to, int64_t count);
    // Applies the activation in place, and then adds the residual if that is last.
    void (*finish)(const Epilogue *epilogue, float *output, int64_t stride, int64_t rows, int64_t columns);
} ActivationKernels;
