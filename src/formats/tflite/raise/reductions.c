// Ops that combine the elements along axes: reductions, ArgMax and its like, and running totals.
#include <float.h>
#include <math.h>

#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/indices.h"

// ---- Reductions ----

enum { MOST_TERMS = 1 << 14 };

static Error *raise_reduction_as(Raising *raising, const char *op_name) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    Value *axes = node_input(node, 1);
    Dim count = axes ? tensor_count(&axes->tensor) : 0;
    bool keeps_all = node_int(node, "noop_with_empty_axes");
    if (!dim_is_known(count) && !keeps_all)
        return tflite_refuse(raising, "over an unknown number of axes");
    if (value_rank(x) == 0 || (count == 0 && keeps_all))
        return raise_to(raising, x);
    if (count == 0)
        axes = build_counting(builder, build_dim(builder, build(builder, "Shape", x), 0));
    return tflite_raise_as(raising, op_name,
                           ATTRIBUTES(int_attribute("keep_dims", node_int(node, "keepdims") != 0)),
                           VALUES(x, build_int32(builder, axes)));
}

static Error *raise_reduction(Raising *raising) {
    return raise_reduction_as(raising, tflite_op_of(raising));
}

// Over the node's axes.
static Value *build_reduced(Builder *builder, const Node *node, const char *op_name, Value *x,
                            int64_t keeps_axes) {
    return build_with(
        builder, op_name,
        ATTRIBUTES(int_attribute("keepdims", keeps_axes),
                   int_attribute("noop_with_empty_axes", node_int(node, "noop_with_empty_axes"))),
        x, node_input(node, 1));
}

static Value *build_total(Builder *builder, const Node *node, Value *x) {
    return build_reduced(builder, node, "ReduceSum", x, node_int(node, "keepdims"));
}

// LiteRT keeps one float32 total for each result, which drifts over a large image. So the longest axis goes
// first, by itself.
static Error *raise_mean(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    const Value *axes = node_input(node, 1);
    if (x->tensor.dtype != RABBET_FLOAT32 || !value_is_constant(axes))
        return raise_reduction(raising);
    Dim terms = 1;
    Dim longest = 1;
    int64_t longest_axis = 0;
    for (int64_t i = 0; i < tensor_count(&axes->tensor); i++) {
        Dim size = shape_dim(value_shape(x), (int)tensor_int(&axes->tensor, i));
        terms = dim_multiply(terms, size);
        longest_axis = size > longest ? tensor_int(&axes->tensor, i) : longest_axis;
        longest = MAX(longest, size);
    }
    if (terms <= MOST_TERMS || terms == longest)
        return raise_reduction(raising);
    Value *means = build(builder, "ReduceMean", x, build_size(builder, longest_axis));
    return raise_to(raising, build_reduced(builder, node, "ReduceMean", means, node_int(node, "keepdims")));
}

static Error *raise_extreme(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    bool is_max = node_is(node, "ReduceMax");
    if (x->tensor.dtype == RABBET_BOOL)
        return raise_reduction_as(raising, is_max ? "REDUCE_ANY" : "REDUCE_ALL");
    if (x->tensor.dtype != RABBET_FLOAT32 || tensor_count(&x->tensor) != 0)
        return raise_reduction(raising);
    // Of no elements, LiteRT would give the last finite number.
    double infinity = is_max ? -INFINITY : INFINITY;
    return raise_to(raising, build_with_number(builder, "Add", build_total(builder, node, x), infinity));
}

static bool expand_l1(Builder *builder, const Node *node, Value **out_results) {
    return expand_to(out_results, build_total(builder, node, build(builder, "Abs", node->inputs[0])));
}

static bool expand_squares(Builder *builder, const Node *node, Value **out_results) {
    Value *total = build_total(builder, node, build(builder, "Mul", node->inputs[0], node->inputs[0]));
    return expand_to(out_results, node_is(node, "ReduceL2") ? build(builder, "Sqrt", total) : total);
}

static bool expand_log_sum(Builder *builder, const Node *node, Value **out_results) {
    return expand_to(out_results, build(builder, "Log", build_total(builder, node, node->inputs[0])));
}

// The shift is kept finite, since infinity less itself is NaN.
static bool expand_log_sum_exp(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *shift = build_reduced(builder, node, "ReduceMax", x, 1);
    shift = build_with_number(builder, "Min", build_with_number(builder, "Max", shift, -FLT_MAX), FLT_MAX);
    Value *total = build_total(builder, node, build(builder, "Exp", build(builder, "Sub", x, shift)));
    shift = node_int(node, "keepdims") ? shift : build_total(builder, node, shift);
    return expand_to(out_results, build(builder, "Add", build(builder, "Log", total), shift));
}

// ---- The places of extremes ----

static Value *build_last_extreme(Builder *builder, const char *op_name, Value *x, int64_t axis) {
    Value *backwards = build_backwards(builder, x, axis);
    Value *last = build_with_number(builder, "Sub", build_extent(builder, x, axis), 1);
    return build(builder, "Sub", last, build_extreme_along(builder, op_name, backwards, axis));
}

static Error *raise_place_of_extreme(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    int64_t axis = axis_of(node);
    // LiteRT searches no int64, so it is shown where the extreme is.
    if (x->tensor.dtype == RABBET_INT64) {
        Value *extreme =
            build(builder, node_is(node, "ArgMax") ? "ReduceMax" : "ReduceMin", x, build_size(builder, axis));
        Value *marks = build_cast(builder, build(builder, "Equal", x, extreme), RABBET_INT32);
        return raise_to(raising, build_with(builder, "ArgMax", node_attributes(node), marks));
    }
    bool takes_last = node_int(node, "select_last_index");
    if (!takes_last && !node_int(node, "keepdims"))
        return tflite_raise_as(raising, tflite_op_of(raising),
                               ATTRIBUTES(int_attribute("output_type", TFLITE_INT64)),
                               VALUES(x, build_int32_scalar(builder, axis)));
    Value *places = (takes_last ? build_last_extreme : build_extreme_along)(builder, node->op_name, x, axis);
    return raise_to(raising, node_int(node, "keepdims") ? build_unsqueezed(builder, places, axis) : places);
}

static bool expand_hardmax(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    int64_t axis = axis_of(node);
    return expand_to(out_results, build_with(builder, "OneHot", ATTRIBUTES(int_attribute("axis", axis)),
                                             build_extreme_along(builder, "ArgMax", x, axis),
                                             build_extent(builder, x, axis),
                                             build_floats(builder, LIST_LITERAL(Floats, float, 0, 1))));
}

// ---- Running totals ----

static Error *raise_running_sum(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    return tflite_raise_as(
        raising, "CUMSUM",
        ATTRIBUTES(int_attribute("exclusive", node_int(node, "exclusive") != 0),
                   int_attribute("reverse", node_int(node, "reverse") != 0)),
        VALUES(node->inputs[0], build_int32(builder, build_lone(builder, node->inputs[1]))));
}

// Moves the elements along the node's axis in its direction, and fills in ones.
static Value *build_shifted(Builder *builder, const Node *node, Value *x, int64_t distance) {
    distance = node_int(node, "reverse") ? -distance : distance;
    return build(builder, "Pad", x, build_ints(builder, INTS(distance, -distance)),
                 build_scalar(builder, x->tensor.dtype, 1), build_index_list(builder, node->inputs[1]));
}

// Each step doubles the number of factors.
static Error *raise_running_product(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    Dim axis = first_element(node->inputs[1]);
    Dim size = dim_is_known(axis) ? shape_dim(value_shape(x), (int)axis) : DIM_UNKNOWN;
    if (!dim_is_known(size))
        return tflite_refuse(raising, "along an axis of unknown size");
    if (node_int(node, "exclusive") && size > 0)
        x = build_shifted(builder, node, x, 1);
    for (int64_t distance = 1; distance < size; distance *= 2)
        x = build(builder, "Mul", x, build_shifted(builder, node, x, distance));
    return raise_to(raising, x);
}

static const TfliteRaisingRule rules[] = {
    {"ArgMax", TFLITE_NUMBERS | DTYPE(INT8) | DTYPE(UINT8), raise_place_of_extreme, "ARG_MAX"},
    {"ArgMin", TFLITE_NUMBERS | DTYPE(INT8) | DTYPE(UINT8), raise_place_of_extreme, "ARG_MIN"},
    {"CumProd", TFLITE_NUMBERS, raise_running_product},
    {"CumSum", TFLITE_NUMBERS, raise_running_sum},
    {"Hardmax", TFLITE_REALS, .expand = expand_hardmax},
    {"ReduceL1", TFLITE_NUMBERS, .expand = expand_l1},
    {"ReduceL2", TFLITE_REALS, .expand = expand_squares},
    {"ReduceLogSum", TFLITE_REALS, .expand = expand_log_sum},
    {"ReduceLogSumExp", TFLITE_REALS, .expand = expand_log_sum_exp},
    {"ReduceMax", TFLITE_NUMBERS | DTYPE(BOOL), raise_extreme, "REDUCE_MAX"},
    {"ReduceMean", TFLITE_NUMBERS, raise_mean, "MEAN"},
    {"ReduceMin", TFLITE_NUMBERS | DTYPE(BOOL), raise_extreme, "REDUCE_MIN"},
    {"ReduceProd", TFLITE_NUMBERS, raise_reduction, "REDUCE_PROD"},
    {"ReduceSum", TFLITE_NUMBERS, raise_reduction, "SUM"},
    {"ReduceSumSquare", TFLITE_NUMBERS, .expand = expand_squares},
};

const TfliteRaisingFamily tflite_reduction_raisings = {rules, COUNT_OF(rules)};
