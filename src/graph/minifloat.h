// The float formats that C lacks, from float16 down to four bits.
#pragma once

#include "graph/dtype.h"

// Every float type but float32 and float64.
#define DTYPES_MINIFLOAT (DTYPE(FLOAT16) | DTYPE(BFLOAT16) | DTYPES_FLOAT8 | DTYPE(FLOAT4_E2M1))

double minifloat_decode(DType dtype, uint32_t bits);
// Rounds to the nearest, ties to even. What is too large becomes the largest number if `saturate` is set
// or the format has nothing else; otherwise infinity, or failing that NaN.
uint32_t minifloat_encode(DType dtype, double number, bool saturate);

// Which power of two a number becomes in E8M0. From half way, the nearest is the one above.
typedef enum PowerRounding { POWER_NEAREST, POWER_UP, POWER_DOWN } PowerRounding;

uint32_t minifloat_encode_power(double number, bool saturate, PowerRounding rounding);
