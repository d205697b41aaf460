// Chooses between MatMul and Gemm, so that neither weights nor activations are moved for a product.
#include "ops/weights.h"
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"
#include "passes/views.h"

// Quantized weights stay packed only if the product reads them directly. With a quantized input it does so
// already, and a Reshape would split the group.
static bool is_costly_to_transpose(const Value *weights, const Value *x) {
    const Node *dequantize = match_quantized_weights(weights);
    if (!dequantize)
        return value_is_constant(weights) && !is_read_once(weights);
    return !node_is(x->producer, "DequantizeLinear") &&
           (!is_read_once(weights) || node_int(dequantize, "block_size") != 0);
}

// A language model's last layer is often its embeddings transposed, of which a copy would be large.
static bool multiply_by_tied_weights(Node *node) {
    Permutation order;
    Value *x = node->inputs[0];
    Value *weights = match_transpose(node->inputs[1], &order);
    if (!is_costly_to_transpose(weights, x) || permutation_is_identity(&order) ||
        tensor_count(&weights->tensor) == 0)
        return false;
    const Dim *dims = value_shape(weights)->dims;
    Builder builder = builder_before(node);
    Value *rows = build(&builder, "Reshape", x, build_ints(&builder, INTS(-1, dims[1])));
    Value *product = build_with(&builder, "Gemm", ATTRIBUTES(int_attribute("transB", 1)), rows, weights);
    Value *leading = build_with(&builder, "Shape", ATTRIBUTES(int_attribute("end", -1)), x);
    Value *target = build_with(&builder, "Concat", ATTRIBUTES(int_attribute("axis", 0)), leading,
                               build_ints(&builder, INTS(dims[0])));
    return rewrite_as(&builder, node, build_literal_reshape(&builder, product, target));
}

// This comes before folding, which would copy the weights to transpose them.
bool transpose_into_gemm(Node *node) {
    if (!(node_is(node, "Gemm") || node_is(node, "MatMul")) ||
        !dtype_is_float(node->inputs[0]->tensor.dtype) || value_rank(node->inputs[1]) != 2)
        return false;
    if (value_rank(node->inputs[0]) != 2)
        return value_rank(node->inputs[0]) > 2 && multiply_by_tied_weights(node);
    Value *operands[2];
    bool flips[2];
    for (int slot = 0; slot < 2; slot++) {
        Permutation order;
        Value *x = match_transpose(node->inputs[slot], &order);
        flips[slot] = x && !permutation_is_identity(&order);
        operands[slot] = flips[slot] ? x : node->inputs[slot];
    }
    if (!flips[0] && !flips[1])
        return false;
    Builder builder = builder_before(node);
    AttributeList attributes =
        ATTRIBUTES(int_attribute("transA", (node_int(node, "transA") != 0) != flips[0]),
                   int_attribute("transB", (node_int(node, "transB") != 0) != flips[1]),
                   float_attribute("alpha", node_float_or(node, "alpha", 1)),
                   float_attribute("beta", node_float_or(node, "beta", 1)));
    return rewrite_as(
        &builder, node,
        build_with(&builder, "Gemm", attributes, operands[0], operands[1], node_input(node, 2)));
}

// Exporters flatten a batch of rows to multiply it, which MatMul does not need.
bool remove_flattening(Node *node) {
    const Node *product =
        node_is(node, "Reshape") && is_read_once(node->inputs[0]) ? node->inputs[0]->producer : NULL;
    if (!(node_is(product, "MatMul") || node_is(product, "Gemm")) ||
        !node_is_view(product->inputs[0]->producer) || node_int(product, "transA") ||
        node_int(product, "transB") || node_float_or(product, "alpha", 1) != 1 ||
        node_float_or(product, "beta", 1) != 1)
        return false;
    Value *x = product->inputs[0]->producer->inputs[0];
    Value *weights = product->inputs[1];
    Value *bias = node_input(product, 2);
    Shape expected = *value_shape(x);
    if (expected.rank < 3 || value_rank(weights) != 2 || (bias && value_rank(bias) != 1) ||
        !dim_same(shape_dim(&expected, -1), shape_dim(value_shape(weights), 0)))
        return false;
    expected.dims[expected.rank - 1] = shape_dim(value_shape(weights), 1);
    if (!shape_same(&expected, value_shape(node->outputs[0])))
        return false;
    Builder builder = {.graph = node->graph, .before = node};
    builder_inherit(&builder, product);
    Value *y = build(&builder, "MatMul", x, weights);
    return rewrite_as(&builder, node, bias ? build(&builder, "Add", y, bias) : y);
}
