// Element types, and sets of them.
#pragma once

#include <rabbet/rabbet.h>

#include "base/common.h"

typedef rabbet_dtype DType;
typedef uint64_t DTypeSet;

#define DTYPE(name) ((DTypeSet)1 << RABBET_##name)

#define DTYPES_FLOAT (DTYPE(FLOAT16) | DTYPE(BFLOAT16) | DTYPE(FLOAT32) | DTYPE(FLOAT64))
#define DTYPES_SIGNED (DTYPE(INT8) | DTYPE(INT16) | DTYPE(INT32) | DTYPE(INT64))
#define DTYPES_UNSIGNED (DTYPE(UINT8) | DTYPE(UINT16) | DTYPE(UINT32) | DTYPE(UINT64))
#define DTYPES_INTEGER (DTYPES_SIGNED | DTYPES_UNSIGNED)
#define DTYPES_NUMBER (DTYPES_FLOAT | DTYPES_INTEGER)
#define DTYPES_INDEX (DTYPE(INT32) | DTYPE(INT64))
#define DTYPES_FLOAT8                                                                              \
    (DTYPE(FLOAT8_E4M3FN) | DTYPE(FLOAT8_E4M3FNUZ) | DTYPE(FLOAT8_E5M2) | DTYPE(FLOAT8_E5M2FNUZ) | \
     DTYPE(FLOAT8_E8M0))
// Several elements to a byte.
#define DTYPES_PACKED (DTYPE(INT4) | DTYPE(UINT4) | DTYPE(INT2) | DTYPE(UINT2) | DTYPE(FLOAT4_E2M1))
#define DTYPES_WHOLE_BYTES (DTYPES_NUMBER | DTYPE(BOOL) | DTYPES_FLOAT8)
// Every type whose tensors Rabbet can compute with.
#define DTYPES_ALL (DTYPES_WHOLE_BYTES | DTYPES_PACKED)

static inline bool dtype_in(DType dtype, DTypeSet set) {
    return (unsigned)dtype < 64 && (set >> dtype & 1);
}

static inline bool dtype_is_float(DType dtype) {
    return dtype_in(dtype, DTYPES_FLOAT | DTYPES_FLOAT8 | DTYPE(FLOAT4_E2M1));
}

// These accept any number, since types come from files. One that is no type is "undefined", with 0 bits.
const char *dtype_name(DType dtype);
int dtype_bits(DType dtype);
// Bytes for one element, rounded up.
size_t dtype_size(DType dtype);
size_t dtype_bytes(DType dtype, int64_t count);

// The ends of an integer type's range. With 64 bits, the highest is rounded up.
double dtype_lowest(DType dtype);
double dtype_highest(DType dtype);
