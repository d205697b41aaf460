// Ops that read or write elements by index.
#include "formats/formulas/indexing.h"

#include "formats/formulas/elementwise.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

static Error *lower_gather(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *indices = lowering_input(lowering, 1);
    Value *axis = node_is(lowering->node, "GatherV2") ? axes_input(lowering, 2) : build_size(builder, 0);
    int64_t batch_rank = lowering_take_int(lowering, "batch_dims", 0);
    if (dim_is_known(first_element(axis)))
        return lower_to(lowering, build_batched_gather(builder, x, indices, first_element(axis), batch_rank));
    if (batch_rank != 0)
        return error_unsupported("with batch_dims, the axis must be a constant");
    return lower_to(lowering, build_gather_along(builder, x, indices, axis));
}

static bool ignores_bad_indices(Lowering *lowering) {
    return text_equal(lowering_take_string(lowering, "bad_indices_policy", ""), "IGNORE");
}

// Brings the tuples within the first axes of x, and tells which were so already. That is shaped to broadcast
// against the slices that they name.
static Value *clamp_tuples(Builder *builder, Value *x, Value **tuples) {
    Value *given = build_cast(builder, *tuples, RABBET_INT64);
    Value *shape = build(builder, "Shape", x);
    Value *length = build_dim(builder, given, -1);
    Value *lasts = build_with_number(builder, "Sub", build_stretch(builder, shape, 0, NULL, length), 1);
    *tuples = build_with_number(builder, "Max", build(builder, "Min", given, lasts), 0);
    Value *is_good =
        build(builder, "ReduceMin", build(builder, "Equal", *tuples, given), build_size(builder, -1));
    Value *ones = build_filled_like(builder, build_stretch(builder, shape, 0, length, NULL), 1);
    return build_reshaped(builder, is_good, VALUES(build_dims(builder, given, 0, -1), ones));
}

static Error *lower_gather_tuples(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *tuples = lowering_input(lowering, 1);
    Value *is_good = ignores_bad_indices(lowering) ? clamp_tuples(builder, x, &tuples) : NULL;
    Value *slices = build_gather_tuples(builder, x, tuples);
    return lower_to(lowering, is_good ? build(builder, "Where", is_good, slices,
                                              build_scalar(builder, x->tensor.dtype, 0))
                                      : slices);
}

// Updates that are to be ignored go to a spare slice, after the last.
static Value *scatter_good_tuples(Builder *builder, Value *x, Value *tuples, Value *updates,
                                  const char *reduction) {
    Value *is_good = clamp_tuples(builder, x, &tuples);
    is_good =
        build_reshaped(builder, is_good, VALUES(build_dims(builder, tuples, 0, -1), build_size(builder, 1)));
    Value *is_first =
        build_with_number(builder, "Equal", build_counting(builder, build_dim(builder, tuples, -1)), 0);
    Value *length = build_dim(builder, x, 0);
    tuples = build(builder, "Where", build(builder, "And", build(builder, "Not", is_good), is_first), length,
                   tuples);
    Value *longer = build(builder, "Pad", x, build_ints(builder, INTS(0, 1)), NULL, build_size(builder, 0));
    return build_stretch(builder, build_scatter_tuples(builder, longer, tuples, updates, reduction), 0, NULL,
                         length);
}

static Error *lower_scatter(Lowering *lowering, Value *x, Value *tuples, Value *updates) {
    const char *reduction = tensorflow_core_op(lowering);
    if (updates->tensor.dtype == RABBET_BOOL && text_equal(reduction, "add"))
        reduction = "max";
    if (ignores_bad_indices(lowering))
        return lower_to(lowering, scatter_good_tuples(lowering->builder, x, tuples, updates, reduction));
    return lower_to(lowering, build_scatter_tuples(lowering->builder, x, tuples, updates, reduction));
}

static Error *lower_scatter_into_zeros(Lowering *lowering) {
    Value *updates = lowering_input(lowering, 1);
    Value *zeros = build_zeros(lowering->builder, updates->tensor.dtype, shape_input(lowering, 2));
    return lower_scatter(lowering, zeros, lowering_input(lowering, 0), updates);
}

static Error *lower_tensor_scatter(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *updates = lowering_input(lowering, 2);
    if (node_is(lowering->node, "TensorScatterSub"))
        updates = build(builder, "Sub", build_scalar(builder, updates->tensor.dtype, 0), updates);
    return lower_scatter(lowering, x, lowering_input(lowering, 1), updates);
}

static Error *lower_sparse_to_dense(Lowering *lowering) {
    enum { INDICES, DENSE_SHAPE, ELEMENTS, FILL };
    return lower_to(lowering, build_sparse_to_dense(lowering->builder, lowering_input(lowering, INDICES),
                                                    lowering_input(lowering, DENSE_SHAPE),
                                                    lowering_input(lowering, ELEMENTS),
                                                    lowering_input(lowering, FILL)));
}

static Error *lower_one_hot(Lowering *lowering) {
    enum { INDICES, DEPTH, ON, OFF };
    int64_t axis = lowering_take_int(lowering, "axis", -1);
    return lower_to(lowering, build_one_hot(lowering->builder, lowering_input(lowering, INDICES),
                                            lowering_input(lowering, DEPTH), lowering_input(lowering, ON),
                                            lowering_input(lowering, OFF), axis));
}

static const TensorflowRule rules[] = {
    {"Gather", lower_gather, .takes_complex = true},
    {"GatherNd", lower_gather_tuples, .takes_complex = true},
    {"GatherV2", lower_gather, .takes_complex = true},
    {"OneHot", lower_one_hot},
    {"ScatterNd", lower_scatter_into_zeros, "add", .takes_complex = true},
    {"SparseToDense", lower_sparse_to_dense},
    {"TensorScatterAdd", lower_tensor_scatter, "add", .takes_complex = true},
    {"TensorScatterMax", lower_tensor_scatter, "max"},
    {"TensorScatterMin", lower_tensor_scatter, "min"},
    {"TensorScatterSub", lower_tensor_scatter, "add", .takes_complex = true},
    {"TensorScatterUpdate", lower_tensor_scatter, "none", .takes_complex = true},
};

const TensorflowFamily tensorflow_indexing_lowerings = {rules, COUNT_OF(rules)};
