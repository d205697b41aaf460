// MatMul and Gemm: FULLY_CONNECTED for a matrix of weights, and otherwise BATCH_MATMUL.
#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/weights.h"
#include "passes/match.h"
#include "passes/rewrite.h"

enum { MAX_BATCH_MATMUL_RANK = 5 };

static bool is_dense_layer(const Value *x, const Value *weights) {
    return x->tensor.dtype == RABBET_FLOAT32 && value_rank(x) >= 2 && value_rank(weights) == 2 &&
           tflite_is_weights(weights) && tensor_count(&weights->tensor) > 0;
}

static bool is_bias(const Value *bias, const Value *result) {
    const Shape *shape = value_shape(bias);
    return tflite_is_weights(bias) && shape->rank >= 1 && shape->rank <= value_rank(result) &&
           shape_count(shape) == shape_dim(shape, -1) &&
           shape_count(shape) == shape_dim(value_shape(result), -1);
}

// The weights have a row for each output.
static Value *emit_dense(Raising *raising, Value *x, Value *weights, Value *bias) {
    Builder *builder = raising->builder;
    if (bias && value_rank(bias) != 1)
        bias = build_flat(builder, bias);
    AttributeList options = ATTRIBUTES(no_activation(), int_attribute("keep_num_dims", value_rank(x) != 2));
    return tflite_emit(builder, "FULLY_CONNECTED", options, VALUES(x, weights, bias), RABBET_FLOAT32,
                       *value_shape(raising->node->outputs[0]));
}

// Takes over the work of an Add that follows, and gives its bias. NULL if there is none.
static Value *take_bias(Raising *raising) {
    Value *result = raising->node->outputs[0];
    Node *sum = value_sole_reader(result);
    Value *bias = node_is(sum, "Add") ? sum->inputs[sum->inputs[0] == result] : NULL;
    if (!bias || !is_bias(bias, result))
        return NULL;
    result->name = sum->outputs[0]->name;
    value_replace(sum->outputs[0], result);
    node_remove(sum);
    // What unpacks the bias may stand after the product.
    return bias->producer ? build_variant(raising->builder, bias->producer, NO_ATTRIBUTES, (ValueList){0})
                          : bias;
}

// If the operand is a matrix transposed, makes it that matrix.
static bool take_transpose(Value **operand) {
    const Node *node = (*operand)->producer;
    int64_t order[MAX_RANK];
    int rank = 0;
    if (!node_is(node, "TRANSPOSE") || !match_ints(node->inputs[1], MAX_RANK, order, &rank) || rank < 2)
        return false;
    for (int axis = 0; axis < rank; axis++) {
        if (order[axis] != (axis < rank - 2 ? axis : 2 * rank - 3 - axis))
            return false;
    }
    *operand = node->inputs[0];
    return true;
}

// A list is a row on the left, and a column on the right.
static Value *build_with_lists(Builder *builder, Value *left, Value *right) {
    bool is_left = value_rank(left) == 1;
    Value *product = build(builder, "MatMul", is_left ? build_unsqueezed(builder, left, 0) : left,
                           is_left ? right : build_unsqueezed(builder, right, 1));
    return build_without_axis(builder, product, is_left && value_rank(right) > 1 ? -2 : -1);
}

// LiteRT has no product of integer matrices.
static Value *build_term_by_term(Builder *builder, Value *left, Value *right) {
    Value *terms =
        build(builder, "Mul", build_unsqueezed(builder, left, -1), build_unsqueezed(builder, right, -3));
    return build_reduced_along(builder, "ReduceSum", terms, -2);
}

static Error *raise_matmul(Raising *raising) {
    Builder *builder = raising->builder;
    Value *left = raising->node->inputs[0];
    Value *right = raising->node->inputs[1];
    if (value_rank(left) == 1 || value_rank(right) == 1)
        return raise_to(raising, build_with_lists(builder, left, right));
    if (is_dense_layer(left, right)) {
        Value *bias = take_bias(raising);
        return raise_to(raising, emit_dense(raising, left, build_permuted(builder, right, INTS(1, 0)), bias));
    }
    if (left->tensor.dtype != RABBET_FLOAT32 || value_rank(raising->node->outputs[0]) > MAX_BATCH_MATMUL_RANK)
        return raise_to(raising, build_term_by_term(builder, left, right));
    bool swaps_left = take_transpose(&left);
    bool swaps_right = take_transpose(&right);
    return tflite_raise_as(
        raising, "BATCH_MATMUL",
        ATTRIBUTES(int_attribute("adj_x", swaps_left), int_attribute("adj_y", swaps_right)),
        VALUES(left, right));
}

static Value *build_scaled(Builder *builder, Value *x, float factor) {
    if (factor == 1)
        return x;
    Value *scaled = build_with_number(builder, "Mul", build_cast(builder, x, RABBET_FLOAT32), factor);
    return build_cast(builder, scaled, x->tensor.dtype);
}

static Error *raise_gemm(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *left =
        node_int(node, "transA") ? build_permuted(builder, node->inputs[0], INTS(1, 0)) : node->inputs[0];
    Value *right = node->inputs[1];
    bool is_dense = is_dense_layer(left, right);
    if (is_dense != (node_int(node, "transB") != 0))
        right = build_permuted(builder, right, INTS(1, 0));
    float alpha = node_float(node, "alpha");
    float beta = node_float(node, "beta");
    Value *addend = node_input(node, 2) && beta != 0 ? build_scaled(builder, node->inputs[2], beta) : NULL;
    if (is_dense && alpha == 1 && addend && is_bias(addend, node->outputs[0]))
        return raise_to(raising, emit_dense(raising, left, right, addend));
    Value *product =
        is_dense ? emit_dense(raising, left, right, NULL) : build(builder, "MatMul", left, right);
    product = build_scaled(builder, product, alpha);
    return raise_to(raising, build_biased(builder, product, addend));
}

static const TfliteRaisingRule rules[] = {
    {"Attention", TFLITE_REALS, .expand = expand_attention},
    {"Gemm", TFLITE_NUMBERS, raise_gemm},
    {"MatMul", TFLITE_NUMBERS, raise_matmul},
};

const TfliteRaisingFamily tflite_product_raisings = {rules, COUNT_OF(rules)};
