// Elementary functions of a vector, to within a few units in the last place. NaN gives NaN.
//
// The polynomials are minimax fits. Exponentials that would be subnormal are 0 instead, since making one
// costs Intel's processors over a hundred cycles.
#pragma once

#include "backends/cpu/simd/simd.h"

// The coefficients begin with the constant term.
INLINE Vector vector_polynomial(Vector x, const float *coefficients, int count) {
    Vector sum = vector_splat(coefficients[count - 1]);
    UNROLL
    for (int i = count - 2; i >= 0; i--)
        sum = vector_fma(sum, x, vector_splat(coefficients[i]));
    return sum;
}

// e^x as 2^n (1 + fraction). The power is halved because 2^128 is no float.
typedef struct Exponential {
    Vector half_power;
    Vector fraction;
} Exponential;

#define EXP_LOWEST (-86.5F)
#define EXP_HIGHEST 89.0F
// ln 2 comes in two parts, the first so short that its product with a small integer is exact.
#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)

// For x from EXP_LOWEST to EXP_HIGHEST.
INLINE Exponential exponential_of(Vector x) {
    static const float coefficients[] = {0.49999998F, 0.166665387F, 0.041667221F, 0.00836717979F,
                                         0.00138824127F};
    // Adding this rounds to an integer, and leaves the exponent of 2^(n - 1) in the lowest bits.
    const float rounder = 0x1.8p23F + 126;
    Vector rounded = vector_fma(x, vector_splat(1.44269504F), vector_splat(rounder));
    Vector n = rounded - rounder;
    Vector rest = vector_fma(n, vector_splat(-LN2_HIGH), x);
    rest = vector_fma(n, vector_splat(-LN2_LOW), rest);
    Vector tail = vector_polynomial(rest, coefficients, COUNT_OF(coefficients));
    return (Exponential){vector_to_exponent(rounded), vector_fma(rest * rest, tail, rest)};
}

// For x from EXP_LOWEST to EXP_HIGHEST.
INLINE Vector vector_half_exp(Vector x) {
    Exponential parts = exponential_of(x);
    return vector_fma(parts.half_power, parts.fraction, parts.half_power);
}

INLINE Vector vector_exp(Vector x) {
    Vector half = vector_half_exp(vector_clamp(x, EXP_LOWEST, EXP_HIGHEST));
    return vector_select(vector_less(x, vector_splat(EXP_LOWEST)), vector_zero(), half + half);
}

// Adding this rounds to an integer n, and leaves the exponent of 2^n in the lowest bits.
#define POWER_ROUNDER (0x1.8p23F + 127)

// 2^(n + fraction), for n from -127, which gives 0, and a fraction of at most a half.
INLINE Vector vector_power_of_two(Vector rounded, Vector fraction) {
    static const float coefficients[] = {
        1, 0.693146978F, 0.240222421F, 0.0555073375F, 0.00967151297F, 0.00132647274F};
    return vector_to_exponent(rounded) * vector_polynomial(fraction, coefficients, COUNT_OF(coefficients));
}

// e^x for x up to 0, as a weight of softmax. It is quicker than vector_exp, and its error grows only where
// the weight has become too small to matter.
INLINE Vector vector_weight(Vector x) {
    Vector log2_e = vector_splat(1.44269504F);
    x = vector_max(vector_splat(-88), x);
    Vector rounded = vector_fma(x, log2_e, vector_splat(POWER_ROUNDER));
    return vector_power_of_two(rounded, vector_fma(x, log2_e, POWER_ROUNDER - rounded));
}

// e^x - 1, for x up to 88.
INLINE Vector vector_expm1(Vector x) {
    Exponential parts = exponential_of(vector_max(vector_splat(EXP_LOWEST), x));
    Vector power = parts.half_power + parts.half_power;
    return vector_fma(power, parts.fraction, power - 1.0F);
}

// e^-x is 2^n above / below, by Pade's approximant, whose division merges with the sigmoid's own.
INLINE Vector vector_sigmoid(Vector x) {
    const float rounder = 0x1.8p23F + 127;
    x = vector_clamp(x, -EXP_HIGHEST, -EXP_LOWEST);
    Vector rounded = vector_fma(x, vector_splat(-1.44269504F), vector_splat(rounder));
    Vector n = rounded - rounder;
    Vector rest = vector_fma(n, vector_splat(LN2_HIGH), x);
    rest = vector_fma(n, vector_splat(LN2_LOW), rest);
    Vector square = rest * rest;
    Vector even = square + 10.0F;
    Vector odd = vector_fma(square, vector_splat(1.0F / 12), vector_splat(5));
    Vector below = vector_fma(rest, odd, even);
    Vector above = vector_fma(-rest, odd, even);
    return below / vector_fma(vector_to_exponent(rounded), above, below);
}

INLINE Vector vector_tanh(Vector x) {
    Vector grown = vector_expm1(vector_abs(x) * -2.0F);
    return vector_copy_sign(grown / (grown + 2.0F), x);
}

// Past this, erf rounds to 1.
#define ERF_HIGHEST 4.0F

// ln erfc(x), for x from 0 to ERF_HIGHEST.
INLINE Vector vector_log_erfc(Vector x) {
    static const float coefficients[] = {-1.12837925F,    -0.636613419F,   -0.102847418F,   0.0194483417F,
                                         -0.00042631356F, -0.00106299498F, 0.000304115523F, -2.885984e-05F};
    return x * vector_polynomial(x, coefficients, COUNT_OF(coefficients));
}

INLINE Vector vector_erf(Vector x) {
    Vector size = vector_min(vector_splat(ERF_HIGHEST), vector_abs(x));
    return vector_copy_sign(vector_expm1(vector_log_erfc(size)), x);
}

// The normal distribution's cumulative function, to an absolute error of 1e-7.
INLINE Vector vector_normal_cdf(Vector x) {
    // The tail's logarithm to base 2. Past the highest size, the tail is 0.
    static const float coefficients[] = {-1,
                                         -1.15111166F,
                                         -0.45913626F,
                                         -0.0527529385F,
                                         0.00747754963F,
                                         -0.000479467312F,
                                         -3.61835412e-05F,
                                         6.46730551e-06F};
    Vector size = vector_abs(x);
    Vector exponent = vector_polynomial(size, coefficients, COUNT_OF(coefficients));
    exponent = vector_select(vector_less(vector_splat(5.6F), size), vector_splat(-127), exponent);
    Vector rounded = exponent + POWER_ROUNDER;
    Vector tail = vector_power_of_two(rounded, exponent + (POWER_ROUNDER - rounded));
    return vector_select(vector_less(x, vector_zero()), tail, 1.0F - tail);
}

// ln(1 + x) for x from -0.5 to 1, as twice the series of atanh(x / (2 + x)).
INLINE Vector vector_log1p_small(Vector x) {
    static const float series[] = {2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13};
    Vector ratio = x / (x + 2.0F);
    return ratio * vector_polynomial(ratio * ratio, series, COUNT_OF(series));
}
