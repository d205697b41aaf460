#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/rounding.h"

// ---- Rescaling sums, a few vectors of columns at a time ----

typedef enum Method { TO_FLOATS, BY_FLOATS, BY_FIXED_POINT } Method;

// The parameters of a vector of columns.
typedef struct Factors {
    Vector scales;
    Vector shifts;
    Bits multipliers;
    Bits exponents;
    Bits halves;
} Factors;

INLINE Factors load_factors(Method method, const Rescale *rescale, int64_t column, int64_t count) {
    Factors factors = {.shifts = vector_zero()};
    if (method == BY_FIXED_POINT) {
        factors.multipliers = bits_load_up_to(rescale->multipliers + column, count);
        factors.exponents = bits_load_up_to(rescale->exponents + column, count);
        factors.halves = (Bits)(((Words)bits_splat(1) << (Words)factors.exponents) >> 1);
        return factors;
    }
    factors.scales = vector_load_up_to(rescale->scales + column, count);
    if (rescale->shifts)
        factors.shifts = vector_load_up_to(rescale->shifts + column, count);
    return factors;
}

INLINE Vector scale_sums(const Factors *factors, const int32_t *sums) {
    return vector_fma(bits_to_floats(bits_load(sums)), factors->scales, factors->shifts);
}

INLINE Bits requantize(Method method, const Factors *factors, const LaneRounder *rounder,
                       const int32_t *sums) {
    if (method == BY_FLOATS)
        return bits_round_between(scale_sums(factors, sums), rounder->low, rounder->high) +
               rounder->zero_point;
    Bits high = bits_multiply_high(bits_load(sums), factors->multipliers);
    Bits steps = (Bits)((Words)high + (Words)(factors->halves + (high >> 31))) >> factors->exponents;
    return bits_clamp(steps, bits_round(rounder->low), bits_round(rounder->high)) + rounder->zero_point;
}

// Several vectors must be whole. One may have fewer columns.
INLINE void rescale_columns(Method method, int vectors, const Rescale *rescale, const Sums *sums,
                            int64_t column) {
    const LaneRounder rounder = lane_rounder(&rescale->rounder);
    int64_t count = vectors > 1 ? LANES : sums->columns - column;
    Factors factors[STORED_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        factors[v] = load_factors(method, rescale, sums->first_column + column + v * LANES, count);
    const int32_t *from = sums->data + column;
    int64_t size = method == TO_FLOATS ? sizeof(float) : 1;
    uint8_t *to = (uint8_t *)sums->output + column * size;
    for (int64_t row = 0; row < sums->rows; row++, from += sums->stride, to += sums->output_stride * size) {
        Vector steps[STORED_VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++) {
            if (method == TO_FLOATS)
                vector_store_up_to(
                    to + v * sizeof(Vector),
                    vector_min(rounder.high,
                               vector_max(rounder.low, scale_sums(&factors[v], from + v * LANES))),
                    count);
            else if (vectors == 1)
                bits_store_bytes_up_to(to, requantize(method, factors, &rounder, from), count);
            else if (method == BY_FLOATS)
                steps[v] = scale_sums(&factors[v], from + v * LANES);
            else if (v % 2 == 0)
                bits_store_bytes_twice(to + v * LANES,
                                       requantize(method, &factors[v], &rounder, from + v * LANES),
                                       requantize(method, &factors[v + 1], &rounder, from + (v + 1) * LANES));
        }
        if (method == BY_FLOATS && vectors > 1)
            store_steps(&rounder, to, steps, vectors);
    }
}

INLINE void rescale_by(Method method, const Rescale *rescale, const Sums sums) {
    int64_t column = 0;
    for (; column + STORED_VECTORS * LANES <= sums.columns; column += STORED_VECTORS * LANES)
        rescale_columns(method, STORED_VECTORS, rescale, &sums, column);
    for (; STORED_VECTORS > 2 && column + 2 * LANES <= sums.columns; column += 2 * LANES)
        rescale_columns(method, 2, rescale, &sums, column);
    for (; column < sums.columns; column += LANES)
        rescale_columns(method, 1, rescale, &sums, column);
}

static void rescale_sums(const Rescale *rescale, const Sums *sums) {
    if (rescale->gives_floats)
        rescale_by(TO_FLOATS, rescale, *sums);
    else if (rescale->multipliers)
        rescale_by(BY_FIXED_POINT, rescale, *sums);
    else
        rescale_by(BY_FLOATS, rescale, *sums);
}

// ---- Into and out of integers ----

typedef uint16_t Halves __attribute__((vector_size(sizeof(Vector) / 2)));

static void quantize(const float *from, float scale, const Rounder *shared_rounder, DType dtype, void *to,
                     int64_t count) {
    const LaneRounder rounder = lane_rounder(shared_rounder);
    bool is_wide = dtype_size(dtype) == 2;
    for (int64_t i = 0; i < count; i += LANES) {
        // Infinity with its lowest bit set would be NaN.
        Vector steps = vector_min(rounder.high, vector_load_up_to(from + i, count - i) / scale);
        Bits integers = round_steps(&rounder, steps);
        Halves halves = __builtin_convertvector(integers, Halves);
        if (!is_wide)
            bits_store_bytes_up_to((uint8_t *)to + i, integers, count - i);
        else if (count - i >= LANES)
            memcpy((uint16_t *)to + i, &halves, sizeof halves);
        else
            copy_few_bytes((uint16_t *)to + i, &halves, 2 * ((count - i) & (LANES - 1)));
    }
}

static void dequantize_halves(const uint16_t *from, bool is_signed, float scale, int32_t zero_point,
                              float *to, int64_t count) {
    int32_t flip = is_signed ? 0x8000 : 0;
    for (int64_t i = 0; i < count; i++)
        to[i] = (float)((from[i] ^ flip) - flip - zero_point) * scale;
}

static void dequantize(const void *from, DType dtype, float scale, int32_t zero_point, float *to,
                       int64_t count) {
    if (dtype_size(dtype) == 2) {
        dequantize_halves(from, dtype == RABBET_INT16, scale, zero_point, to, count);
        return;
    }
    Coding coding = coding_of(dtype == RABBET_INT8, zero_point);
    const uint8_t *bytes = from;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vector_store(to + i, decode_to_floats(bits_load_bytes(bytes + i), coding) * scale);
    if (i < count)
        vector_store_up_to(
            to + i, decode_to_floats(bits_load_bytes_up_to(bytes + i, count - i), coding) * scale, count - i);
}

// ---- Between integers ----

INLINE Vector combine_lanes(bool multiplies, const ByteOperand *operands, int64_t i, int64_t count) {
    Vector a = decode_to_floats(bits_load_bytes_up_to(operands[0].data + i, count), operands[0].coding);
    Vector b = decode_to_floats(bits_load_bytes_up_to(operands[1].data + i, count), operands[1].coding);
    return multiplies ? a * b * (operands[0].scale * operands[1].scale)
                      : vector_fma(a, vector_splat(operands[0].scale), b * operands[1].scale);
}

INLINE void combine(bool multiplies, const ByteOperand *shared_operands, const Rounder *shared_rounder,
                    uint8_t *to, int64_t count) {
    const ByteOperand operands[] = {shared_operands[0], shared_operands[1]};
    const LaneRounder rounder = lane_rounder(shared_rounder);
    int64_t i = 0;
    for (; i + STORED_VECTORS * LANES <= count; i += STORED_VECTORS * LANES) {
        Vector steps[STORED_VECTORS];
        UNROLL
        for (int v = 0; v < STORED_VECTORS; v++)
            steps[v] = nudge_ties(&rounder, combine_lanes(multiplies, operands, i + v * LANES, LANES));
        store_steps(&rounder, to + i, steps, STORED_VECTORS);
    }
    for (; i < count; i += LANES)
        bits_store_bytes_up_to(
            to + i, round_steps(&rounder, combine_lanes(multiplies, operands, i, count - i)), count - i);
}

static void add(const ByteOperand operands[2], const Rounder *rounder, uint8_t *to, int64_t count) {
    combine(false, operands, rounder, to, count);
}

static void multiply(const ByteOperand operands[2], const Rounder *rounder, uint8_t *to, int64_t count) {
    combine(true, operands, rounder, to, count);
}

static void look_up(const uint8_t table[256], const uint8_t *from, uint8_t *to, int64_t count) {
    int64_t i = 0;
    for (; i + (int)sizeof(Octets) <= count; i += sizeof(Octets))
        bits_store(to + i, (Bits)octets_look_up(table, (Octets)bits_load(from + i)));
    for (; i < count; i++)
        to[i] = table[from[i]];
}

const IntegerKernels ISA_NAME(integer_kernels) = {rescale_sums, quantize, dequantize, add, multiply, look_up};
