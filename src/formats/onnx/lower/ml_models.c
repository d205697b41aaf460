// The linear and kernel models of ai.onnx.ml.
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/ml.h"

static Value *multiply_rows(Builder *builder, Value *x, Value *flat_rows, int64_t count, Value *bias) {
    Value *matrix = build(builder, "Reshape", flat_rows, build_ints(builder, INTS(count, -1)));
    return build_with(builder, "Gemm", ATTRIBUTES(int_attribute("transB", 1)), x, matrix, bias);
}

static Value *linear_scores(Lowering *lowering, int64_t count) {
    Value *bias =
        node_floats(lowering->node, "intercepts").count > 0 ? ml_floats(lowering, "intercepts") : NULL;
    return multiply_rows(lowering->builder, ml_rows(lowering, RABBET_FLOAT32),
                         ml_floats(lowering, "coefficients"), count, bias);
}

static Error *lower_linear_regressor(Lowering *lowering) {
    Value *scores = linear_scores(lowering, lowering_take_int(lowering, "targets", 1));
    return lower_to(lowering, ml_transform(lowering->builder, scores, ml_take_post_transform(lowering)));
}

static Error *lower_linear_classifier(Lowering *lowering) {
    Builder *builder = lowering->builder;
    int labels = node_ints(lowering->node, "classlabels_ints").count;
    int intercepts = node_floats(lowering->node, "intercepts").count;
    PostTransform transform = ml_take_post_transform(lowering);
    Value *scores = linear_scores(lowering, intercepts > 0 ? intercepts : MAX(labels, 1));
    bool has_one_score = intercepts == 1 && labels == 2;
    TRY(ml_lower_labels(lowering, "classlabels_ints",
                        has_one_score ? ml_class_by_threshold(builder, scores, 0)
                                      : build_extreme_along(builder, "ArgMax", scores, 1)));
    if (has_one_score)
        scores = ml_both_classes(builder, scores, transform == POST_NONE || transform == POST_PROBIT);
    if (lowering->output_count > 1)
        lowering->outputs[1] = ml_transform(builder, scores, transform);
    return NULL;
}

static Value *squared_distances(Builder *builder, Value *x, Value *flat_vectors, int64_t count) {
    Value *vectors = build(builder, "Reshape", flat_vectors, build_ints(builder, INTS(count, -1)));
    Value *gaps = build(builder, "Sub", build_unsqueezed(builder, x, 1), vectors);
    return build_reduced_along(builder, "ReduceSumSquare", gaps, -1);
}

// The kernel of each row with each support vector.
static Value *build_svm_kernel(Lowering *lowering, Value *x, int64_t count) {
    enum { LINEAR, POLYNOMIAL, RADIAL, SIGMOID };
    static const char *const kernels[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
    Builder *builder = lowering->builder;
    int kernel = lowering_take_choice(lowering, "kernel_type", "LINEAR", kernels);
    Floats given = node_floats(lowering->node, "kernel_params");
    Value *parameters[3]; // gamma, the constant and the degree
    for (int i = 0; i < COUNT_OF(parameters); i++)
        parameters[i] = build_scalar(builder, RABBET_FLOAT32, i < given.count ? given.items[i] : 0);
    Value *vectors = ml_floats(lowering, "support_vectors");
    if (kernel == RADIAL) {
        Value *distances = squared_distances(builder, x, vectors, count);
        return build(builder, "Exp", build(builder, "Mul", distances, build(builder, "Neg", parameters[0])));
    }
    Value *products = multiply_rows(builder, x, vectors, count, NULL);
    if (kernel == LINEAR)
        return products;
    Value *shifted = build(builder, "Add", build(builder, "Mul", products, parameters[0]), parameters[1]);
    return kernel == SIGMOID ? build(builder, "Tanh", shifted)
                             : build(builder, "Pow", shifted, parameters[2]);
}

static Error *lower_svm_regressor(Lowering *lowering) {
    Builder *builder = lowering->builder;
    int64_t count = lowering_take_int(lowering, "n_supports", 0);
    Value *x = ml_rows(lowering, RABBET_FLOAT32);
    Value *features = count > 0 ? build_svm_kernel(lowering, x, count) : x;
    Value *score =
        multiply_rows(builder, features, ml_floats(lowering, "coefficients"), 1, ml_floats(lowering, "rho"));
    if (lowering_take_int(lowering, "one_class", 0)) {
        Value *is_inside = build(builder, "Greater", score, build_scalar(builder, RABBET_FLOAT32, 0));
        score = build(builder, "Where", is_inside, build_scalar(builder, RABBET_FLOAT32, 1),
                      build_scalar(builder, RABBET_FLOAT32, -1));
    }
    return lower_to(lowering, ml_transform(builder, score, ml_take_post_transform(lowering)));
}

static const LoweringRule rules[] = {
    {"LinearClassifier", 1, NEWEST, lower_linear_classifier},
    {"LinearRegressor", 1, NEWEST, lower_linear_regressor},
    {"SVMRegressor", 1, NEWEST, lower_svm_regressor},
};

const LoweringFamily ml_model_lowerings = {"ai.onnx.ml", rules, COUNT_OF(rules)};
