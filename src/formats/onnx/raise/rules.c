// Which core ops ONNX has at which opsets. An op that is not here never reaches a file.
#include "formats/onnx/raise/raising.h"

// clang-format off
#define REDUCTION(name, opset) {name, OLDEST, raise_reduction_attribute}, {name, opset}

// An op's rules are in the order of their opsets.
static const RaisingRule rules[] = {
    // Arithmetic and logic
    {"Abs", OLDEST}, {"Add", OLDEST}, {"And", OLDEST}, {"Ceil", OLDEST}, {"Div", OLDEST}, {"Equal", OLDEST},
    {"Exp", OLDEST}, {"Floor", OLDEST}, {"Greater", OLDEST}, {"Less", OLDEST}, {"Log", OLDEST}, {"Mul", OLDEST},
    {"Neg", OLDEST}, {"Not", OLDEST}, {"Or", OLDEST}, {"Reciprocal", OLDEST}, {"Sqrt", OLDEST}, {"Sub", OLDEST},
    {"Xor", OLDEST}, {"Max", 8}, {"Min", 8}, {"Erf", 9}, {"IsNaN", 9}, {"Sign", 9}, {"Where", 9}, {"IsInf", 10},
    {"BitShift", 11}, {"Round", 11}, {"BitCast", 26},
    {"BitwiseAnd", 18}, {"BitwiseNot", 18}, {"BitwiseOr", 18}, {"BitwiseXor", 18},
    {"Sin", OLDEST}, {"Cos", OLDEST}, {"Tan", OLDEST}, {"Asin", OLDEST}, {"Acos", OLDEST}, {"Atan", OLDEST},
    {"Sinh", 9}, {"Cosh", 9}, {"Tanh", OLDEST}, {"Asinh", 9}, {"Acosh", 9}, {"Atanh", 9},
    {"Cast", OLDEST, raise_cast},
    {"GreaterOrEqual", OLDEST, raise_or_equal}, {"GreaterOrEqual", 12},
    {"LessOrEqual", OLDEST, raise_or_equal}, {"LessOrEqual", 12},
    {"Mod", 10, raise_integer_mod}, {"Mod", 28},
    {"Pow", OLDEST, raise_uniform_pow}, {"Pow", 12},

    // Activations
    {"Elu", OLDEST}, {"HardSigmoid", OLDEST}, {"LeakyRelu", OLDEST}, {"PRelu", OLDEST}, {"Relu", OLDEST},
    {"Selu", OLDEST}, {"Sigmoid", OLDEST}, {"Softplus", OLDEST}, {"Softsign", OLDEST}, {"Shrink", 9},
    {"ThresholdedRelu", 10}, {"Celu", 12},
    {"Clip", OLDEST, raise_clip_attributes}, {"Clip", 11},
    {"Gelu", OLDEST, .expand = expand_gelu}, {"Gelu", 20},
    {"HardSwish", OLDEST, .expand = expand_hard_swish}, {"HardSwish", 14},
    {"Mish", OLDEST, .expand = expand_mish}, {"Mish", 18},
    {"Swish", OLDEST, .expand = expand_swish}, {"Swish", 24},
    {"Softmax", OLDEST, raise_last_axis_only}, {"Softmax", 13},
    {"LogSoftmax", OLDEST, raise_last_axis_only}, {"LogSoftmax", 13},
    {"Hardmax", OLDEST, raise_last_axis_only}, {"Hardmax", 13},

    // Layers
    {"Conv", OLDEST}, {"ConvTranspose", OLDEST}, {"MatMul", OLDEST},
    {"GlobalAveragePool", OLDEST}, {"GlobalLpPool", OLDEST}, {"GlobalMaxPool", OLDEST},
    {"InstanceNormalization", OLDEST}, {"LpNormalization", OLDEST}, {"LRN", OLDEST},
    {"Gemm", OLDEST, raise_gemm_with_bias}, {"Gemm", 11},
    {"AveragePool", OLDEST, raise_undilated}, {"AveragePool", 19},
    {"LpPool", OLDEST, raise_undilated}, {"LpPool", 18},
    {"MaxPool", OLDEST, raise_undilated}, {"MaxPool", 10},
    {"BatchNormalization", OLDEST, raise_uniform_batch_norm}, {"BatchNormalization", 15},
    {"GroupNormalization", OLDEST, .expand = expand_group_norm}, {"GroupNormalization", 21},
    {"LayerNormalization", OLDEST, .expand = expand_layer_norm}, {"LayerNormalization", 17},
    {"RMSNormalization", OLDEST, .expand = expand_rms_norm}, {"RMSNormalization", 23},
    {"Attention", 11, .expand = expand_attention},
    {"Attention", 23, raise_attention_without_counts, expand_attention},
    {"Attention", 24},
    {"GRU", OLDEST, raise_recurrent}, {"LSTM", OLDEST, raise_recurrent}, {"RNN", OLDEST, raise_recurrent},
    {"DequantizeLinear", 10, raise_dequantize}, {"QuantizeLinear", 10, raise_quantize},
    {"MaxRoiPool", OLDEST}, {"TfIdfVectorizer", 9}, {"Det", 11}, {"STFT", 17, raise_stft}, {"Col2Im", 18},
    {"DeformConv", 19}, {"LinearAttention", 27},
    {"DFT", 17, raise_dft_attribute}, {"DFT", 20, raise_dft},
    {"GridSample", 16, raise_planar_grid_sample}, {"GridSample", 20},
    {"RoiAlign", 10, raise_unshifted_roi_align}, {"RoiAlign", 16},

    // Reductions and searches
    REDUCTION("ReduceSum", 13), REDUCTION("ReduceL1", 18), REDUCTION("ReduceL2", 18),
    REDUCTION("ReduceLogSum", 18), REDUCTION("ReduceLogSumExp", 18), REDUCTION("ReduceMax", 18),
    REDUCTION("ReduceMean", 18), REDUCTION("ReduceMin", 18), REDUCTION("ReduceProd", 18),
    REDUCTION("ReduceSumSquare", 18),
    {"ArgMax", OLDEST}, {"ArgMin", OLDEST}, {"NonZero", 9}, {"NonMaxSuppression", 10}, {"TopK", 10},
    {"CumSum", 11}, {"Unique", 11}, {"CumProd", 26},

    // Making and moving elements
    {"Concat", OLDEST}, {"Flatten", OLDEST}, {"Gather", OLDEST}, {"Identity", OLDEST}, {"Size", OLDEST},
    {"Tile", OLDEST}, {"Transpose", OLDEST}, {"Expand", 8}, {"ConstantOfShape", 9}, {"OneHot", 9},
    {"GatherElements", 11}, {"GatherND", 11}, {"Range", 11}, {"ScatterElements", 11}, {"ScatterND", 11},
    {"ReverseSequence", 10}, {"TensorScatter", 24},
    {"Multinomial", OLDEST}, {"RandomNormal", OLDEST}, {"RandomNormalLike", OLDEST}, {"RandomUniform", OLDEST},
    {"RandomUniformLike", OLDEST},
    {"Pad", OLDEST, raise_pad}, {"Pad", 18},
    {"Reshape", OLDEST, raise_reshape_copying_zeros}, {"Reshape", 14},
    {"Resize", 11, raise_resize}, {"Resize", 18},
    {"Shape", OLDEST, raise_whole_shape}, {"Shape", 15},
    {"Slice", OLDEST, raise_slice_attributes}, {"Slice", 10},
    {"Split", OLDEST, raise_split}, {"Split", 18},
    {"Squeeze", OLDEST, raise_axes_attribute}, {"Squeeze", 13},
    {"Unsqueeze", OLDEST, raise_axes_attribute}, {"Unsqueeze", 13},
    {"Trilu", 11, .expand = expand_trilu}, {"Trilu", 14},

    // Control flow and lists
    {"If", 11, raise_if}, {"Loop", 11, raise_loop},
    {"ConcatFromSequence", 11}, {"SequenceAt", 11}, {"SequenceConstruct", 11}, {"SequenceEmpty", 11},
    {"SequenceErase", 11}, {"SequenceInsert", 11}, {"SequenceLength", 11}, {"SplitToSequence", 11},
    {"Optional", 15, raise_optional}, {"OptionalGetElement", 15}, {"OptionalHasElement", 15},
};
// clang-format on

Error *raising_find_rule(Raising *raising, const RaisingRule **out_rule) {
    int needed_opset = NEVER;
    *out_rule = NULL;
    for (int i = 0; i < COUNT_OF(rules); i++) {
        if (!node_is(raising->node, rules[i].op_name))
            continue;
        needed_opset = MIN(needed_opset, rules[i].first_opset);
        if (rules[i].first_opset <= raising->opset)
            *out_rule = &rules[i];
    }
    return *out_rule ? NULL : raising_refuse(raising, needed_opset, "");
}

// The op's last rule is that of the opset which has it whole.
Error *raise_expanded(Raising *raising) {
    const RaisingRule *rule = NULL;
    TRY(raising_find_rule(raising, &rule));
    if (raising_expand(raising, rule->expand))
        return NULL;
    while (rule + 1 < rules + COUNT_OF(rules) && node_is(raising->node, rule[1].op_name))
        rule++;
    return raising_refuse(raising, rule->first_opset, "of unknown rank");
}
