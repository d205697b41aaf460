// From uint8 to int8. The reals stay the same if the integers and the zero point both lose 128.
#include "formats/tflite/raise/quantized.h"
#include "graph/constant.h"
#include "ops/weights.h"
#include "passes/match.h"
#include "passes/rewrite.h"

enum { SIGN_BIT = 128 };

static bool is_unsigned(const Node *node) {
    return node && tflite_is_label(node) && scaling_of(node).dtype == RABBET_UINT8 &&
           scaling_of(node).count == 1;
}

static bool mixes_signs(const Graph *graph) {
    static const char *const layers[] = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV",
                                         NULL};
    static const char *const rearrangers[] = {"RESHAPE", "SQUEEZE", "TRANSPOSE", NULL};
    FOR_EACH_NODE (node, graph) {
        const Node *weights = node_is_one_of(node, layers) ? match_dequantize(node->inputs[1]) : NULL;
        const Value *result = weights ? node->outputs[0] : NULL;
        while (result && node_is_one_of(value_sole_reader(result), rearrangers))
            result = value_sole_reader(result)->outputs[0];
        if (is_unsigned(match_quantize(result)) && scaling_of(weights).dtype == RABBET_INT8)
            return true;
    }
    return false;
}

// A node of that op, with this one's scale and a signed zero point.
static Value *build_signed(Builder *builder, const char *op_name, Value *x, const Node *node) {
    Scaling scaling = scaling_of(node);
    return build(builder, op_name, x, node->inputs[1],
                 build_scalar(builder, RABBET_INT8, (double)(scaling_zero_point(&scaling, 0) - SIGN_BIT)));
}

static Value *build_signed_constant(Builder *builder, const Value *constant) {
    Value *result = constant_create(builder->graph, RABBET_INT8, *value_shape(constant));
    result->name = constant->name;
    for (int64_t i = 0; i < tensor_count(&constant->tensor); i++)
        ((uint8_t *)result->tensor.data)[i] = ((const uint8_t *)constant->tensor.data)[i] ^ SIGN_BIT;
    return result;
}

// The integers that a DequantizeLinear reads, signed.
static Value *build_signed_input(Builder *builder, const Node *node) {
    Value *x = node->inputs[0];
    if (value_is_constant(x))
        return build_signed_constant(builder, x);
    Scaling scaling = scaling_of(node);
    if (is_unsigned(x->producer)) {
        Scaling former = scaling_of(x->producer);
        if (scaling_equal(&scaling, &former))
            return match_dequantize(x->producer->inputs[0])->inputs[0];
    }
    Value *reals = build_variant(builder, node, NO_ATTRIBUTES, (ValueList){0});
    return build_signed(builder, "QuantizeLinear", reals, node);
}

// Each unsigned node gets a signed pair beside it. Where an unsigned pair is left between two, it falls away.
Error *tflite_settle_signs(Graph *graph) {
    if (!mixes_signs(graph))
        return NULL;
    FOR_EACH_NODE (node, graph) {
        if (!is_unsigned(node))
            continue;
        Builder builder = builder_before(node);
        if (node_is(node, "QuantizeLinear")) {
            Value *integers = build_signed(&builder, "QuantizeLinear", node->inputs[0], node);
            integers->name = value_is_output(node->outputs[0]) ? "" : node->outputs[0]->name;
            node_set_input(node, 0, build_signed(&builder, "DequantizeLinear", integers, node));
        } else {
            Value *reals =
                build_signed(&builder, "DequantizeLinear", build_signed_input(&builder, node), node);
            if (!builder.error)
                rewrite_as(&builder, node, reals);
        }
        TRY(builder_take_error(&builder));
    }
    return NULL;
}
