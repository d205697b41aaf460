#include "formats/formulas/complex.h"

#include "formats/formulas/elementwise.h"
#include "formats/lowering/shaping.h"

Value *build_complex(Builder *builder, Value *real, Value *imaginary) {
    return build_joined(
        builder, -1, VALUES(build_unsqueezed(builder, real, -1), build_unsqueezed(builder, imaginary, -1)));
}

static Value *build_part(Builder *builder, Value *numbers, int index) {
    return build_with(builder, "Gather", ATTRIBUTES(int_attribute("axis", -1)), numbers,
                      build_int(builder, index));
}

Value *build_real_part(Builder *builder, Value *numbers) {
    return build_part(builder, numbers, 0);
}

Value *build_imaginary_part(Builder *builder, Value *numbers) {
    return build_part(builder, numbers, 1);
}

Value *build_complex_magnitude(Builder *builder, Value *numbers) {
    return build_with(builder, "ReduceL2", ATTRIBUTES(int_attribute("keepdims", 0)), numbers,
                      build_size(builder, -1));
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

Value *build_complex_cast(Builder *builder, Value *value, bool is_complex, DType dtype) {
    if (dtype != RABBET_COMPLEX64 && dtype != RABBET_COMPLEX128)
        return build_cast(builder, is_complex ? build_real_part(builder, value) : value, dtype);
    Value *parts = build_cast(builder, value, dtype == RABBET_COMPLEX64 ? RABBET_FLOAT32 : RABBET_FLOAT64);
    return is_complex ? parts : build_complex(builder, parts, build_filled_like(builder, parts, 0));
}
