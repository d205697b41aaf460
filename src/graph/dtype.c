#include "graph/dtype.h"

typedef struct Description {
    const char *name;
    int bits;
} Description;

static const Description descriptions[] = {
    [RABBET_UNDEFINED] = {"undefined", 0},
    [RABBET_FLOAT32] = {"float32", 32},
    [RABBET_UINT8] = {"uint8", 8},
    [RABBET_INT8] = {"int8", 8},
    [RABBET_UINT16] = {"uint16", 16},
    [RABBET_INT16] = {"int16", 16},
    [RABBET_INT32] = {"int32", 32},
    [RABBET_INT64] = {"int64", 64},
    [RABBET_STRING] = {"string", 0},
    [RABBET_BOOL] = {"bool", 8},
    [RABBET_FLOAT16] = {"float16", 16},
    [RABBET_FLOAT64] = {"float64", 64},
    [RABBET_UINT32] = {"uint32", 32},
    [RABBET_UINT64] = {"uint64", 64},
    [RABBET_COMPLEX64] = {"complex64", 64},
    [RABBET_COMPLEX128] = {"complex128", 128},
    [RABBET_BFLOAT16] = {"bfloat16", 16},
    [RABBET_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8},
    [RABBET_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 8},
    [RABBET_FLOAT8_E5M2] = {"float8_e5m2", 8},
    [RABBET_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 8},
    [RABBET_UINT4] = {"uint4", 4},
    [RABBET_INT4] = {"int4", 4},
    [RABBET_FLOAT4_E2M1] = {"float4_e2m1fn", 4},
    [RABBET_FLOAT8_E8M0] = {"float8_e8m0fnu", 8},
    [RABBET_UINT2] = {"uint2", 2},
    [RABBET_INT2] = {"int2", 2},
    [RABBET_LIST] = {"list", 8},
};

static const Description *describe(DType dtype) {
    bool exists = (unsigned)dtype < COUNT_OF(descriptions) && descriptions[dtype].name;
    return &descriptions[exists ? dtype : RABBET_UNDEFINED];
}

const char *dtype_name(DType dtype) {
    return describe(dtype)->name;
}

int dtype_bits(DType dtype) {
    return describe(dtype)->bits;
}

size_t dtype_size(DType dtype) {
    return dtype_bytes(dtype, 1);
}

size_t dtype_bytes(DType dtype, int64_t count) {
    return ((size_t)count * dtype_bits(dtype) + 7) / 8;
}

static double half_range(DType dtype) {
    return (double)((uint64_t)1 << (dtype_bits(dtype) - 1));
}

double dtype_lowest(DType dtype) {
    return dtype_in(dtype, DTYPES_SIGNED | DTYPE(INT4) | DTYPE(INT2)) ? -half_range(dtype) : 0;
}

double dtype_highest(DType dtype) {
    return dtype_lowest(dtype) + 2 * half_range(dtype) - 1;
}
