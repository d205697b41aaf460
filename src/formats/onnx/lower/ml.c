#include "formats/onnx/lower/ml.h"

#include <math.h>

#include "formats/lowering/shaping.h"

PostTransform ml_take_post_transform(Lowering *lowering) {
    static const char *const names[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT", NULL};
    return (PostTransform)lowering_take_choice(lowering, "post_transform", "NONE", names);
}

Value *ml_floats(Lowering *lowering, const char *name) {
    return build_floats(lowering->builder, node_floats(lowering->node, name));
}

Value *ml_rows(Lowering *lowering, DType dtype) {
    Value *x = build_cast(lowering->builder, lowering_input(lowering, 0), dtype);
    if (value_rank(x) == 2)
        return x;
    return build_with(lowering->builder, "Flatten", ATTRIBUTES(int_attribute("axis", -1)), x);
}

// A score of zero means that the class had no vote, and stays zero.
static Value *softmax_of_nonzero(Builder *builder, Value *scores) {
    Value *counts = build_with_number(builder, "Greater", build(builder, "Abs", scores), 1e-7);
    return build(
        builder, "Softmax",
        build(builder, "Where", counts, scores, build_scalar(builder, scores->tensor.dtype, -INFINITY)));
}

// By Winitzki's approximation of the inverse error function, on which ONNX's own runtimes agree.
static Value *probit(Builder *builder, Value *p) {
    const double a = 0.147;
    Value *x = build_with_number(builder, "Sub", build(builder, "Add", p, p), 1);
    Value *log = build(builder, "Log", build_from_number(builder, "Sub", 1, build(builder, "Mul", x, x)));
    Value *v = build_from_number(builder, "Add", 2 / (M_PI * a), build_with_number(builder, "Div", log, 2));
    Value *inner =
        build(builder, "Sub", build(builder, "Mul", v, v), build_with_number(builder, "Div", log, a));
    Value *half_square = build(builder, "Sub", build(builder, "Sqrt", inner), v);
    Value *magnitude = build(builder, "Sqrt", build(builder, "Add", half_square, half_square));
    return build(builder, "Mul", build(builder, "Sign", x), magnitude);
}

Value *ml_transform(Builder *builder, Value *scores, PostTransform transform) {
    switch (transform) {
    case POST_SOFTMAX:
        return build(builder, "Softmax", scores);
    case POST_LOGISTIC:
        return build(builder, "Sigmoid", scores);
    case POST_SOFTMAX_ZERO:
        return softmax_of_nonzero(builder, scores);
    case POST_PROBIT:
        return probit(builder, scores);
    default:
        return scores;
    }
}

Error *ml_lower_labels(Lowering *lowering, const char *attribute, Value *indices) {
    Ints labels = node_ints(lowering->node, attribute);
    if (labels.count == 0)
        return error_unsupported("its class labels are not integers");
    return lower_to(lowering,
                    build(lowering->builder, "Gather", build_ints(lowering->builder, labels), indices));
}

Value *ml_class_by_threshold(Builder *builder, Value *score, double threshold) {
    Value *is_above = build_with_number(builder, "Greater", score, threshold);
    return build_flat(builder, build_cast(builder, is_above, RABBET_INT64));
}

Value *ml_both_classes(Builder *builder, Value *score, double whole) {
    Value *rest = build_from_number(builder, "Sub", whole, score);
    return build_joined(builder, 1, VALUES(rest, score));
}
