#include "formats/formulas/complex.h"

#include "formats/formulas/arranging.h"
#include "formats/formulas/elementwise.h"
#include "formats/lowering/shaping.h"

Value *build_complex(Builder *builder, Value *real, Value *imaginary) {
    return build_pack(builder, VALUES(real, imaginary), -1);
}

static Value *build_part(Builder *builder, Value *numbers, int index) {
    return build_taken(builder, numbers, -1, build_int(builder, index));
}

Value *build_real_part(Builder *builder, Value *numbers) {
    return build_part(builder, numbers, 0);
}

Value *build_imaginary_part(Builder *builder, Value *numbers) {
    return build_part(builder, numbers, 1);
}

Value *build_complex_magnitude(Builder *builder, Value *numbers) {
    return build_reduced_along(builder, "ReduceL2", numbers, -1);
}

Value *build_complex_product(Builder *builder, Value *a, Value *b) {
    Value *a_real = build_real_part(builder, a);
    Value *a_imaginary = build_imaginary_part(builder, a);
    Value *b_real = build_real_part(builder, b);
    Value *b_imaginary = build_imaginary_part(builder, b);
    Value *reals = build(builder, "Mul", a_real, b_real);
    Value *real = build(builder, "Sub", reals, build(builder, "Mul", a_imaginary, b_imaginary));
    Value *mixed = build(builder, "Mul", a_real, b_imaginary);
    return build_complex(builder, real,
                         build(builder, "Add", mixed, build(builder, "Mul", a_imaginary, b_real)));
}

// The divisor is first brought to a size near 1, so that its square neither overflows nor vanishes.
Value *build_complex_quotient(Builder *builder, Value *a, Value *b) {
    Value *last_axis = build_size(builder, -1);
    Value *scale = build(builder, "ReduceMax", build(builder, "Abs", b), last_axis);
    Value *unit = build(builder, "Div", b, scale);
    Value *divisor = build(builder, "Mul", build(builder, "ReduceSumSquare", unit, last_axis), scale);
    return build(builder, "Div", build_complex_product(builder, a, build_conjugate(builder, unit)), divisor);
}

Value *build_conjugate(Builder *builder, Value *numbers) {
    return build(builder, "Mul", numbers,
                 build_cast(builder, build_ints(builder, INTS(1, -1)), numbers->tensor.dtype));
}

Value *build_complex_angle(Builder *builder, Value *numbers) {
    Value *real = build_real_part(builder, numbers);
    return build_atan2(builder, build_imaginary_part(builder, numbers), real);
}

Value *build_complex_equal(Builder *builder, Value *a, Value *b) {
    Value *parts = build(builder, "Equal", a, b);
    Value *real = build_real_part(builder, parts);
    return build(builder, "And", real, build_imaginary_part(builder, parts));
}

static Value *build_polar(Builder *builder, Value *magnitude, Value *angle) {
    Value *real = build(builder, "Mul", magnitude, build(builder, "Cos", angle));
    return build_complex(builder, real, build(builder, "Mul", magnitude, build(builder, "Sin", angle)));
}

Value *build_complex_exp(Builder *builder, Value *numbers) {
    Value *magnitude = build(builder, "Exp", build_real_part(builder, numbers));
    return build_polar(builder, magnitude, build_imaginary_part(builder, numbers));
}

Value *build_complex_log(Builder *builder, Value *numbers) {
    Value *real = build(builder, "Log", build_complex_magnitude(builder, numbers));
    return build_complex(builder, real, build_complex_angle(builder, numbers));
}

Value *build_complex_sqrt(Builder *builder, Value *numbers) {
    Value *magnitude = build(builder, "Sqrt", build_complex_magnitude(builder, numbers));
    return build_polar(builder, magnitude,
                       build_with_number(builder, "Mul", build_complex_angle(builder, numbers), 0.5));
}

Value *build_axes_before_pairs(Builder *builder, Value *axes) {
    return build(builder, "Sub", axes,
                 build_cast(builder, build_with_number(builder, "Less", axes, 0), RABBET_INT64));
}

Value *build_complex_cast(Builder *builder, Value *value, bool is_complex, DType dtype) {
    if (dtype != RABBET_COMPLEX64 && dtype != RABBET_COMPLEX128)
        return build_cast(builder, is_complex ? build_real_part(builder, value) : value, dtype);
    Value *parts = build_cast(builder, value, dtype == RABBET_COMPLEX64 ? RABBET_FLOAT32 : RABBET_FLOAT64);
    return is_complex ? parts : build_complex(builder, parts, build_filled_like(builder, parts, 0));
}
