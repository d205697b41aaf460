// Elementwise work on quantized values: into and out of integers, and between them.
#pragma once

#include "graph/dtype.h"

// How the bytes of a tensor stand for steps from zero: (byte ^ flip) - zero_point. Flipping the highest bit
// of a signed byte makes it an unsigned one that is 128 more, so kernels need know only one sign.
typedef struct Coding {
    uint8_t flip;
    int32_t zero_point;
} Coding;

static inline Coding coding_of(bool is_signed, int32_t zero_point) {
    return is_signed ? (Coding){0x80, zero_point + 128} : (Coding){0, zero_point};
}

// How a number of steps becomes a stored integer: it is rounded, kept within bounds, and offset.
typedef struct Rounder {
    float low; // whole, and relative to the zero point
    float high;
    int32_t zero_point;
    bool ties_away; // from zero, rather than to even
} Rounder;

// What becomes of a matrix of exact sums whose columns are channels: sum * scale + shift, within the bounds.
typedef struct Rescale {
    const float *scales; // for each column
    const float *shifts; // likewise, or NULL
    bool gives_floats;   // and not bytes. Only the rounder's bounds matter then, and need not be whole.
    Rounder rounder;
    // If these are not NULL they replace the scales, and bytes are rounded twice, as in LiteRT: to the
    // nearest of sum * multiplier / 2^31, and then to the nearest of that / 2^exponent. Exponents are 1
    // to 31.
    const int32_t *multipliers;
    const int32_t *exponents;
} Rescale;

// Strides count elements. The sums' rows can be read in whole vectors.
typedef struct Sums {
    const int32_t *data;
    int64_t stride;
    int64_t rows;
    int64_t columns;
    int64_t first_column; // in the rescale's lists
    void *output;         // where the first sum goes
    int64_t output_stride;
} Sums;

// A side of a sum or a product of two tensors.
typedef struct ByteOperand {
    const uint8_t *data;
    Coding coding;
    float scale; // in steps of the result
} ByteOperand;

typedef struct IntegerKernels {
    void (*rescale)(const Rescale *rescale, const Sums *sums);
    // These two take 8-bit and 16-bit types, and give what the portable kernels do.
    void (*quantize)(const float *from, float scale, const Rounder *rounder, DType dtype, void *to,
                     int64_t count);
    void (*dequantize)(const void *from, DType dtype, float scale, int32_t zero_point, float *to,
                       int64_t count);
    // The result may take the place of an operand in these.
    void (*add)(const ByteOperand operands[2], const Rounder *rounder, uint8_t *to, int64_t count);
    void (*multiply)(const ByteOperand operands[2], const Rounder *rounder, uint8_t *to, int64_t count);
    void (*look_up)(const uint8_t table[256], const uint8_t *from, uint8_t *to, int64_t count);
} IntegerKernels;
