// Ops that give elements another type, or put complex numbers together and take them apart.
#include "formats/formulas/elementwise.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

// ---- Casts ----

static bool names_complex(const Lowering *lowering, const char *attribute) {
    return dtype_in(tensorflow_type_attribute(lowering, attribute, RABBET_UNDEFINED),
                    DTYPE(COMPLEX64) | DTYPE(COMPLEX128));
}

// Clears the bits for which the type has no room, so that a cast has nothing to round.
static Value *build_truncated(Builder *builder, Value *x, DType dtype) {
    DType from = x->tensor.dtype;
    int excess = count_fraction_bits(from) - count_fraction_bits(dtype);
    if (count_fraction_bits(dtype) == 0 || excess <= 0 || dtype_bits(from) < 32)
        return x;
    Value *bits = build_bit_cast(builder, x, from == RABBET_FLOAT64 ? RABBET_INT64 : RABBET_INT32);
    Value *kept = build_bit_cast(
        builder, build_with_number(builder, "BitwiseAnd", bits, -(double)((int64_t)1 << excess)), from);
    return build(builder, "Where", build(builder, "IsNaN", x), x, kept);
}

static Error *lower_cast(Lowering *lowering) {
    REQUIRE(lowering_has(lowering, "DstT"), "it lacks the attribute DstT");
    DType dtype = tensorflow_type_attribute(lowering, "DstT", RABBET_UNDEFINED);
    Value *x = lowering_input(lowering, 0);
    if (lowering_take_int(lowering, "Truncate", false))
        x = build_truncated(lowering->builder, x, dtype);
    return lower_to(lowering,
                    build_complex_cast(lowering->builder, x, names_complex(lowering, "SrcT"), dtype));
}

static Error *lower_bitcast(Lowering *lowering) {
    DType dtype = tensorflow_type_attribute(lowering, "type", RABBET_UNDEFINED);
    return lower_to(lowering, build_bit_cast(lowering->builder, lowering_input(lowering, 0), dtype));
}

// ---- Complex numbers ----

// Their type is complex64 where the attribute T is absent.
static Error *lower_part(Lowering *lowering, Value *(*formula)(Builder *, Value *)) {
    return lower_to(lowering, formula(lowering->builder, lowering_input(lowering, 0)));
}

static Error *lower_real(Lowering *lowering) {
    return lower_part(lowering, build_real_part);
}

static Error *lower_imaginary(Lowering *lowering) {
    return lower_part(lowering, build_imaginary_part);
}

static Error *lower_magnitude(Lowering *lowering) {
    return lower_part(lowering, build_complex_magnitude);
}

static Error *lower_angle(Lowering *lowering) {
    return lower_part(lowering, build_complex_angle);
}

static Error *lower_conjugate(Lowering *lowering) {
    return lower_part(lowering, build_conjugate);
}

// The parts broadcast.
static Error *lower_complex(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *real = lowering_input(lowering, 0);
    Value *imaginary = lowering_input(lowering, 1);
    if (!shape_same(value_shape(real), value_shape(imaginary))) {
        real = build(builder, "Expand", real, build(builder, "Shape", imaginary));
        imaginary = build(builder, "Expand", imaginary, build(builder, "Shape", real));
    }
    return lower_to(lowering, build_complex(builder, real, imaginary));
}

static const TensorflowRule rules[] = {
    {"Angle", lower_angle, .takes_complex = true},
    {"Bitcast", lower_bitcast},
    {"Cast", lower_cast, .takes_complex = true},
    {"Complex", lower_complex},
    {"ComplexAbs", lower_magnitude, .takes_complex = true},
    {"Conj", lower_conjugate, .takes_complex = true},
    {"Imag", lower_imaginary, .takes_complex = true},
    {"Real", lower_real, .takes_complex = true},
};

const TensorflowFamily tensorflow_type_lowerings = {rules, COUNT_OF(rules)};
