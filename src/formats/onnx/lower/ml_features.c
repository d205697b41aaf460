// The ops of ai.onnx.ml that prepare features, and its linear and kernel models.
#include "formats/formulas/functions.h"
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/ml.h"
#include "graph/constant.h"

static Value *floats_of(Lowering *lowering, const char *name) {
    return build_floats(lowering->builder, node_floats(lowering->node, name));
}

static Value *float_input(Lowering *lowering) {
    return build_cast(lowering->builder, lowering_input(lowering, 0), RABBET_FLOAT32);
}

// ---- Features ----

static Error *lower_scaler(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = build_widened(builder, lowering_input(lowering, 0));
    DType dtype = x->tensor.dtype;
    if (lowering_has(lowering, "offset"))
        x = build(builder, "Sub", x, build_cast(builder, floats_of(lowering, "offset"), dtype));
    if (lowering_has(lowering, "scale"))
        x = build(builder, "Mul", x, build_cast(builder, floats_of(lowering, "scale"), dtype));
    return lower_to(lowering, build_cast(builder, x, RABBET_FLOAT32));
}

static Error *lower_normalizer(Lowering *lowering) {
    static const char *const norms[] = {"MAX", "L1", "L2", NULL};
    static const char *const reductions[] = {"ReduceMax", "ReduceL1", "ReduceL2"};
    Builder *builder = lowering->builder;
    Value *x = float_input(lowering);
    Value *norm = build(builder, reductions[lowering_take_choice(lowering, "norm", "MAX", norms)], x,
                        build_size(builder, -1));
    Value *is_zero = build(builder, "Equal", norm, build_scalar(builder, RABBET_FLOAT32, 0));
    return lower_to(lowering, build(builder, "Where", is_zero, x, build(builder, "Div", x, norm)));
}

static Error *lower_binarizer(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *threshold = build_scalar(builder, RABBET_FLOAT64, lowering_take_float(lowering, "threshold", 0));
    Value *is_above = build(builder, "Greater", build_cast(builder, x, RABBET_FLOAT64), threshold);
    return lower_to(lowering, build_cast(builder, is_above, x->tensor.dtype));
}

// Here NaN equals NaN.
static Value *build_match(Builder *builder, Value *a, Value *b) {
    Value *is_equal = build(builder, "Equal", a, b);
    if (!dtype_is_float(a->tensor.dtype))
        return is_equal;
    return build(builder, "Or", is_equal,
                 build(builder, "And", build(builder, "IsNaN", a), build(builder, "IsNaN", b)));
}

static Error *lower_imputer(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    DType dtype = x->tensor.dtype;
    Value *missing =
        dtype_is_float(dtype)
            ? build_scalar(builder, dtype, lowering_take_float(lowering, "replaced_value_float", 0))
            : build_int(builder, lowering_take_int(lowering, "replaced_value_int64", 0));
    Value *fill = dtype_is_float(dtype)
                      ? floats_of(lowering, "imputed_value_floats")
                      : build_ints(builder, node_ints(lowering->node, "imputed_value_int64s"));
    Value *is_missing = build_match(builder, x, build_cast(builder, missing, dtype));
    return lower_to(lowering, build(builder, "Where", is_missing, build_cast(builder, fill, dtype), x));
}

static Error *lower_feature_extractor(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *indices = build_flat(builder, lowering_input(lowering, 1));
    Value *source = value_rank(x) == 1 ? ml_rows(lowering, x->tensor.dtype) : x;
    return lower_to(lowering, build_taken(builder, source, -1, indices));
}

// Each input is cut, or padded with zeros, to its declared width.
static Error *lower_vectorizer(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Ints widths = node_ints(lowering->node, "inputdimensions");
    REQUIRE(widths.count == lowering->inputs.count, "it has %d inputs and %d widths", lowering->inputs.count,
            widths.count);
    for (int slot = 0; slot < widths.count; slot++) {
        Value *x = build_cast(builder, lowering_input(lowering, slot), RABBET_FLOAT32);
        x = build_with(builder, "Flatten", ATTRIBUTES(int_attribute("axis", value_rank(x) != 1)), x);
        Value *extra =
            build(builder, "Sub", build_int(builder, widths.items[slot]), build_dim(builder, x, 1));
        Value *pads = build_joined(builder, 0, VALUES(build_ints(builder, INTS(0, 0, 0)), extra));
        lowering_set_input(lowering, slot, build(builder, "Pad", x, pads));
    }
    return lower_to(lowering, build_joined(builder, 1, lowering_inputs(lowering)));
}

// The match of each element with each key, along a new last axis.
static Value *match_keys(Builder *builder, Value *x, Value *keys) {
    Value *column = build_unsqueezed(builder, x, -1);
    return build_match(builder, column, build_cast(builder, keys, x->tensor.dtype));
}

static Error *lower_one_hot_encoder(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = build_cast(builder, lowering_input(lowering, 0), RABBET_INT64);
    Value *hits = match_keys(builder, x, build_ints(builder, node_ints(lowering->node, "cats_int64s")));
    return lower_to(lowering, build_cast(builder, hits, RABBET_FLOAT32));
}

// The keys or the values, in whichever of their numeric forms they come; NULL if they are strings.
static Value *take_column(Lowering *lowering, const char *prefix) {
    const Node *node = lowering->node;
    const Tensor *tensor = node_tensor(node, arena_format(lowering->scratch, "%s_tensor", prefix));
    Ints ints = node_ints(node, arena_format(lowering->scratch, "%s_int64s", prefix));
    Floats floats = node_floats(node, arena_format(lowering->scratch, "%s_floats", prefix));
    if (tensor)
        return dtype_in(tensor->dtype, DTYPES_NUMBER) ? constant_borrow(lowering->builder->graph, "", tensor)
                                                      : NULL;
    if (ints.count > 0)
        return build_ints(lowering->builder, ints);
    return floats.count > 0 ? build_floats(lowering->builder, floats) : NULL;
}

static Value *take_default_label(Lowering *lowering, DType dtype) {
    Builder *builder = lowering->builder;
    Value *given = take_column(lowering, "default");
    if (!given && dtype_is_float(dtype))
        given = build_floats(builder,
                             (Floats){&(float){lowering_take_float(lowering, "default_float", -0.0F)}, 1});
    if (!given)
        given = build_size(builder, lowering_take_int(lowering, "default_int64", -1));
    return build_cast(builder, given, dtype);
}

// The default is the first value of a longer table, under a key that always matches. The last match wins.
static Error *lower_label_encoder(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *keys = take_column(lowering, "keys");
    Value *values = take_column(lowering, "values");
    if (!keys || !values)
        return error_unsupported("its keys or values are not numbers");
    REQUIRE(shape_same(value_shape(keys), value_shape(values)), "its keys and values differ in number");
    Value *table =
        build_joined(builder, 0, VALUES(take_default_label(lowering, values->tensor.dtype), values));
    Value *hits = build_cast(builder, match_keys(builder, lowering_input(lowering, 0), keys), RABBET_INT64);
    Value *places = build(builder, "Range", build_int(builder, 1),
                          build_int(builder, tensor_count(&keys->tensor) + 1), build_int(builder, 1));
    Value *place = build_reduced_along(builder, "ReduceMax", build(builder, "Mul", hits, places), -1);
    return lower_to(lowering, build(builder, "Gather", table, place));
}

// ---- Models ----

static Value *multiply_rows(Builder *builder, Value *x, Value *flat_rows, int64_t count, Value *bias) {
    Value *matrix = build(builder, "Reshape", flat_rows, build_ints(builder, INTS(count, -1)));
    return build_with(builder, "Gemm", ATTRIBUTES(int_attribute("transB", 1)), x, matrix, bias);
}

static Value *linear_scores(Lowering *lowering, int64_t count) {
    Value *bias =
        node_floats(lowering->node, "intercepts").count > 0 ? floats_of(lowering, "intercepts") : NULL;
    return multiply_rows(lowering->builder, ml_rows(lowering, RABBET_FLOAT32),
                         floats_of(lowering, "coefficients"), count, bias);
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
    Value *vectors = floats_of(lowering, "support_vectors");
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
        multiply_rows(builder, features, floats_of(lowering, "coefficients"), 1, floats_of(lowering, "rho"));
    if (lowering_take_int(lowering, "one_class", 0)) {
        Value *is_inside = build(builder, "Greater", score, build_scalar(builder, RABBET_FLOAT32, 0));
        score = build(builder, "Where", is_inside, build_scalar(builder, RABBET_FLOAT32, 1),
                      build_scalar(builder, RABBET_FLOAT32, -1));
    }
    return lower_to(lowering, ml_transform(builder, score, ml_take_post_transform(lowering)));
}

static const LoweringRule rules[] = {
    {"ArrayFeatureExtractor", 1, NEWEST, lower_feature_extractor},
    {"Binarizer", 1, NEWEST, lower_binarizer},
    {"FeatureVectorizer", 1, NEWEST, lower_vectorizer},
    {"Imputer", 1, NEWEST, lower_imputer},
    {"LabelEncoder", 2, NEWEST, lower_label_encoder},
    {"LinearClassifier", 1, NEWEST, lower_linear_classifier},
    {"LinearRegressor", 1, NEWEST, lower_linear_regressor},
    {"Normalizer", 1, NEWEST, lower_normalizer},
    {"OneHotEncoder", 1, NEWEST, lower_one_hot_encoder},
    {"SVMRegressor", 1, NEWEST, lower_svm_regressor},
    {"Scaler", 1, NEWEST, lower_scaler},
};

const LoweringFamily ml_feature_lowerings = {"ai.onnx.ml", rules, COUNT_OF(rules)};
