// Ops that read or write elements by index. Those that fill a tensor do so with LiteRT's stored 0, whatever
// the zero point.
#include "formats/formulas/indexing.h"

#include "formats/formulas/diagonals.h"
#include "formats/tflite/lower/families.h"
#include "formats/tflite/lower/pairs.h"

static Error *lower_gather(Lowering *lowering) {
    Value *indices = lowering_input(lowering, 1);
    // Indices of int16 were taken for data if that is int16 too.
    if (node_is(indices->producer, "DequantizeLinear") &&
        node_input(lowering->node, 1)->tensor.dtype == RABBET_INT16)
        indices = indices->producer->inputs[0];
    Value *picked = build_batched_gather(lowering->builder, lowering_input(lowering, 0), indices,
                                         pairs_axis(lowering, 0, node_int(lowering->node, "axis")),
                                         node_int(lowering->node, "batch_dims"));
    bool is_packed = dtype_in(picked->tensor.dtype, DTYPES_PACKED);
    return lower_to(lowering, is_packed
                                  ? build_cast(lowering->builder, picked, tflite_output_dtype(lowering, 0))
                                  : picked);
}

static Error *lower_gather_tuples(Lowering *lowering) {
    return lower_to(lowering, build_gather_tuples(lowering->builder, lowering_input(lowering, 0),
                                                  lowering_input(lowering, 1)));
}

static Error *lower_scatter_tuples(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *updates = lowering_input(lowering, 1);
    DType dtype = updates->tensor.dtype;
    Value *zeros = build_zeros(builder, dtype, build_index_list(builder, lowering_input(lowering, 2)));
    return lower_to(lowering, build_scatter_tuples(builder, zeros, lowering_input(lowering, 0), updates,
                                                   dtype == RABBET_BOOL ? "max" : "add"));
}

static Error *lower_sparse_to_dense(Lowering *lowering) {
    return lower_to(lowering, build_sparse_to_dense(lowering->builder, lowering_input(lowering, 0),
                                                    lowering_input(lowering, 1), lowering_input(lowering, 2),
                                                    lowering_input(lowering, 3)));
}

static Error *lower_one_hot(Lowering *lowering) {
    return lower_to(lowering, build_one_hot(lowering->builder, lowering_input(lowering, 0),
                                            lowering_input(lowering, 1), lowering_input(lowering, 2),
                                            lowering_input(lowering, 3), node_int(lowering->node, "axis")));
}

static Error *lower_diagonal(Lowering *lowering) {
    Value *diagonals = lowering_input(lowering, 0);
    Value *zero = build_scalar(lowering->builder, diagonals->tensor.dtype, 0);
    return lower_to(lowering, build_band_matrices(lowering->builder, main_diagonal(lowering->builder),
                                                  diagonals, NULL, NULL, zero));
}

static Error *lower_set_diagonal(Lowering *lowering) {
    return lower_to(lowering, build_band_set(lowering->builder, lowering_input(lowering, 0),
                                             main_diagonal(lowering->builder), lowering_input(lowering, 1)));
}

static Error *lower_update_slice(Lowering *lowering) {
    return lower_to(lowering, build_updated_block(lowering->builder, lowering_input(lowering, 0),
                                                  lowering_input(lowering, 1), lowering_input(lowering, 2)));
}

// ---- Tables ----

// A list with a number for each row, shaped to broadcast against the rows.
static Value *build_per_row(Builder *builder, Value *numbers, const Value *table) {
    return build_with_trailing_axes(builder, numbers, known_rank(builder, table) - 1);
}

// A hybrid table is symmetric, and its bytes are signed even where an old file calls them uint8. Only the
// rows that are wanted become reals.
static Error *lower_embedding_lookup(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *ids = lowering_input(lowering, 0);
    Value *table = lowering_input(lowering, 1);
    const Quantization *quantization = tflite_quantization(node_input(lowering->node, 1));
    if (!quantization || dtype_is_float(table->tensor.dtype) ||
        !dtype_is_float(tflite_output_dtype(lowering, 0)))
        return lower_to(lowering, build(builder, "Gather", table, ids));
    if (quantization->block_size > 0 || (quantization->scales.count > 1 && quantization->axis != 0))
        return lower_to(lowering,
                        build(builder, "Gather", tflite_dequantize(builder, table, quantization), ids));
    Value *rows = build(builder, "Gather", table, ids);
    if (table->tensor.dtype == RABBET_UINT8)
        rows = build_cast(builder, rows, RABBET_INT8);
    Value *scales = build_floats(builder, quantization->scales);
    if (quantization->scales.count > 1)
        scales = build_per_row(builder, build(builder, "Gather", scales, ids), table);
    return lower_to(lowering, build(builder, "Mul", build_cast(builder, rows, RABBET_FLOAT32), scales));
}

// Adds up the rows that have one place.
static Value *sum_by_place(Builder *builder, Value *bags, Value *places, Value *rows) {
    Value *shape = build_joined(builder, 0, VALUES(bags, build_dims(builder, rows, 1, MAX_RANK)));
    return build_scatter_tuples(builder, build_zeros(builder, rows->tensor.dtype, shape), places, rows,
                                "add");
}

static Error *lower_sparse_lookup(Lowering *lowering) {
    enum { IDS, INDICES, DENSE_SHAPE, WEIGHTS, TABLE };
    enum { SUM, MEAN, ROOT_OF_SQUARES };
    Builder *builder = lowering->builder;
    Value *table = lowering_input(lowering, TABLE);
    Value *last = build_size(builder, -1);
    Value *places = build_stretch(builder, lowering_input(lowering, INDICES), 1, NULL, last);
    Value *bags = build_stretch(builder, build_index_list(builder, lowering_input(lowering, DENSE_SHAPE)), 0,
                                NULL, last);
    Value *weights = build_per_row(builder, lowering_input(lowering, WEIGHTS), table);
    Value *rows =
        build(builder, "Mul", build(builder, "Gather", table, lowering_input(lowering, IDS)), weights);
    Value *sums = sum_by_place(builder, bags, places, rows);
    int64_t combiner = node_int(lowering->node, "combiner");
    if (combiner == SUM)
        return lower_to(lowering, sums);
    Value *divisors =
        combiner == MEAN
            ? sum_by_place(builder, bags, places, weights)
            : build(builder, "Sqrt",
                    sum_by_place(builder, bags, places, build(builder, "Mul", weights, weights)));
    Value *ones = build_filled(builder, RABBET_FLOAT32, 1, build(builder, "Shape", weights));
    Value *is_empty = build_with_number(builder, "Equal", sum_by_place(builder, bags, places, ones), 0);
    return lower_to(lowering, build(builder, "Where", is_empty, sums, build(builder, "Div", sums, divisors)));
}

static Error *lower_hashtable_lookup(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *wanted = lowering_input(lowering, 0);
    Value *keys = lowering_input(lowering, 1);
    Value *table = lowering_input(lowering, 2);
    Value *matches = build_cast(builder, build(builder, "Equal", build_unsqueezed(builder, wanted, 1), keys),
                                RABBET_INT32);
    Value *places = build_extreme_along(builder, "ArgMax", matches, 1);
    Value *hits = build(builder, "Equal", build(builder, "Gather", keys, places), wanted);
    Value *rows =
        build(builder, "Where", build_per_row(builder, hits, table), build(builder, "Gather", table, places),
              build_scalar(builder, table->tensor.dtype, 0));
    lowering_set_outputs(lowering, VALUES(rows, build_cast(builder, hits, RABBET_UINT8)));
    return NULL;
}

static const TfliteRule rules[] = {
    {"DYNAMIC_UPDATE_SLICE", lower_update_slice, .operands = AS_STORED},
    {"EMBEDDING_LOOKUP", lower_embedding_lookup, .operands = AS_STORED},
    {"EMBEDDING_LOOKUP_SPARSE", lower_sparse_lookup, .operands = AS_STORED},
    {"GATHER", lower_gather, .operands = ON_COPIES, .takes_complex = true},
    {"GATHER_ND", lower_gather_tuples, .operands = AS_STORED, .takes_complex = true},
    {"HASHTABLE_LOOKUP", lower_hashtable_lookup, .operands = AS_STORED},
    {"MATRIX_DIAG", lower_diagonal, .operands = AS_STORED},
    {"MATRIX_SET_DIAG", lower_set_diagonal, .operands = AS_STORED},
    {"ONE_HOT", lower_one_hot, .operands = AS_STORED},
    {"SCATTER_ND", lower_scatter_tuples, .operands = AS_STORED},
    {"SPARSE_TO_DENSE", lower_sparse_to_dense, .operands = AS_STORED},
};

const TfliteFamily tflite_indexing_lowerings = {"", rules, COUNT_OF(rules)};
