#include "formats/formulas/elementwise.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "formats/lowering/shaping.h"

// ---- Arithmetic ----

Value *build_combined(Builder *builder, const char *op_name, Value *a, Value *b) {
    static const char *const on_booleans[][2] = {{"Add", "Or"},  {"Max", "Or"},         {"Mul", "And"},
                                                 {"Min", "And"}, {"BitwiseAnd", "And"}, {"BitwiseOr", "Or"}};
    for (int i = 0; i < COUNT_OF(on_booleans) && a->tensor.dtype == RABBET_BOOL; i++) {
        if (text_equal(op_name, on_booleans[i][0]))
            return build(builder, on_booleans[i][1], a, b);
    }
    return build(builder, op_name, a, b);
}

// A quotient of integers was rounded up just where its remainder is not Mod's. This way nothing overflows.
Value *build_floor_div(Builder *builder, Value *dividend, Value *divisor) {
    DType dtype = dividend->tensor.dtype;
    Value *quotient = build(builder, "Div", dividend, divisor);
    if (!dtype_in(dtype, DTYPES_SIGNED))
        return dtype_is_float(dtype) ? build(builder, "Floor", quotient) : quotient;
    Value *rest = build(builder, "Sub", dividend, build(builder, "Mul", quotient, divisor));
    Value *is_right = build(builder, "Equal", rest, build(builder, "Mod", dividend, divisor));
    return build(builder, "Sub", quotient, build_cast(builder, build(builder, "Not", is_right), dtype));
}

Value *build_squared_difference(Builder *builder, Value *a, Value *b) {
    Value *difference = build(builder, "Sub", a, b);
    return build(builder, "Mul", difference, difference);
}

// The reciprocal tells the sign of a zero.
static Value *build_sign_bit(Builder *builder, Value *x) {
    return build_with_number(builder, "Less", build(builder, "Add", x, build(builder, "Reciprocal", x)), 0);
}

// The angle in the first quadrant, mirrored as the signs say.
Value *build_atan2(Builder *builder, Value *y, Value *x) {
    DType dtype = y->tensor.dtype;
    Value *rise = build(builder, "Abs", y);
    Value *run = build(builder, "Abs", x);
    // Two zeros have the slope 0, and two infinities the slope 1.
    Value *slope = build(builder, "Where", build(builder, "Equal", rise, run), build(builder, "Sign", rise),
                         build(builder, "Div", rise, run));
    Value *acute = build(builder, "Atan", slope);
    Value *obtuse = build(builder, "Sub", build_scalar(builder, dtype, M_PI), acute);
    Value *angle = build(builder, "Where", build_sign_bit(builder, x), obtuse, acute);
    return build(builder, "Where", build_sign_bit(builder, y), build(builder, "Neg", angle), angle);
}

static Value *build_shift(Builder *builder, const char *direction, Value *integers, Value *amounts) {
    return build_with(builder, "BitShift", ATTRIBUTES(string_attribute("direction", direction)), integers,
                      amounts);
}

Value *build_clamped_shift(Builder *builder, const char *direction, Value *integers, Value *amounts) {
    DType dtype = amounts->tensor.dtype;
    Value *most = build_scalar(builder, dtype, dtype_bits(dtype) - 1);
    return build_shift(builder, direction, integers,
                       build(builder, "Clip", amounts, build_scalar(builder, dtype, 0), most));
}

// ---- Choosing and filling ----

Value *build_select(Builder *builder, Value *condition, Value *if_true, Value *if_false) {
    int rank = value_rank(condition);
    if (rank == RANK_UNKNOWN || (rank == 1 && value_rank(if_true) == RANK_UNKNOWN)) {
        Value *sizes = build(builder, "Shape", condition);
        Value *others =
            build_stretch(builder, build(builder, "Shape", if_true), 0, build(builder, "Shape", sizes), NULL);
        condition = build_reshaped(builder, condition, VALUES(sizes, build_filled_like(builder, others, 1)));
    } else if (rank == 1 && value_rank(if_true) > 1) {
        condition = build_aligned(builder, condition, if_true, 0);
    }
    return build(builder, "Where", condition, if_true, if_false);
}

Value *build_filled_like(Builder *builder, Value *like, double number) {
    return build_filled(builder, like->tensor.dtype, number, build(builder, "Shape", like));
}

// ---- Limits ----

static double largest_float(DType dtype) {
    if (dtype == RABBET_FLOAT16)
        return 0x1.FFCp15;
    if (dtype == RABBET_BFLOAT16)
        return 0x1.FEp127;
    return dtype == RABBET_FLOAT32 ? FLT_MAX : DBL_MAX;
}

Value *build_limit(Builder *builder, DType dtype, bool is_highest) {
    if (!dtype_in(dtype, DTYPES_INTEGER))
        return build_scalar(builder, dtype, is_highest ? largest_float(dtype) : -largest_float(dtype));
    bool is_signed = dtype_in(dtype, DTYPES_SIGNED);
    uint64_t highest = UINT64_MAX >> (64 - dtype_bits(dtype) + is_signed);
    uint64_t lowest = is_signed ? ~highest : 0;
    return build_cast(builder, build_int(builder, (int64_t)(is_highest ? highest : lowest)), dtype);
}

// The clamp is in a type that holds the limits exactly. The core's Cast to 64 bits saturates by itself.
Value *build_saturating_cast(Builder *builder, Value *value, DType dtype) {
    if (!dtype_is_float(value->tensor.dtype) || !dtype_in(dtype, DTYPES_INTEGER) || dtype_bits(dtype) == 64)
        return build_cast(builder, value, dtype);
    bool is_exact = value->tensor.dtype == RABBET_FLOAT32 && dtype_bits(dtype) <= 16;
    DType wide = is_exact ? RABBET_FLOAT32 : RABBET_INT64;
    Value *low = build_cast(builder, build_limit(builder, dtype, false), wide);
    Value *high = build_cast(builder, build_limit(builder, dtype, true), wide);
    return build_cast(builder, build(builder, "Clip", build_cast(builder, value, wide), low, high), dtype);
}

// ---- Bits ----

static DType unsigned_like(DType dtype) {
    static const DType by_size[] = {
        [1] = RABBET_UINT8, RABBET_UINT16, [4] = RABBET_UINT32, [8] = RABBET_UINT64};
    return by_size[dtype_size(dtype)];
}

// Between types of one size. Among integers a plain Cast does it, which every format has.
static Value *build_reinterpreted(Builder *builder, Value *value, DType dtype) {
    if (value->tensor.dtype == dtype ||
        (dtype_in(value->tensor.dtype, DTYPES_INTEGER) && dtype_in(dtype, DTYPES_INTEGER)))
        return build_cast(builder, value, dtype);
    return build_with(builder, "BitCast", ATTRIBUTES(int_attribute("to", dtype)), value);
}

// Where each narrow part begins in a wide word, the least significant first.
static Value *build_part_offsets(Builder *builder, DType wide, DType narrow) {
    Value *offsets = build(builder, "Range", build_int(builder, 0), build_int(builder, dtype_bits(wide)),
                           build_int(builder, dtype_bits(narrow)));
    return build_cast(builder, offsets, RABBET_UINT64);
}

Value *build_bit_cast(Builder *builder, Value *value, DType dtype) {
    DType from = value->tensor.dtype;
    if (!dtype_in(from, DTYPES_WHOLE_BYTES) || !dtype_in(dtype, DTYPES_WHOLE_BYTES))
        return builder_fail(builder, error_unsupported("the bits of %s cannot be read as %s",
                                                       dtype_name(from), dtype_name(dtype)));
    int parts = dtype_bits(dtype) / dtype_bits(from);
    if (parts == 1)
        return build_reinterpreted(builder, value, dtype);
    if (parts > 1 && (value_rank(value) == 0 || dim_differs(shape_dim(value_shape(value), -1), parts)))
        return builder_fail(builder,
                            error_invalid("to make %s the last axis must be of size %d, but the shape is %s",
                                          dtype_name(dtype), parts, shape_text(value_shape(value)).text));
    Value *words =
        build_cast(builder, build_reinterpreted(builder, value, unsigned_like(from)), RABBET_UINT64);
    if (parts > 1) {
        Value *placed = build_shift(builder, "LEFT", words, build_part_offsets(builder, dtype, from));
        words = build_reduced_along(builder, "ReduceSum", placed, -1);
    } else {
        words = build_shift(builder, "RIGHT", build_unsqueezed(builder, words, -1),
                            build_part_offsets(builder, from, dtype));
    }
    return build_reinterpreted(builder, build_cast(builder, words, unsigned_like(dtype)), dtype);
}

// ---- Levels ----

// A NaN is below no boundary, and so falls in the last bucket.
Value *build_buckets(Builder *builder, Value *value, Floats boundaries) {
    for (int i = 1; i < boundaries.count; i++) {
        if (!(boundaries.items[i - 1] <= boundaries.items[i]))
            return builder_fail(builder, error_invalid("the boundaries must ascend, but %g follows %g",
                                                       boundaries.items[i], boundaries.items[i - 1]));
    }
    DType dtype = value->tensor.dtype == RABBET_FLOAT64 ? RABBET_FLOAT64 : RABBET_FLOAT32;
    Value *column = build_unsqueezed(builder, build_cast(builder, value, dtype), -1);
    Value *is_below =
        build(builder, "Less", column, build_cast(builder, build_floats(builder, boundaries), dtype));
    Value *passed = build_cast(builder, build(builder, "Not", is_below), RABBET_INT32);
    return build_reduced_along(builder, "ReduceSum", passed, -1);
}

static Value *build_rounded_half_up(Builder *builder, Value *value) {
    return build(builder, "Floor", build_with_number(builder, "Add", value, 0.5));
}

Value *build_fake_quantized(Builder *builder, Value *value, Value *low, Value *high, int64_t bits,
                            bool is_narrow) {
    if (bits < 2 || bits > 16)
        return builder_fail(builder, error_invalid("num_bits must be from 2 to 16, but is %" PRId64, bits));
    DType dtype = value->tensor.dtype;
    Value *first = build_scalar(builder, dtype, is_narrow);
    Value *last = build_scalar(builder, dtype, (1 << bits) - 1);
    Value *step = build(builder, "Div", build(builder, "Sub", high, low), build(builder, "Sub", last, first));
    // An empty range gives zeros.
    Value *divisor = build(builder, "Where", build_with_number(builder, "Equal", step, 0), last, step);
    Value *zero_level = build(builder, "Sub", first, build(builder, "Div", low, divisor));
    zero_level = build_rounded_half_up(builder, build(builder, "Clip", zero_level, first, last));
    Value *lowest = build(builder, "Mul", build(builder, "Sub", first, zero_level), step);
    Value *highest = build(builder, "Mul", build(builder, "Sub", last, zero_level), step);

    Value *clamped = build(builder, "Min", build(builder, "Max", value, lowest), highest);
    Value *steps =
        build(builder, "Mul", build(builder, "Sub", clamped, lowest), build(builder, "Reciprocal", divisor));
    return build(builder, "Add", build(builder, "Mul", build_rounded_half_up(builder, steps), step), lowest);
}
