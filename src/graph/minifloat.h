// The float formats that C lacks, from float16 down to four bits.
#pragma once

#include "graph/dtype.h"

// Every float type but float32 and float64.
#define DTYPES_MINIFLOAT (DTYPE(FLOAT16) | DTYPE(BFLOAT16) | DTYPES_FLOAT8 | DTYPE(FLOAT4_E2M1))

double minifloat_decode(DType dtype, uint32_t bits);
// Rounds to the nearest, ties to even. What is too large becomes the largest number if `saturate` is set
// or the format has nothing else; otherwise infinity, or failing that NaN.
uint32_t minifloat_encode(DType dtype, double number, bool saturate);
