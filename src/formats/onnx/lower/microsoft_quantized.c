// ONNX Runtime's own quantized ops.
#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/microsoft.h"
#include "formats/onnx/lower/quantized.h"

static Value *dequantized_input(Lowering *lowering, int slot) {
    return build_dequantized(lowering->builder, lowering_quantized_input(lowering, slot, COLUMN_AXIS));
}

static DType input_dtype(Lowering *lowering, int slot) {
    return lowering_input(lowering, slot)->tensor.dtype;
}

// ---- QLinearAdd and its like, which are named after their float ops ----

static const char *float_op_name(const Lowering *lowering) {
    return lowering->node->op_name + strlen("QLinear");
}

static Error *lower_unary(Lowering *lowering) {
    Value *result = lowering_build(lowering, float_op_name(lowering), VALUES(dequantized_input(lowering, 0)));
    return lower_requantized(lowering, result, 3, input_dtype(lowering, 0));
}

static Error *lower_binary(Lowering *lowering) {
    Value *left = dequantized_input(lowering, 0);
    Value *result = build(lowering->builder, float_op_name(lowering), left, dequantized_input(lowering, 3));
    return lower_requantized(lowering, result, 6, input_dtype(lowering, 0));
}

static Error *lower_reduce_mean(Lowering *lowering) {
    const Attribute *listed = lowering_take(lowering, "axes", ATTRIBUTE_INTS);
    Value *axes = listed ? build_ints(lowering->builder, (Ints){listed->integers, listed->count}) : NULL;
    Value *mean = lowering_build(lowering, "ReduceMean", VALUES(dequantized_input(lowering, 0), axes));
    return lower_requantized(lowering, mean, 3, input_dtype(lowering, 0));
}

static Error *lower_softmax(Lowering *lowering) {
    Value *x = dequantized_input(lowering, 0);
    Attribute axis = int_attribute("axis", lowering_take_int(lowering, "axis", -1));
    Value *result = lowering_take_int(lowering, "opset", 13) < 13
                        ? build_over_trailing_axes(lowering->builder, "Softmax", x, axis.integer)
                        : build_with(lowering->builder, "Softmax", ATTRIBUTES(axis), x);
    return lower_requantized(lowering, result, 3, input_dtype(lowering, 0));
}

static Error *lower_where(Lowering *lowering) {
    Value *condition = lowering_input(lowering, 0);
    Value *if_true = dequantized_input(lowering, 1);
    Value *result = build(lowering->builder, "Where", condition, if_true, dequantized_input(lowering, 4));
    return lower_requantized(lowering, result, 7, input_dtype(lowering, 1));
}

static Error *lower_concat(Lowering *lowering) {
    int count = lowering->inputs.count;
    REQUIRE(count >= 5 && count % 3 == 2, "there must be 2 inputs and 3 for each tensor, but there are %d",
            count);
    ValueVector parts = {0};
    for (int slot = 2; slot < count; slot += 3)
        VECTOR_PUSH(lowering->scratch, &parts, dequantized_input(lowering, slot));
    Value *joined = lowering_build(lowering, "Concat", (ValueList){parts.items, parts.count});
    return lower_requantized(lowering, joined, 0, input_dtype(lowering, 2));
}

// ---- Products ----

// The bias is added to the integer sums, so alpha scales it too. Without an output scale the result is float.
static Error *lower_gemm(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Quantized left = lowering_quantized_input(lowering, 0, 0);
    Quantized right = lowering_quantized_input(lowering, 3, !node_int(lowering->node, "transB"));
    Value *bias = lowering_optional_input(lowering, 6);
    if (bias && !dim_same(shape_dim(value_shape(bias), -1), tensor_count(&right.scale->tensor)))
        bias = build(builder, "Expand", bias, build(builder, "Shape", right.scale));
    bias = build_dequantized_bias(builder, bias, left.scale, right.scale, COLUMN_AXIS);
    lowering_set(lowering, float_attribute("beta", node_float_or(lowering->node, "alpha", 1)));
    Value *rows = build_dequantized(builder, left);
    Value *result = lowering_build(lowering, "Gemm", VALUES(rows, build_dequantized(builder, right), bias));
    if (!lowering_optional_input(lowering, 7))
        return lower_to(lowering, result);
    return lower_requantized(lowering, result, 7, left.integers->tensor.dtype);
}

static Error *lower_dynamic_product(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Quantized left = build_dynamically_quantized(builder, lowering_input(lowering, 0));
    Value *product =
        build_quantized_product(builder, left, lowering_quantized_input(lowering, 1, COLUMN_AXIS));
    return lower_to(lowering, build_biased(builder, product, lowering_optional_input(lowering, 4)));
}

static Error *lower_product_to_float(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Quantized left = lowering_scattered_input(lowering, 0, 2, 4, ROW_AXIS);
    Quantized right = lowering_scattered_input(lowering, 1, 3, 5, COLUMN_AXIS);
    DType dtype = left.scale->tensor.dtype;
    // The optimizer takes any factor of the product for the left scale, even one for each column.
    Value *factor = NULL;
    if (tensor_count(&left.scale->tensor) != 1 && value_rank(left.scale) == 1) {
        factor = build_cast(builder, left.scale, RABBET_FLOAT32);
        left.scale = NULL;
    }
    Value *product = build_quantized_product(builder, left, right);
    product = build_cast(builder, factor ? build(builder, "Mul", product, factor) : product, dtype);
    return lower_to(lowering, build_biased(builder, product, lowering_optional_input(lowering, 6)));
}

// The file has [directions, depth, gates], with parameters for each direction or for each gate of each.
static Value *build_lstm_weights(Builder *builder, Quantized weights) {
    weights.integers = build_permuted(builder, weights.integers, INTS(0, 2, 1));
    if (value_rank(weights.scale) != 2)
        return build_dequantized(builder, weights);
    Value *last = build_size(builder, 2);
    Value *scale = build(builder, "Unsqueeze", weights.scale, last);
    Value *zero_point = weights.zero_point ? build(builder, "Unsqueeze", weights.zero_point, last) : NULL;
    AttributeList whole_rows =
        ATTRIBUTES(int_attribute("axis", 2), int_attribute("block_size", MAX_ELEMENTS));
    return build_with(builder, "DequantizeLinear", whole_rows, weights.integers, scale, zero_point);
}

// ONNX Runtime also rounds the hidden state to 8 bits at every step. Here it keeps its precision.
static Error *lower_dynamic_lstm(Lowering *lowering) {
    enum { FIRST_SCALE = 8 };
    Builder *builder = lowering->builder;
    Quantized x = build_dynamically_quantized(builder, lowering_input(lowering, 0));
    lowering_set_input(lowering, 0, build_dequantized(builder, x));
    for (int i = 0; i < 2; i++) {
        int scale_slot = FIRST_SCALE + 2 * i;
        Quantized weights = lowering_scattered_input(lowering, 1 + i, scale_slot, scale_slot + 1, 0);
        lowering_set_input(lowering, 1 + i, build_lstm_weights(builder, weights));
    }
    lowering->inputs.count = MIN(lowering->inputs.count, FIRST_SCALE);
    return lower_as(lowering, "LSTM");
}

static const LoweringRule rules[] = {
    {"QuantizeLinear", 0, 1, lower_as_is},
    {"DequantizeLinear", 0, 1, lower_as_is},
    {"QLinearAdd", 0, 1, lower_binary},
    {"QLinearMul", 0, 1, lower_binary},
    {"QLinearSigmoid", 0, 1, lower_unary},
    {"QLinearLeakyRelu", 0, 1, lower_unary},
    {"QLinearAveragePool", 0, 1, lower_unary},
    {"QLinearGlobalAveragePool", 0, 1, lower_unary},
    {"QLinearReduceMean", 0, 1, lower_reduce_mean},
    {"QLinearSoftmax", 0, 1, lower_softmax},
    {"QLinearWhere", 0, 1, lower_where},
    {"QLinearConcat", 0, 1, lower_concat},
    {"QLinearConv", 0, 1, lower_quantized_convolution},
    {"QGemm", 0, 1, lower_gemm},
    {"DynamicQuantizeMatMul", 0, 1, lower_dynamic_product},
    {"MatMulIntegerToFloat", 0, 1, lower_product_to_float},
    {"DynamicQuantizeLSTM", 0, 1, lower_dynamic_lstm},
};

const LoweringFamily microsoft_quantized_lowerings = {MICROSOFT_DOMAIN, rules, COUNT_OF(rules)};
