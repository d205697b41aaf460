#include "formats/formulas/functions.h"

#include <math.h>

#include "formats/lowering/shaping.h"

Value *build_widened(Builder *builder, Value *x) {
    return x->tensor.dtype == RABBET_FLOAT64 ? x : build_cast(builder, x, RABBET_FLOAT32);
}

// tanh(x / 2) is (exp(x) - 1) / (exp(x) + 1).
Value *build_expm1(Builder *builder, Value *x) {
    Value *wide = build_widened(builder, x);
    Value *ratio = build(builder, "Tanh", build_with_number(builder, "Mul", wide, 0.5));
    Value *sum = build_with_number(builder, "Add", build(builder, "Exp", wide), 1);
    return build_cast(builder, build(builder, "Mul", ratio, sum), x->tensor.dtype);
}

// The logarithm is scaled by what rounding the sum did to x.
Value *build_log1p(Builder *builder, Value *x) {
    Value *wide = build_widened(builder, x);
    Value *sum = build_with_number(builder, "Add", wide, 1);
    Value *kept = build_with_number(builder, "Sub", sum, 1);
    Value *logarithm = build(builder, "Log", sum);
    Value *scaled = build(builder, "Mul", logarithm, build(builder, "Div", wide, kept));
    scaled = build(builder, "Where", build_with_number(builder, "Equal", sum, 1), wide, scaled);
    Value *result = build(builder, "Where", build(builder, "Equal", kept, wide), logarithm, scaled);
    return build_cast(builder, result, x->tensor.dtype);
}

Value *build_coarse_erfc(Builder *builder, Value *x) {
    return build_with_number(builder, "Add", build(builder, "Erf", build(builder, "Neg", x)), 1);
}

// The tail is Laplace's continued fraction, from where that is the more precise of the two.
Value *build_erfc(Builder *builder, Value *x) {
    enum { TERMS = 14 };
    Value *wide = build_widened(builder, x);
    DType dtype = wide->tensor.dtype;
    Value *fraction = wide;
    for (int term = TERMS; term > 0; term--) {
        Value *rest = build(builder, "Div", build_scalar(builder, dtype, term / 2.0), fraction);
        fraction = build(builder, "Add", wide, rest);
    }
    Value *bell = build(builder, "Exp", build(builder, "Neg", build(builder, "Mul", wide, wide)));
    Value *tail = build(builder, "Div", build_with_number(builder, "Mul", bell, M_2_SQRTPI / 2), fraction);
    Value *is_far = build_with_number(builder, "Greater", wide, dtype == RABBET_FLOAT64 ? 3 : 1.5);
    return build_cast(builder, build(builder, "Where", is_far, tail, build_coarse_erfc(builder, wide)),
                      x->tensor.dtype);
}

Value *build_is_finite(Builder *builder, Value *x) {
    return build_with_number(builder, "Less", build(builder, "Abs", x), INFINITY);
}
