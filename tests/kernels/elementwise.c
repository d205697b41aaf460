#include <float.h>
#include <math.h>

#include "kernels/harness.h"

#define NAME_OF(formula, arity) #formula,
static const char *const names[] = {FORMULAS(NAME_OF)};

static double reference_formula(Formula formula, double a, double b, double c) {
    bool has_nan = isnan(a) || isnan(b);
    const double results[FORMULA_COUNT] = {
        [FORMULA_ADD] = a + b,
        [FORMULA_SUBTRACT] = a - b,
        [FORMULA_MULTIPLY] = a * b,
        [FORMULA_DIVIDE] = a / b,
        [FORMULA_MIN] = has_nan ? NAN : fmin(a, b),
        [FORMULA_MAX] = has_nan ? NAN : fmax(a, b),
        [FORMULA_PRELU] = a < 0 ? a * b : a,
        [FORMULA_LESS] = (a < b),
        [FORMULA_LESS_EQUAL] = (a <= b),
        [FORMULA_GREATER] = (a > b),
        [FORMULA_GREATER_EQUAL] = (a >= b),
        [FORMULA_EQUAL] = (a == b),
        [FORMULA_SAME_BITS] = (a == b || (isnan(a) && isnan(b))) && !signbit(a) == !signbit(b),
        [FORMULA_SELECT] = a != 0 ? b : c,
        [FORMULA_NOT] = 1 - a,
        [FORMULA_NEGATE] = -a,
        [FORMULA_ABS] = fabs(a),
        [FORMULA_FLOOR] = floor(a),
        [FORMULA_CEIL] = ceil(a),
        [FORMULA_ROUND] = rint(a),
        [FORMULA_RECIPROCAL] = 1 / a,
        [FORMULA_SQRT] = sqrt(a),
        [FORMULA_EXP] = exp(a),
        [FORMULA_LOG] = log(a),
        [FORMULA_ERF] = erf(a),
        [FORMULA_SOFTSIGN] = a / (1 + fabs(a)),
        [FORMULA_SQUARE] = pow(a, 2),
        [FORMULA_CUBE] = pow(a, 3),
        [FORMULA_FOURTH_POWER] = pow(a, 4),
        [FORMULA_HALF_POWER] = pow(a, 0.5),
        [FORMULA_MINUS_HALF_POWER] = pow(a, -0.5),
    };
    return results[formula];
}

static const float *random_operand(Harness *harness, int64_t count) {
    static const float special[] = {0, -0.0F, 1, 2.5F, NAN, INFINITY, -INFINITY, FLT_MAX, FLT_MIN / 8};
    float *x = harness_floats(harness, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t choice = harness_between(harness, 0, 2 * COUNT_OF(special));
        x[i] =
            choice < COUNT_OF(special) ? special[choice] : ldexpf(x[i], (int)harness_between(harness, -9, 6));
    }
    return x;
}

static void check_spreading(Harness *harness, int64_t rows, int64_t columns) {
    const ElementwiseKernels *kernels = harness->kernels->elementwise;
    int64_t count = rows * columns;
    const float *values = harness_floats(harness, rows);
    float *to = harness_floats(harness, count);
    kernels->spread(values, to, rows, columns);
    for (int64_t i = 0; i < count; i++)
        harness_compare("spread", i, to[i], values[i / columns], 0, 0);

    const float *numbers = random_operand(harness, count);
    uint8_t *truths = harness_bytes(harness, count);
    kernels->to_truths(numbers, truths, count);
    kernels->choose(truths, 3, -4, to, count);
    for (int64_t i = 0; i < count; i++) {
        assert_int_equal(truths[i], numbers[i] != 0);
        harness_compare("choose", i, to[i], truths[i] ? 3 : -4, 0, 0);
    }
}

void check_elementwise(Harness *harness) {
    for (int formula = 0; formula < FORMULA_COUNT; formula++, arena_reset(harness->arena)) {
        int64_t count = 2000 + formula;
        const float *x[] = {random_operand(harness, count), random_operand(harness, count),
                            random_operand(harness, count)};
        float *to = harness_floats(harness, count);
        harness->kernels->elementwise->formulas[formula](x, to, count);
        for (int64_t i = 0; i < count; i++)
            harness_compare(names[formula], i, to[i], reference_formula(formula, x[0][i], x[1][i], x[2][i]),
                            1e-36, 5e-7);
        check_spreading(harness, harness_between(harness, 1, 9), 1 + formula);
    }
}

enum { TIMED_COUNT = 1024, REPEATS = 16 };

typedef struct Timed {
    FormulaLoop loop;
    const float *from;
    float *to;
} Timed;

static void run_timed(void *context) {
    const Timed *timed = context;
    for (int i = 0; i < REPEATS; i++)
        timed->loop((const float *[]){timed->from, timed->from, timed->from}, timed->to, TIMED_COUNT);
}

void time_elementwise(Harness *harness) {
    for (int formula = 0; formula < FORMULA_COUNT; formula++) {
        Timed timed = {harness->kernels->elementwise->formulas[formula], harness_floats(harness, TIMED_COUNT),
                       harness_floats(harness, TIMED_COUNT)};
        harness_time(harness, names[formula], REPEATS * TIMED_COUNT, "element", run_timed, &timed);
    }
}
