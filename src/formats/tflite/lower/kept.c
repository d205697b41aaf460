#include "formats/tflite/lower/kept.h"

#include "formats/tflite/raise/raise.h"
#include "formats/tflite/records.h"
#include "passes/match.h"

// The passes can fold, fuse or move these, and they come back no worse.
// clang-format off
static const char *const improvable[] = {
    "ABS", "ADD", "AVERAGE_POOL_2D", "BATCH_MATMUL", "CAST", "CONCATENATION", "CONV_2D", "DENSIFY",
    "DEPTHWISE_CONV_2D", "DEQUANTIZE", "DIV", "EXP", "EXPAND_DIMS", "FULLY_CONNECTED", "GELU", "HARD_SWISH",
    "LEAKY_RELU", "LOGISTIC", "MAXIMUM", "MAX_POOL_2D", "MEAN", "MINIMUM", "MUL", "NEG", "PAD", "PADV2", "POW",
    "PRELU", "QUANTIZE", "RELU", "RELU6", "RELU_N1_TO_1", "RESHAPE", "RSQRT", "SHAPE", "SLICE", "SQRT", "SQUARE",
    "SQUEEZE", "SUB", "TANH", "TRANSPOSE", "TRANSPOSE_CONV", NULL,
};
// clang-format on

// A core graph has no effects, so these become its state.
static const char *const effectful[] = {"ASSIGN_VARIABLE", "READ_VARIABLE", "VAR_HANDLE", NULL};

// Complex numbers, strings and weights in blocks have no way back.
static bool has_unusual_operands(const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (input && (!dtype_in(input->tensor.dtype, DTYPES_ALL) ||
                      (tflite_quantization(input) && tflite_quantization(input)->block_size > 0)))
            return true;
    }
    return false;
}

bool tflite_is_kept(const Model *model, const Node *node) {
    static const char *const circle_only[] = {"GRU", "INSTANCE_NORM", "RMS_NORM", "ROPE", NULL};
    if (model->target_opset == 0 || node->regions.count > 0 || node->output_count == 0)
        return false;
    if (*node->domain)
        return true;
    if (node_is_one_of(node, effectful) ||
        (model->target_opset == TFLITE_OPSET && node_is_one_of(node, circle_only)))
        return false;
    return !node_is_one_of(node, improvable) || has_unusual_operands(node);
}

// Declared sizes hold for the declared inputs.
Error *tflite_lower_declared(Lowering *lowering) {
    TRY(lower_declared(lowering));
    for (int slot = 0; slot < lowering->inputs.count; slot++) {
        const Value *input = lowering->inputs.items[slot];
        if (input && !shape_same(value_shape(input), value_shape(lowering->node->inputs[slot])))
            return NULL;
    }
    for (int port = 0; port < lowering->node->output_count; port++) {
        const Value *declared = lowering->node->outputs[port];
        // Files give no shape for what only a run can tell.
        if (declared && value_rank(declared) == 0)
            lowering->outputs[port]->tensor.shape = SHAPE_UNKNOWN;
        else if (declared && shape_is_static(value_shape(declared)))
            lowering->outputs[port]->tensor.shape = *value_shape(declared);
    }
    return NULL;
}
