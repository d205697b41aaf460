// Arithmetic on rows of floats, and the spreading of operands that broadcast into such rows.
#pragma once

#include "base/common.h"

// With the number of operands, a, b and c.
// clang-format off
#define FORMULAS(FORMULA)                                   \
    FORMULA(FORMULA_ADD, 2)                                 \
    FORMULA(FORMULA_SUBTRACT, 2)                            \
    FORMULA(FORMULA_MULTIPLY, 2)                            \
    FORMULA(FORMULA_DIVIDE, 2)                              \
    FORMULA(FORMULA_MIN, 2)                                 \
    FORMULA(FORMULA_MAX, 2)                                 \
    FORMULA(FORMULA_PRELU, 2)                               \
    FORMULA(FORMULA_LESS, 2)       /* truths are 1 and 0 */ \
    FORMULA(FORMULA_LESS_EQUAL, 2)                          \
    FORMULA(FORMULA_GREATER, 2)                             \
    FORMULA(FORMULA_GREATER_EQUAL, 2)                       \
    FORMULA(FORMULA_EQUAL, 2)                               \
    FORMULA(FORMULA_SAME_BITS, 2)                           \
    FORMULA(FORMULA_SELECT, 3)     /* b unless a is 0 */    \
    FORMULA(FORMULA_NOT, 1)                                 \
    FORMULA(FORMULA_NEGATE, 1)                              \
    FORMULA(FORMULA_ABS, 1)                                 \
    FORMULA(FORMULA_FLOOR, 1)                               \
    FORMULA(FORMULA_CEIL, 1)                                \
    FORMULA(FORMULA_ROUND, 1)                               \
    FORMULA(FORMULA_RECIPROCAL, 1)                          \
    FORMULA(FORMULA_SQRT, 1)                                \
    FORMULA(FORMULA_EXP, 1)                                 \
    FORMULA(FORMULA_LOG, 1)                                 \
    FORMULA(FORMULA_ERF, 1)                                 \
    FORMULA(FORMULA_SOFTSIGN, 1)                            \
    FORMULA(FORMULA_SQUARE, 1)                              \
    FORMULA(FORMULA_CUBE, 1)                                \
    FORMULA(FORMULA_FOURTH_POWER, 1)                        \
    FORMULA(FORMULA_HALF_POWER, 1) /* pow(a, 0.5) */        \
    FORMULA(FORMULA_MINUS_HALF_POWER, 1)
// clang-format on

#define FORMULA_ENUMERATOR(formula, arity) formula,
typedef enum Formula { FORMULAS(FORMULA_ENUMERATOR) FORMULA_COUNT } Formula;

enum { FORMULA_MAX_OPERANDS = 3 };

// The result may be one of the operands.
typedef void (*FormulaLoop)(const float *const *operands, float *to, int64_t count);

typedef struct ElementwiseKernels {
    FormulaLoop formulas[FORMULA_COUNT];
    // Fills each row of a dense matrix with one of the values.
    void (*spread)(const float *values, float *to, int64_t rows, int64_t columns);
    void (*choose)(const uint8_t *truths, float if_true, float if_false, float *to, int64_t count);
    void (*to_truths)(const float *from, uint8_t *truths, int64_t count);
} ElementwiseKernels;
