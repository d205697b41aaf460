#include "formats/onnx/lower/ml.h"

#include <math.h>

int ml_take_choice(Lowering *lowering, const char *name, const char *fallback, const char *const *choices) {
    const char *given = lowering_take_string(lowering, name, fallback);
    for (int i = 0; choices[i]; i++) {
        if (text_equal(choices[i], given))
            return i;
    }
    builder_fail(lowering->builder, error_invalid("the attribute %s cannot be '%s'", name, given));
    return 0;
}

PostTransform ml_take_post_transform(Lowering *lowering) {
    static const char *const names[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT", NULL};
    return (PostTransform)ml_take_choice(lowering, "post_transform", "NONE", names);
}

Value *ml_rows(Lowering *lowering, DType dtype) {
    Value *x = build_cast(lowering->builder, lowering_input(lowering, 0), dtype);
    if (value_rank(x) == 2)
        return x;
    return build_with(lowering->builder, "Flatten", ATTRIBUTES(int_attribute("axis", -1)), x);
}

static Value *like(Builder *builder, const Value *value, double number) {
    return build_scalar(builder, value->tensor.dtype, number);
}

// A score of zero means that the class had no vote, and stays zero.
static Value *softmax_of_nonzero(Builder *builder, Value *scores) {
    Value *counts = build(builder, "Greater", build(builder, "Abs", scores), like(builder, scores, 1e-7));
    return build(builder, "Softmax",
                 build(builder, "Where", counts, scores, like(builder, scores, -INFINITY)));
}

// By Winitzki's approximation of the inverse error function, on which ONNX's own runtimes agree.
static Value *probit(Builder *builder, Value *p) {
    const double a = 0.147;
    Value *x = build(builder, "Sub", build(builder, "Add", p, p), like(builder, p, 1));
    Value *log =
        build(builder, "Log", build(builder, "Sub", like(builder, p, 1), build(builder, "Mul", x, x)));
    Value *v = build(builder, "Add", like(builder, p, 2 / (M_PI * a)),
                     build(builder, "Div", log, like(builder, p, 2)));
    Value *inner =
        build(builder, "Sub", build(builder, "Mul", v, v), build(builder, "Div", log, like(builder, p, a)));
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

Value *ml_best_class(Builder *builder, Value *scores) {
    return build_with(builder, "ArgMax", ATTRIBUTES(int_attribute("axis", 1), int_attribute("keepdims", 0)),
                      scores);
}

Value *ml_class_by_threshold(Builder *builder, Value *score, double threshold) {
    Value *is_above = build(builder, "Greater", score, like(builder, score, threshold));
    return build(builder, "Reshape", build_cast(builder, is_above, RABBET_INT64),
                 build_ints(builder, INTS(-1)));
}

Value *ml_both_classes(Builder *builder, Value *score, double whole) {
    Value *rest = build(builder, "Sub", like(builder, score, whole), score);
    return build_with(builder, "Concat", ATTRIBUTES(int_attribute("axis", 1)), rest, score);
}
