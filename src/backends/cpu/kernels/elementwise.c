#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/activate.h"
#include "backends/cpu/simd/bits.h"
#include "backends/cpu/simd/fold.h"

// Unlike a square root, it has no sign at either end of the negative numbers.
INLINE Vector vector_half_power(Vector x) {
    return vector_abs(vector_sqrt(vector_select(vector_equal(x, vector_splat(-INFINITY)), -x, x)));
}

INLINE Vector vector_truth(Mask mask) {
    return vector_select(mask, vector_splat(1), vector_zero());
}

INLINE Vector vector_same_bits(Vector a, Vector b) {
    return vector_of_bits((bits_of_vector(a) == bits_of_vector(b)) & bits_of_vector(vector_splat(1)));
}

INLINE Vector evaluate_unary(Formula formula, Vector a) {
    // clang-format off
    switch (formula) {
    case FORMULA_NOT:          return 1.0F - a;
    case FORMULA_NEGATE:       return -a;
    case FORMULA_ABS:          return vector_abs(a);
    case FORMULA_FLOOR:        return vector_floor(a);
    case FORMULA_CEIL:         return -vector_floor(-a);
    case FORMULA_ROUND:        return vector_round(a);
    case FORMULA_RECIPROCAL:   return 1.0F / a;
    case FORMULA_SQRT:         return vector_sqrt(a);
    case FORMULA_EXP:          return vector_exp(a);
    case FORMULA_LOG:          return vector_log(a);
    case FORMULA_ERF:          return vector_erf(a);
    case FORMULA_SOFTSIGN:     return a / (vector_abs(a) + 1.0F);
    case FORMULA_SQUARE:       return a * a;
    case FORMULA_CUBE:         return a * a * a;
    case FORMULA_FOURTH_POWER: return (a * a) * (a * a);
    case FORMULA_HALF_POWER:   return vector_half_power(a);
    default:                   return 1.0F / vector_half_power(a);
    }
    // clang-format on
}

INLINE Vector evaluate(Formula formula, Vector a, Vector b, Vector c) {
    // clang-format off
    switch (formula) {
    case FORMULA_ADD:           return a + b;
    case FORMULA_SUBTRACT:      return a - b;
    case FORMULA_MULTIPLY:      return a * b;
    case FORMULA_DIVIDE:        return a / b;
    case FORMULA_MIN:           return vector_strict_min(a, b);
    case FORMULA_MAX:           return vector_strict_max(a, b);
    case FORMULA_PRELU:         return vector_by_sign(a, a * b, a);
    case FORMULA_LESS:          return vector_truth(vector_less(a, b));
    case FORMULA_LESS_EQUAL:    return vector_truth(vector_less_equal(a, b));
    case FORMULA_GREATER:       return vector_truth(vector_less(b, a));
    case FORMULA_GREATER_EQUAL: return vector_truth(vector_less_equal(b, a));
    case FORMULA_EQUAL:         return vector_truth(vector_equal(a, b));
    case FORMULA_SAME_BITS:     return vector_same_bits(a, b);
    case FORMULA_SELECT:        return vector_select(vector_equal(a, vector_zero()), c, b);
    default:                    return evaluate_unary(formula, a);
    }
    // clang-format on
}

INLINE void evaluate_lanes(Formula formula, const float *a, const float *b, const float *c, float *to,
                           int64_t lanes) {
    Vector x = evaluate(formula, vector_load_up_to(a, lanes), vector_load_up_to(b, lanes),
                        vector_load_up_to(c, lanes));
    vector_store_up_to(to, x, lanes);
}

INLINE void evaluate_row(Formula formula, int arity, const float *const *operands, float *to, int64_t count) {
    const float *a = operands[0];
    const float *b = operands[MIN(1, arity - 1)];
    const float *c = operands[arity - 1];
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + LANES <= count; i += LANES)
        evaluate_lanes(formula, a + i, b + i, c + i, to + i, LANES);
    if (i < count)
        evaluate_lanes(formula, a + i, b + i, c + i, to + i, count - i);
}

#define DEFINE_LOOP(formula, arity)                                                      \
    static void loop_##formula(const float *const *operands, float *to, int64_t count) { \
        evaluate_row(formula, arity, operands, to, count);                               \
    }
#define LIST_LOOP(formula, arity) loop_##formula,

FORMULAS(DEFINE_LOOP)

// A row's last vector may run on into the next row, which is written after it.
static void spread(const float *values, float *to, int64_t rows, int64_t columns) {
    int64_t count = rows * columns;
    for (int64_t row = 0; row < rows; row++) {
        Vector x = vector_splat(values[row]);
        for (int64_t i = row * columns; i < (row + 1) * columns; i += LANES)
            vector_store_up_to(to + i, x, count - i);
    }
}

static void choose(const uint8_t *restrict truths, float if_true, float if_false, float *restrict to,
                   int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = truths[i] ? if_true : if_false;
}

static void to_truths(const float *restrict from, uint8_t *restrict truths, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        truths[i] = from[i] != 0;
}

const ElementwiseKernels ISA_NAME(elementwise_kernels) = {{FORMULAS(LIST_LOOP)}, spread, choose, to_truths};
