// Matrix products, biases, and the activations that oneDNN has ops for.
#include "formats/formulas/products.h"
#include "formats/formulas/einsum.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/layers.h"

static Error *lower_product(Lowering *lowering, Value *x, bool swaps_x, Value *y, bool swaps_y, DType dtype) {
    Builder *builder = lowering->builder;
    DType wide = dtype_in(dtype, DTYPES_INTEGER) && dtype_bits(dtype) < 32 ? RABBET_INT32 : dtype;
    Value *product = build_batch_product(builder, build_cast(builder, x, wide), swaps_x,
                                         build_cast(builder, y, wide), swaps_y);
    return lower_to(lowering, tensorflow_apply_fused(lowering, build_cast(builder, product, dtype), 2, true));
}

static Error *lower_matrices(Lowering *lowering) {
    Value *x = tensorflow_ranked_input(lowering, 0, 2);
    Value *y = tensorflow_ranked_input(lowering, 1, 2);
    return lower_product(lowering, x, lowering_take_int(lowering, "transpose_a", 0), y,
                         lowering_take_int(lowering, "transpose_b", 0),
                         node_is(lowering->node, "SparseMatMul") ? RABBET_FLOAT32 : x->tensor.dtype);
}

static Error *lower_batches(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    Value *y = lowering_input(lowering, 1);
    REQUIRE(value_rank(x) != 1 && value_rank(y) != 1, "an operand must have 2 axes or more, but has 1");
    return lower_product(lowering, x, lowering_take_int(lowering, "adj_x", 0), y,
                         lowering_take_int(lowering, "adj_y", 0),
                         tensorflow_type_attribute(lowering, "Tout", x->tensor.dtype));
}

static Error *lower_bias(Lowering *lowering) {
    Value *bias = tensorflow_ranked_input(lowering, 1, 1);
    return lower_to(lowering, tensorflow_add_bias(lowering->builder, lowering_input(lowering, 0), bias,
                                                  tensorflow_channels_last(lowering)));
}

static const TensorflowRule rules[] = {
    {"BatchMatMul", lower_batches},
    {"BatchMatMulV2", lower_batches},
    {"BatchMatMulV3", lower_batches},
    {"BiasAdd", lower_bias},
    {"BiasAddV1", lower_bias},
    {"Einsum", lower_einsum},
    {"MatMul", lower_matrices},
    {"MatrixDeterminant", .core_op = "Det"},
    {"SparseMatMul", lower_matrices},
    {"_FusedMatMul", lower_matrices},
    {"_MklFusedBatchMatMulV2", lower_batches},
    {"_MklFusedMish", .core_op = "Mish"},
    {"_MklSwish", .core_op = "Swish"},
};

const TensorflowFamily tensorflow_product_lowerings = {rules, COUNT_OF(rules)};
