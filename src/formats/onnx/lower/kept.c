#include "formats/onnx/lower/kept.h"

#include "formats/onnx/read.h"

// The opsets over which an op that lowering expands has one meaning.
typedef struct Span {
    const char *op_name;
    int first_opset;
    int last_opset;
} Span;

static const Span spans[] = {
    {"AffineGrid", 20, NEWEST},
    {"Bernoulli", 15, NEWEST},
    {"BlackmanWindow", 17, NEWEST},
    {"CausalConvWithState", 27, NEWEST},
    {"CenterCropPad", 18, NEWEST},
    {"Compress", 9, 10},
    {"Compress", 11, NEWEST},
    {"ConvInteger", 10, NEWEST},
    {"DepthToSpace", 1, 10},
    {"DepthToSpace", 11, NEWEST},
    {"DynamicQuantizeLinear", 11, NEWEST},
    {"Einsum", 12, NEWEST},
    {"EyeLike", 9, NEWEST},
    {"HammingWindow", 17, NEWEST},
    {"HannWindow", 17, NEWEST},
    {"Hardmax", 1, 12},
    {"LogSoftmax", 1, 12},
    {"MatMulInteger", 10, NEWEST},
    {"MaxUnpool", 9, NEWEST},
    {"Mean", 8, NEWEST},
    {"MeanVarianceNormalization", 9, NEWEST},
    {"MelWeightMatrix", 17, NEWEST},
    {"NegativeLogLikelihoodLoss", 12, NEWEST},
    {"QLinearConv", 10, NEWEST},
    {"QLinearMatMul", 10, 20},
    {"QLinearMatMul", 21, NEWEST},
    {"Resize", 10, 10},
    {"RotaryEmbedding", 23, NEWEST},
    {"Scatter", 9, 10},
    {"Softmax", 1, 12},
    {"SoftmaxCrossEntropyLoss", 12, NEWEST},
    {"SpaceToDepth", 1, NEWEST},
    {"Sum", 8, NEWEST},
    {"SwiGLU", 28, NEWEST},
    {"Upsample", 7, 8},
    {"Upsample", 9, 9},
};

static bool spans_both(const Node *node, int64_t opset, int64_t other_opset) {
    for (int i = 0; i < COUNT_OF(spans); i++) {
        if (node_is(node, spans[i].op_name) && MIN(opset, other_opset) >= spans[i].first_opset &&
            MAX(opset, other_opset) <= spans[i].last_opset)
            return true;
    }
    return false;
}

static bool can_be_copied(const Model *model, const Node *node) {
    for (int i = 0; i < node->attributes.count; i++) {
        if (node->attributes.items[i].kind == ATTRIBUTE_OPAQUE)
            return false;
    }
    return model->target_opset > 0 && node->regions.count == 0;
}

bool kept_is_declared(const Model *model, const Node *node) {
    if (!can_be_copied(model, node))
        return false;
    for (int port = 0; port < node->output_count; port++) {
        if (node->outputs[port] && !dtype_in(node->outputs[port]->tensor.dtype, DTYPES_ALL))
            return false;
    }
    return *node->domain || onnx_node_opset(model, node) == model->target_opset;
}

static bool is_better_kept(const Lowering *lowering, const LoweringRule *rule) {
    const Model *model = lowering->model;
    const Node *node = lowering->node;
    if (model->target_opset == 0 || node->regions.count > 0 || onnx_function(model, node))
        return false;
    return rule->lower == lower_declared || custom_kernels_find(&model->kernels, node) ||
           text_equal(node->domain, "ai.onnx.ml") ||
           (!*node->domain && spans_both(node, lowering->opset, model->target_opset));
}

Error *lower_or_keep(Lowering *lowering, const LoweringRule *rule) {
    return is_better_kept(lowering, rule) ? lower_keeping(lowering, rule->lower) : rule->lower(lowering);
}
