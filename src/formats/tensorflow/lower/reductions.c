// Ops that reduce, accumulate or search along axes.
#include "formats/formulas/reductions.h"

#include "formats/formulas/elementwise.h"
#include "formats/formulas/functions.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

// ---- Reductions ----

static Value *reduce(Lowering *lowering, Value *x, Value *axes) {
    return build_reduction(lowering->builder, tensorflow_core_op(lowering), x, axes,
                           lowering_take_int(lowering, "keep_dims", false));
}

static Error *lower_reduction(Lowering *lowering) {
    return lower_to(lowering, reduce(lowering, lowering_input(lowering, 0), axes_input(lowering, 1)));
}

// With no axes to reduce, each element's norm is its magnitude.
static Error *lower_norm(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *axes = list_input(lowering, 1);
    if (!tensorflow_is_complex(lowering)) {
        bool has_axes = tensor_count(&axes->tensor) > 0 && value_rank(x) > 0;
        return lower_to(lowering, reduce(lowering, has_axes ? x : build(builder, "Abs", x), axes));
    }
    Value *norms = reduce(lowering, build_complex_magnitude(builder, x), axes);
    return lower_to(lowering, build_complex(builder, norms, build_filled_like(builder, norms, 0)));
}

static Error *lower_l2_loss(Lowering *lowering) {
    Value *sum = build_with(lowering->builder, "ReduceSumSquare", ATTRIBUTES(int_attribute("keepdims", 0)),
                            lowering_input(lowering, 0));
    return lower_to(lowering, build_with_number(lowering->builder, "Mul", sum, 0.5));
}

static Error *lower_cumulative(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Attribute exclusive = int_attribute("exclusive", lowering_take_int(lowering, "exclusive", false));
    Attribute reverse = int_attribute("reverse", lowering_take_int(lowering, "reverse", false));
    Value *axis = build_lone(builder, axes_input(lowering, 1));
    return lower_to(lowering, build_with(builder, tensorflow_core_op(lowering),
                                         ATTRIBUTES(exclusive, reverse), lowering_input(lowering, 0), axis));
}

// ---- The largest elements ----

static Error *lower_extreme(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    Value *found = build_index_of_extreme(lowering->builder, tensorflow_core_op(lowering), x,
                                          lowering_input(lowering, 1));
    DType dtype = tensorflow_type_attribute(lowering, "output_type", RABBET_INT64);
    return lower_to(lowering, build_cast(lowering->builder, found, dtype));
}

// The first version of each op has k as an attribute.
static Value *take_k(Lowering *lowering, int slot) {
    if (lowering_has(lowering, "k"))
        return build_int(lowering->builder, lowering_take_int(lowering, "k", 0));
    return lowering_input(lowering, slot);
}

static Error *lower_top(Lowering *lowering) {
    Value *found[2];
    build_top(lowering->builder, lowering_input(lowering, 0), take_k(lowering, 1), found);
    lowering_set_outputs(lowering, VALUES(found[0], as_index_type(lowering, found[1], "index_type")));
    return NULL;
}

// A class that does not exist is not in the top, nor is any in a row with a score that is not finite.
static Error *lower_in_top(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *scores = lowering_input(lowering, 0);
    TRY(require_rank(scores, 2, "the predictions"));
    Value *last_axis = build_size(builder, 1);
    Value *targets = list_input(lowering, 1);
    Value *last_class = build_with_number(builder, "Sub", build_dim(builder, scores, 1), 1);
    Value *classes = build_with_number(builder, "Max", build(builder, "Min", targets, last_class), 0);
    Value *own = build_with(builder, "GatherElements", ATTRIBUTES(int_attribute("axis", 1)), scores,
                            build_unsqueezed(builder, classes, 1));
    Value *is_ahead = build_cast(builder, build(builder, "Greater", scores, own), RABBET_INT64);
    Value *places = build_reduction(builder, "ReduceSum", is_ahead, last_axis, false);
    Value *is_valid =
        build_reduction(builder, "ReduceMin", build_is_finite(builder, scores), last_axis, false);
    is_valid = build(builder, "And", is_valid, build(builder, "Equal", classes, targets));
    Value *is_high = build(builder, "Less", places, build_size_from(builder, take_k(lowering, 2)));
    return lower_to(lowering, build(builder, "And", is_valid, is_high));
}

// ---- Searches ----

static Error *lower_unique(Lowering *lowering) {
    Value *list = lowering_input(lowering, 0);
    TRY(require_rank(list, 1, "the input"));
    Value *found[3];
    build_distinct(lowering->builder, list, found);
    for (int port = 1; port < COUNT_OF(found); port++)
        found[port] = as_index_type(lowering, found[port], "out_idx");
    lowering_set_outputs(lowering, (ValueList){found, COUNT_OF(found)});
    return NULL;
}

static Error *lower_where(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    if (tensorflow_is_complex(lowering))
        x = build(builder, "Not", build_complex_equal(builder, x, build_scalar(builder, x->tensor.dtype, 0)));
    return lower_to(lowering, build_coordinates(builder, x));
}

static Error *lower_list_difference(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *list = lowering_input(lowering, 0);
    Value *unwanted = lowering_input(lowering, 1);
    TRY(require_rank(list, 1, "the first input"));
    TRY(require_rank(unwanted, 1, "the second input"));
    Value *matches = build(builder, "Equal", build_unsqueezed(builder, list, 1), unwanted);
    Value *is_dropped = build_reduction(builder, "ReduceMax", matches, build_size(builder, 1), false);
    Value *places = build_index_list(builder, build(builder, "NonZero", build(builder, "Not", is_dropped)));
    Value *kept = build(builder, "Gather", list, places);
    lowering_set_outputs(lowering, VALUES(kept, as_index_type(lowering, places, "out_idx")));
    return NULL;
}

static Error *lower_bucketize(Lowering *lowering) {
    return lower_to(lowering, build_buckets(lowering->builder, lowering_input(lowering, 0),
                                            node_floats(lowering->node, "boundaries")));
}

static Error *lower_bound(Lowering *lowering) {
    Value *sorted = lowering_input(lowering, 0);
    Value *values = lowering_input(lowering, 1);
    TRY(require_rank(sorted, 2, "the sorted input"));
    TRY(require_rank(values, 2, "the values"));
    Value *counts = build_sorted_search(lowering->builder, tensorflow_core_op(lowering), sorted, values);
    return lower_to(lowering, as_index_type(lowering, counts, "out_type"));
}

static const TensorflowRule rules[] = {
    {"All", lower_reduction, "ReduceMin"},
    {"Any", lower_reduction, "ReduceMax"},
    {"ArgMax", lower_extreme, "ArgMax"},
    {"ArgMin", lower_extreme, "ArgMin"},
    {"Bucketize", lower_bucketize},
    {"Cumprod", lower_cumulative, "CumProd"},
    {"Cumsum", lower_cumulative, "CumSum", .takes_complex = true},
    {"EuclideanNorm", lower_norm, "ReduceL2", .takes_complex = true},
    {"InTopK", lower_in_top},
    {"InTopKV2", lower_in_top},
    {"L2Loss", lower_l2_loss},
    {"ListDiff", lower_list_difference},
    {"LowerBound", lower_bound, "Less"},
    {"Max", lower_reduction, "ReduceMax"},
    {"Mean", lower_reduction, "ReduceMean", .takes_complex = true},
    {"Min", lower_reduction, "ReduceMin"},
    {"Prod", lower_reduction, "ReduceProd"},
    {"Sum", lower_reduction, "ReduceSum", .takes_complex = true},
    {"TopK", lower_top},
    {"TopKV2", lower_top},
    {"Unique", lower_unique},
    {"UniqueWithCounts", lower_unique},
    {"UpperBound", lower_bound, "LessOrEqual"},
    {"Where", lower_where, .takes_complex = true},
};

const TensorflowFamily tensorflow_reduction_lowerings = {rules, COUNT_OF(rules)};
