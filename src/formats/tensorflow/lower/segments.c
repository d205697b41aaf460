// Ops that combine, count or sort out the slices of a tensor by their ids.
#include "formats/formulas/elementwise.h"
#include "formats/formulas/indexing.h"
#include "formats/formulas/reductions.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

// ---- Segments ----

// How many slices each segment has, shaped to broadcast against the results.
static Value *count_slices(Builder *builder, Value *data, Value *ids, Value *count) {
    Value *others = build_filled_like(builder, build_dims(builder, data, 1, MAX_RANK), 1);
    Value *counts = build_segment_reduction(builder, "add", build_filled_like(builder, ids, 1), ids, count);
    return build_reshaped(builder, counts, VALUES(build(builder, "Shape", counts), others));
}

// The ids are a sorted list. Besides ScatterND's reductions there are "mean", and "root", which divides a sum
// by the root of its count. An empty segment holds 0, unless it is a product.
static Value *reduce_sorted(Builder *builder, const char *reduction, Value *data, Value *ids, Value *count) {
    bool is_root = text_equal(reduction, "root");
    bool divides = is_root || text_equal(reduction, "mean");
    Value *totals = build_segment_reduction(builder, divides ? "add" : reduction, data, ids, count);
    if (text_equal(reduction, "add") || text_equal(reduction, "mul"))
        return totals;
    DType dtype = data->tensor.dtype;
    Value *counts = count_slices(builder, data, ids, count);
    if (!divides)
        return build(builder, "Where", build_with_number(builder, "Equal", counts, 0),
                     build_scalar(builder, dtype, 0), totals);
    Value *divisors = build_cast(builder, build_with_number(builder, "Max", counts, 1), dtype);
    return build(builder, "Div", totals, is_root ? build(builder, "Sqrt", divisors) : divisors);
}

static Error *lower_sorted(Lowering *lowering) {
    Value *data = lowering_input(lowering, 0);
    return lower_to(lowering, reduce_sorted(lowering->builder, tensorflow_core_op(lowering), data,
                                            list_input(lowering, 1), NULL));
}

static Error *lower_sparse(Lowering *lowering) {
    Value *data = lowering_input(lowering, 0);
    Value *slices = build(lowering->builder, "Gather", data, list_input(lowering, 1));
    return lower_to(lowering, reduce_sorted(lowering->builder, tensorflow_core_op(lowering), slices,
                                            list_input(lowering, 2), lowering_optional_input(lowering, 3)));
}

static Error *lower_unsorted(Lowering *lowering) {
    Value *data = lowering_input(lowering, 0);
    Value *ids = lowering_input(lowering, 1);
    return lower_to(lowering, build_segment_reduction(lowering->builder, tensorflow_core_op(lowering), data,
                                                      ids, lowering_input(lowering, 2)));
}

// ---- Counting ----

// Empty weights stand for ones, and whether they are empty may not be known yet.
static Value *build_weights(Builder *builder, Value *weights, Value *ids) {
    Value *count = build_size_from(builder, build(builder, "Size", ids));
    Value *ones = build(builder, "Expand", build_scalar(builder, weights->tensor.dtype, 1), count);
    Value *both =
        build_joined(builder, 0, VALUES(build(builder, "Reshape", weights, build_size(builder, -1)), ones));
    return build_reshaped(builder, build_stretch(builder, both, 0, NULL, count),
                          VALUES(build(builder, "Shape", ids)));
}

// DenseBincount counts each row of a matrix by itself. An id past the last bin is dropped.
static Error *lower_bincount(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *ids = build_cast(builder, lowering_input(lowering, 0), RABBET_INT64);
    Value *size = list_input(lowering, 1);
    bool has_rows = node_is(lowering->node, "DenseBincount") && known_rank(builder, ids) == 2;
    Value *rows = has_rows ? build_dim(builder, ids, 0) : build_size(builder, 1);
    ids = has_rows ? ids : build_index_list(builder, ids);
    Value *starts = build(builder, "Mul", build_counting(builder, rows), size);
    Value *places = build(builder, "Add", ids, has_rows ? build_unsqueezed(builder, starts, 1) : starts);
    places = build(builder, "Where", build(builder, "Less", ids, size), places, build_int(builder, -1));

    bool is_binary = lowering_take_int(lowering, "binary_output", false);
    Value *weights = build_weights(builder, lowering_input(lowering, 2), ids);
    Value *bins =
        build_segment_reduction(builder, "add", is_binary ? build_filled_like(builder, weights, 1) : weights,
                                places, build(builder, "Mul", rows, size));
    if (is_binary)
        bins = build_with_number(builder, "Min", bins, 1);
    return lower_to(lowering, has_rows ? build_reshaped(builder, bins, VALUES(rows, size)) : bins);
}

// ---- Partitions ----

// Joins the axes that the data has in common with the ids.
static Value *build_slices(Builder *builder, Value *data, Value *ids) {
    Value *shape = build(builder, "Shape", ids);
    Value *rest =
        build_stretch(builder, build(builder, "Shape", data), 0, build(builder, "Shape", shape), NULL);
    return build_reshaped(builder, data, VALUES(build_size_from(builder, build(builder, "Size", ids)), rest));
}

static Error *lower_partition(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *ids = list_input(lowering, 1);
    Value *slices = build_slices(builder, lowering_input(lowering, 0), lowering_input(lowering, 1));
    int64_t count = lowering_take_int(lowering, "num_partitions", 0);
    for (int port = 0; port < MIN(count, lowering->output_count); port++) {
        Value *places = build(builder, "NonZero", build_with_number(builder, "Equal", ids, port));
        lowering->outputs[port] = build(builder, "Gather", slices, build_index_list(builder, places));
    }
    return NULL;
}

// Of the slices with one index, the last is kept.
static Error *lower_stitch(Lowering *lowering) {
    Builder *builder = lowering->builder;
    int count = lowering->inputs.count / 2;
    REQUIRE(count > 0 && lowering->inputs.count % 2 == 0,
            "it takes indices and data in pairs, but has %d inputs", lowering->inputs.count);
    Value **lists = ARENA_ARRAY(lowering->scratch, Value *, count);
    Value **parts = ARENA_ARRAY(lowering->scratch, Value *, count);
    for (int i = 0; i < count; i++) {
        lists[i] = list_input(lowering, i);
        parts[i] = build_slices(builder, lowering_input(lowering, count + i), lowering_input(lowering, i));
    }
    Value *places = build_joined(builder, 0, (ValueList){lists, count});
    Value *slices = build_joined(builder, 0, (ValueList){parts, count});
    Value *last =
        build(builder, "ReduceMax", build_joined(builder, 0, VALUES(places, build_size(builder, -1))));
    Value *length = build_with_number(builder, "Add", last, 1);
    Value *shape = build_joined(builder, 0, VALUES(length, build_dims(builder, slices, 1, MAX_RANK)));
    Value *zeros = build_zeros(builder, slices->tensor.dtype, shape);
    return lower_to(
        lowering, build_scatter_tuples(builder, zeros, build_unsqueezed(builder, places, 1), slices, "none"));
}

static const TensorflowRule rules[] = {
    {"Bincount", lower_bincount},
    {"DenseBincount", lower_bincount},
    {"DynamicPartition", lower_partition, .takes_complex = true},
    {"DynamicStitch", lower_stitch, .takes_complex = true},
    {"ParallelDynamicStitch", lower_stitch, .takes_complex = true},
    {"SegmentMax", lower_sorted, "max"},
    {"SegmentMean", lower_sorted, "mean", .takes_complex = true},
    {"SegmentMin", lower_sorted, "min"},
    {"SegmentProd", lower_sorted, "mul"},
    {"SegmentSum", lower_sorted, "add", .takes_complex = true},
    {"SparseSegmentMean", lower_sparse, "mean"},
    {"SparseSegmentMeanWithNumSegments", lower_sparse, "mean"},
    {"SparseSegmentSqrtN", lower_sparse, "root"},
    {"SparseSegmentSqrtNWithNumSegments", lower_sparse, "root"},
    {"SparseSegmentSum", lower_sparse, "add"},
    {"SparseSegmentSumWithNumSegments", lower_sparse, "add"},
    {"UnsortedSegmentMax", lower_unsorted, "max"},
    {"UnsortedSegmentMin", lower_unsorted, "min"},
    {"UnsortedSegmentProd", lower_unsorted, "mul"},
    {"UnsortedSegmentSum", lower_unsorted, "add", .takes_complex = true},
};

const TensorflowFamily tensorflow_segment_lowerings = {rules, COUNT_OF(rules)};
