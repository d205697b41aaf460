#include "graph/minifloat.h"

#include <math.h>

// Codes are given without their sign bit; 0 stands for "none".
typedef struct Layout {
    int mantissa_bits;
    int bias;
    uint32_t sign;
    uint32_t largest;
    uint32_t infinity;
    uint32_t nan; // equal to `sign` where NaN takes the place of negative zero
} Layout;

static const Layout layouts[] = {
    [RABBET_FLOAT16] = {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00},
    [RABBET_BFLOAT16] = {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0},
    [RABBET_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7E, 0, 0x7F},
    [RABBET_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7F, 0, 0x80},
    [RABBET_FLOAT8_E5M2] = {2, 15, 0x80, 0x7B, 0x7C, 0x7E},
    [RABBET_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7F, 0, 0x80},
    [RABBET_FLOAT4_E2M1] = {1, 1, 0x8, 0x7, 0, 0},
};

// E8M0 is a bare exponent: it has no sign, no zero and no subnormals.
enum { E8M0_BIAS = 127, E8M0_LARGEST = 0xFE, E8M0_NAN = 0xFF };

enum { DOUBLE_MANTISSA_BITS = 52, DOUBLE_BIAS = 1023 };

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA_BITS;
    double power = 0;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static int exponent_of(double magnitude) {
    uint64_t bits = 0;
    memcpy(&bits, &magnitude, sizeof bits);
    return (int)(bits >> DOUBLE_MANTISSA_BITS) - DOUBLE_BIAS;
}

double minifloat_decode(DType dtype, uint32_t bits) {
    if (dtype == RABBET_FLOAT8_E8M0)
        return bits == E8M0_NAN ? NAN : power_of_two((int)bits - E8M0_BIAS);
    const Layout *layout = &layouts[dtype];
    uint32_t code = bits & (layout->sign - 1);
    double sign = bits & layout->sign ? -1 : 1;
    if (code > layout->largest || (layout->nan == layout->sign && bits == layout->nan))
        return copysign(code > 0 && code == layout->infinity ? INFINITY : NAN, sign);
    // Subnormals share the lowest exponent, and lack the leading one.
    int exponent = MAX((int)(code >> layout->mantissa_bits), 1);
    uint32_t significand = code - ((uint32_t)(exponent - 1) << layout->mantissa_bits);
    return sign * significand * power_of_two(exponent - layout->bias - layout->mantissa_bits);
}

uint32_t minifloat_encode_power(double number, bool saturate, PowerRounding rounding) {
    double magnitude = fabs(number);
    int exponent = exponent_of(magnitude);
    double below = power_of_two(exponent);
    bool goes_up =
        rounding == POWER_UP ? magnitude > below : rounding == POWER_NEAREST && magnitude >= 1.5 * below;
    int code = exponent + goes_up + E8M0_BIAS;
    if (isnan(magnitude) || (!saturate && (code < 0 || code > E8M0_LARGEST)))
        return E8M0_NAN;
    return (uint32_t)CLAMP(code, 0, E8M0_LARGEST);
}

// A significand that rounds up to the next power of two carries into the exponent by itself.
static uint64_t round_to_code(const Layout *layout, double magnitude) {
    int exponent = MAX(exponent_of(magnitude) + layout->bias, 1);
    if (exponent > (int)(layout->largest >> layout->mantissa_bits))
        return UINT64_MAX;
    double significand = magnitude * power_of_two(layout->mantissa_bits + layout->bias - exponent);
    return ((uint64_t)(exponent - 1) << layout->mantissa_bits) + (uint64_t)llrint(significand);
}

uint32_t minifloat_encode(DType dtype, double number, bool saturate) {
    if (dtype == RABBET_FLOAT8_E8M0)
        return minifloat_encode_power(number, saturate, POWER_NEAREST);
    const Layout *layout = &layouts[dtype];
    uint32_t sign = signbit(number) ? layout->sign : 0;
    if (isnan(number))
        return layout->nan ? sign | layout->nan : sign ^ layout->sign;
    uint64_t code = round_to_code(layout, fabs(number));
    if (code > layout->largest) {
        uint32_t beyond = layout->infinity ? layout->infinity : layout->nan;
        return sign | (saturate || !beyond ? layout->largest : beyond);
    }
    return code == 0 && layout->nan == layout->sign ? 0 : sign | (uint32_t)code;
}
