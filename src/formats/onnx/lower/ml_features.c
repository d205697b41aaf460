// The ops of ai.onnx.ml that prepare features.
#include "formats/formulas/functions.h"
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/ml.h"
#include "graph/constant.h"

static Value *float_input(Lowering *lowering) {
    return build_cast(lowering->builder, lowering_input(lowering, 0), RABBET_FLOAT32);
}

static Error *lower_scaler(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = build_widened(builder, lowering_input(lowering, 0));
    DType dtype = x->tensor.dtype;
    if (lowering_has(lowering, "offset"))
        x = build(builder, "Sub", x, build_cast(builder, ml_floats(lowering, "offset"), dtype));
    if (lowering_has(lowering, "scale"))
        x = build(builder, "Mul", x, build_cast(builder, ml_floats(lowering, "scale"), dtype));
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
                      ? ml_floats(lowering, "imputed_value_floats")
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

static const LoweringRule rules[] = {
    {"ArrayFeatureExtractor", 1, NEWEST, lower_feature_extractor},
    {"Binarizer", 1, NEWEST, lower_binarizer},
    {"FeatureVectorizer", 1, NEWEST, lower_vectorizer},
    {"Imputer", 1, NEWEST, lower_imputer},
    {"LabelEncoder", 2, NEWEST, lower_label_encoder},
    {"Normalizer", 1, NEWEST, lower_normalizer},
    {"OneHotEncoder", 1, NEWEST, lower_one_hot_encoder},
    {"Scaler", 1, NEWEST, lower_scaler},
};

const LoweringFamily ml_feature_lowerings = {"ai.onnx.ml", rules, COUNT_OF(rules)};
