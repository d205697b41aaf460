// Elements pass through a small buffer of int64 or of double, so each type needs one reader and one writer
// rather than one loop for each pair.
#include "graph/convert.h"

#include <math.h>

#include "graph/minifloat.h"

enum {
    CHUNK = 256 // a whole number of bytes in every type
};

typedef struct Chunk {
    int count;
    int64_t integers[CHUNK];
    double floats[CHUNK];
} Chunk;

#define READ_AS(Type, into)                                          \
    for (int i = 0; i < chunk->count; i++) {                         \
        Type element;                                                \
        memcpy(&element, from + i * sizeof element, sizeof element); \
        chunk->into[i] = element;                                    \
    }                                                                \
    break

#define WRITE_AS(Type, out_of)                                                             \
    for (int i = 0; i < chunk->count; i++)                                                 \
        ((Type *)to)[i] = (Type)chunk->out_of[i]; /* NOLINT(bugprone-macro-parentheses) */ \
    break

static void read_packed(Chunk *chunk, const uint8_t *from, DType dtype) {
    int bits = dtype_bits(dtype);
    int sign = dtype == RABBET_INT4 || dtype == RABBET_INT2 ? 1 << (bits - 1) : 0;
    for (int i = 0; i < chunk->count; i++) {
        int code = from[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
        chunk->integers[i] = (code ^ sign) - sign;
    }
}

static void write_packed(const Chunk *chunk, uint8_t *to, DType dtype) {
    int bits = dtype_bits(dtype);
    memset(to, 0, dtype_bytes(dtype, chunk->count));
    for (int i = 0; i < chunk->count; i++)
        to[i * bits / 8] |= (uint8_t)((chunk->integers[i] & ((1 << bits) - 1)) << (i * bits % 8));
}

// A minifloat is read and written as its code.
static DType storage_of(DType dtype) {
    if (!dtype_in(dtype, DTYPES_MINIFLOAT))
        return dtype;
    int bits = dtype_bits(dtype);
    return bits == 16 ? RABBET_UINT16 : bits == 8 ? RABBET_UINT8 : RABBET_UINT4;
}

static void read_chunk(Chunk *chunk, const uint8_t *from, DType dtype) {
    // clang-format off
    switch (storage_of(dtype)) {
    case RABBET_FLOAT32: READ_AS(float, floats);
    case RABBET_FLOAT64: READ_AS(double, floats);
    case RABBET_BOOL:
    case RABBET_UINT8:   READ_AS(uint8_t, integers);
    case RABBET_INT8:    READ_AS(int8_t, integers);
    case RABBET_UINT16:  READ_AS(uint16_t, integers);
    case RABBET_INT16:   READ_AS(int16_t, integers);
    case RABBET_UINT32:  READ_AS(uint32_t, integers);
    case RABBET_INT32:   READ_AS(int32_t, integers);
    case RABBET_UINT64:
    case RABBET_INT64:   READ_AS(int64_t, integers);
    default:             read_packed(chunk, from, dtype);
    }
    // clang-format on
    if (dtype_in(dtype, DTYPES_MINIFLOAT)) {
        for (int i = 0; i < chunk->count; i++)
            chunk->floats[i] = minifloat_decode(dtype, (uint32_t)chunk->integers[i]);
    }
}

static void write_chunk(Chunk *chunk, void *to, DType dtype) {
    if (dtype_in(dtype, DTYPES_MINIFLOAT)) {
        bool saturate = dtype_bits(dtype) <= 8;
        for (int i = 0; i < chunk->count; i++)
            chunk->integers[i] = minifloat_encode(dtype, chunk->floats[i], saturate);
    }
    // clang-format off
    switch (storage_of(dtype)) {
    case RABBET_FLOAT32: WRITE_AS(float, floats);
    case RABBET_FLOAT64: WRITE_AS(double, floats);
    case RABBET_BOOL:    WRITE_AS(bool, integers);
    case RABBET_UINT8:
    case RABBET_INT8:    WRITE_AS(uint8_t, integers);
    case RABBET_UINT16:
    case RABBET_INT16:   WRITE_AS(uint16_t, integers);
    case RABBET_UINT32:
    case RABBET_INT32:   WRITE_AS(uint32_t, integers);
    case RABBET_UINT64:
    case RABBET_INT64:   WRITE_AS(int64_t, integers);
    default:             write_packed(chunk, to, dtype);
    }
    // clang-format on
}

// C leaves the conversion of a float out of range undefined.
static int64_t truncate_float(double number, bool is_unsigned) {
    if (fabs(number) < 0x1p63)
        return (int64_t)number;
    if (isnan(number))
        return 0;
    if (number < 0)
        return INT64_MIN;
    if (!is_unsigned)
        return INT64_MAX;
    return (int64_t)(number < 0x1p64 ? (uint64_t)number : UINT64_MAX);
}

static void floats_to_integers(Chunk *chunk, DType to_dtype) {
    if (to_dtype == RABBET_BOOL) {
        for (int i = 0; i < chunk->count; i++)
            chunk->integers[i] = chunk->floats[i] != 0;
        return;
    }
    for (int i = 0; i < chunk->count; i++)
        chunk->integers[i] = truncate_float(chunk->floats[i], to_dtype == RABBET_UINT64);
}

static void integers_to_floats(Chunk *chunk, DType from_dtype) {
    if (from_dtype == RABBET_UINT64) {
        for (int i = 0; i < chunk->count; i++)
            chunk->floats[i] = (double)(uint64_t)chunk->integers[i];
        return;
    }
    for (int i = 0; i < chunk->count; i++)
        chunk->floats[i] = (double)chunk->integers[i];
}

void convert_elements(void *to, DType to_dtype, const void *from, DType from_dtype, int64_t count) {
    if (to_dtype == from_dtype) {
        memcpy(to, from, dtype_bytes(to_dtype, count));
        return;
    }
    Chunk chunk;
    for (int64_t done = 0; done < count; done += CHUNK) {
        chunk.count = (int)MIN(count - done, CHUNK);
        read_chunk(&chunk, (const uint8_t *)from + dtype_bytes(from_dtype, done), from_dtype);
        if (dtype_is_float(from_dtype) && !dtype_is_float(to_dtype))
            floats_to_integers(&chunk, to_dtype);
        else if (!dtype_is_float(from_dtype) && dtype_is_float(to_dtype))
            integers_to_floats(&chunk, from_dtype);
        write_chunk(&chunk, (uint8_t *)to + dtype_bytes(to_dtype, done), to_dtype);
    }
}
