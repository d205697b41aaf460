// Elements pass through a small buffer of int64 or of double, so each type needs one reader and one writer
// rather than one loop for each pair.
#include "graph/convert.h"

#include <math.h>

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

static void write_chunk(Chunk *chunk, void *to, DType dtype, Rounding rounding) {
    if (dtype == RABBET_FLOAT8_E8M0) {
        for (int i = 0; i < chunk->count; i++)
            chunk->integers[i] = minifloat_encode_power(chunk->floats[i], rounding.saturate, rounding.power);
    } else if (dtype_in(dtype, DTYPES_MINIFLOAT)) {
        bool saturate = rounding.saturate && dtype_bits(dtype) <= 8;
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

// Rounding to double and then to a narrower float could break a tie that was not there. So the bits that
// double would drop are gathered into the lowest that it keeps.
static void keep_sticky_bits(Chunk *chunk, bool is_unsigned) {
    const int64_t exact = (int64_t)1 << 53;
    const int64_t dropped = (1 << 11) - 1;
    for (int i = 0; i < chunk->count; i++) {
        int64_t integer = chunk->integers[i];
        if ((integer > exact || integer < (is_unsigned ? 0 : -exact)) && (integer & dropped))
            chunk->integers[i] = (integer & ~dropped) | (dropped + 1);
    }
}

static void integers_to_floats(Chunk *chunk, DType from_dtype, DType to_dtype) {
    if (dtype_bits(from_dtype) == 64 && to_dtype != RABBET_FLOAT64)
        keep_sticky_bits(chunk, from_dtype == RABBET_UINT64);
    if (from_dtype == RABBET_UINT64) {
        for (int i = 0; i < chunk->count; i++)
            chunk->floats[i] = (double)(uint64_t)chunk->integers[i];
        return;
    }
    for (int i = 0; i < chunk->count; i++)
        chunk->floats[i] = (double)chunk->integers[i];
}

// ---- Between float32 and the 16-bit floats, as bits and without branches, so that the loops vectorize ----

enum {
    FLOAT32_INFINITY = 0x7F800000,
    FLOAT16_SHIFT = 13,                // the difference in mantissa bits
    FLOAT16_REBIAS = (127 - 15) << 23, // and in exponent bias
};

typedef union Float32 {
    float number;
    uint32_t bits;
} Float32;

static inline uint32_t choose_bits(bool condition, uint32_t if_true, uint32_t if_false) {
    return if_false ^ ((if_true ^ if_false) & -(uint32_t)condition);
}

// Ties go to even.
static inline uint32_t shift_rounding(uint32_t bits, int shift) {
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static inline uint32_t widen_float16(uint32_t bits) {
    int32_t code = (int32_t)(bits & 0x7FFF);
    uint32_t normal = ((uint32_t)code << FLOAT16_SHIFT) + FLOAT16_REBIAS;
    normal |= choose_bits(code >= 0x7C00, FLOAT32_INFINITY, 0);
    Float32 subnormal = {(float)code * 0x1p-24F};
    return (bits & 0x8000) << 16 | choose_bits(code < 0x400, subnormal.bits, normal);
}

static inline uint32_t narrow_to_float16(uint32_t bits) {
    int32_t magnitude = (int32_t)(bits & INT32_MAX);
    // Next to a half, float32 has the spacing of float16's subnormals, so the addition rounds to one.
    Float32 sum = {(Float32){.bits = magnitude}.number + 0.5F};
    uint32_t code = shift_rounding((uint32_t)magnitude - FLOAT16_REBIAS, FLOAT16_SHIFT);
    code = choose_bits(magnitude < FLOAT16_REBIAS + (0x400 << FLOAT16_SHIFT), sum.bits & 0x7FF, code);
    code = choose_bits(magnitude >= FLOAT16_REBIAS + (0x7C00 << FLOAT16_SHIFT), 0x7C00, code);
    return (bits >> 16 & 0x8000) | choose_bits(magnitude > FLOAT32_INFINITY, 0x7E00, code);
}

static inline uint32_t widen_bfloat16(uint32_t bits) {
    return bits << 16;
}

static inline uint32_t narrow_to_bfloat16(uint32_t bits) {
    bool is_nan = (int32_t)(bits & INT32_MAX) > FLOAT32_INFINITY;
    return choose_bits(is_nan, (bits >> 16 & 0x8000) | 0x7FC0, shift_rounding(bits, 16));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CONVERT_IF(to_name, To, from_name, From, function)                  \
    if (to_dtype == RABBET_##to_name && from_dtype == RABBET_##from_name) { \
        for (int64_t i = 0; i < count; i++) {                               \
            From element;                                                   \
            memcpy(&element, from + i * sizeof element, sizeof element);    \
            ((To *)to)[i] = (To)function(element);                          \
        }                                                                   \
        return true;                                                        \
    }
// NOLINTEND(bugprone-macro-parentheses)

// The pairs that whole weights and activations go through. False for any other.
static bool convert_directly(void *restrict to, DType to_dtype, const uint8_t *restrict from,
                             DType from_dtype, int64_t count) {
    CONVERT_IF(FLOAT32, uint32_t, FLOAT16, uint16_t, widen_float16)
    CONVERT_IF(FLOAT16, uint16_t, FLOAT32, uint32_t, narrow_to_float16)
    CONVERT_IF(FLOAT32, uint32_t, BFLOAT16, uint16_t, widen_bfloat16)
    CONVERT_IF(BFLOAT16, uint16_t, FLOAT32, uint32_t, narrow_to_bfloat16)
    CONVERT_IF(FLOAT32, float, UINT8, uint8_t, +)
    CONVERT_IF(FLOAT32, float, INT8, int8_t, +)
    CONVERT_IF(FLOAT32, float, INT32, int32_t, +)
    CONVERT_IF(FLOAT32, float, INT64, int64_t, +)
    CONVERT_IF(FLOAT32, float, FLOAT64, double, +)
    CONVERT_IF(FLOAT64, double, FLOAT32, float, +)
    CONVERT_IF(FLOAT32, float, BOOL, uint8_t, +)
    CONVERT_IF(INT32, int32_t, BOOL, uint8_t, +)
    CONVERT_IF(INT64, int64_t, BOOL, uint8_t, +)
    CONVERT_IF(UINT8, uint8_t, INT32, int32_t, +)
    CONVERT_IF(INT8, int8_t, INT32, int32_t, +)
    CONVERT_IF(INT64, int64_t, INT32, int32_t, +)
    CONVERT_IF(INT32, int32_t, INT64, int64_t, +)
    return false;
}

void convert_rounded(void *to, DType to_dtype, const void *from, DType from_dtype, int64_t count,
                     Rounding rounding) {
    if (to_dtype == from_dtype) {
        memcpy(to, from, dtype_bytes(to_dtype, count));
        return;
    }
    if (convert_directly(to, to_dtype, from, from_dtype, count))
        return;
    Chunk chunk;
    for (int64_t done = 0; done < count; done += CHUNK) {
        chunk.count = (int)MIN(count - done, CHUNK);
        read_chunk(&chunk, (const uint8_t *)from + dtype_bytes(from_dtype, done), from_dtype);
        if (dtype_is_float(from_dtype) && !dtype_is_float(to_dtype))
            floats_to_integers(&chunk, to_dtype);
        else if (!dtype_is_float(from_dtype) && dtype_is_float(to_dtype))
            integers_to_floats(&chunk, from_dtype, to_dtype);
        write_chunk(&chunk, (uint8_t *)to + dtype_bytes(to_dtype, done), to_dtype, rounding);
    }
}

void convert_elements(void *to, DType to_dtype, const void *from, DType from_dtype, int64_t count) {
    convert_rounded(to, to_dtype, from, from_dtype, count,
                    (Rounding){.saturate = true, .power = POWER_NEAREST});
}
