#include "formats/tflite/operators.h"

// In the order of their codes, which leave out only -1.
// clang-format off
static const TfliteOp ops[] = {
    {-9, "ATTENTION", "Attention"}, {-8, "RUN_MODEL", "RunModel"}, {-7, "ROPE", "RoPE"},
    {-6, "RMS_NORM", "RmsNorm"}, {-5, "GRU", "GRU"}, {-4, "BCQ_GATHER", "BCQGather"},
    {-3, "BCQ_FULLY_CONNECTED", "BCQFullyConnected"}, {-2, "INSTANCE_NORM", "InstanceNorm"},
    {0, "ADD", "Add"}, {1, "AVERAGE_POOL_2D", "Pool2D"}, {2, "CONCATENATION", "Concatenation"},
    {3, "CONV_2D", "Conv2D"}, {4, "DEPTHWISE_CONV_2D", "DepthwiseConv2D"},
    {5, "DEPTH_TO_SPACE", "DepthToSpace"}, {6, "DEQUANTIZE", "Dequantize"}, {7, "EMBEDDING_LOOKUP"},
    {8, "FLOOR"}, {9, "FULLY_CONNECTED", "FullyConnected"}, {10, "HASHTABLE_LOOKUP"},
    {11, "L2_NORMALIZATION", "L2Norm"}, {12, "L2_POOL_2D", "Pool2D"},
    {13, "LOCAL_RESPONSE_NORMALIZATION", "LocalResponseNormalization"}, {14, "LOGISTIC"},
    {15, "LSH_PROJECTION", "LSHProjection"}, {16, "LSTM", "LSTM"}, {17, "MAX_POOL_2D", "Pool2D"},
    {18, "MUL", "Mul"}, {19, "RELU"}, {20, "RELU_N1_TO_1"}, {21, "RELU6"}, {22, "RESHAPE", "Reshape"},
    {23, "RESIZE_BILINEAR", "ResizeBilinear"}, {24, "RNN", "RNN"}, {25, "SOFTMAX", "Softmax"},
    {26, "SPACE_TO_DEPTH", "SpaceToDepth"}, {27, "SVDF", "SVDF"}, {28, "TANH"},
    {29, "CONCAT_EMBEDDINGS", "ConcatEmbeddings"}, {30, "SKIP_GRAM", "SkipGram"}, {31, "CALL", "Call"},
    {32, "CUSTOM"}, {33, "EMBEDDING_LOOKUP_SPARSE", "EmbeddingLookupSparse"}, {34, "PAD", "Pad"},
    {35, "UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN"}, {36, "GATHER", "Gather"},
    {37, "BATCH_TO_SPACE_ND", "BatchToSpaceND"}, {38, "SPACE_TO_BATCH_ND", "SpaceToBatchND"},
    {39, "TRANSPOSE", "Transpose"}, {40, "MEAN", "Reducer"}, {41, "SUB", "Sub"}, {42, "DIV", "Div"},
    {43, "SQUEEZE", "Squeeze"}, {44, "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"},
    {45, "STRIDED_SLICE", "StridedSlice"}, {46, "BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNN"},
    {47, "EXP", "Exp"}, {48, "TOPK_V2", "TopKV2"}, {49, "SPLIT", "Split"}, {50, "LOG_SOFTMAX", "LogSoftmax"},
    {51, "DELEGATE"}, {52, "BIDIRECTIONAL_SEQUENCE_LSTM", "BidirectionalSequenceLSTM"}, {53, "CAST", "Cast"},
    {54, "PRELU"}, {55, "MAXIMUM", "MaximumMinimum"}, {56, "ARG_MAX", "ArgMax"},
    {57, "MINIMUM", "MaximumMinimum"}, {58, "LESS", "Less"}, {59, "NEG", "Neg"}, {60, "PADV2", "PadV2"},
    {61, "GREATER", "Greater"}, {62, "GREATER_EQUAL", "GreaterEqual"}, {63, "LESS_EQUAL", "LessEqual"},
    {64, "SELECT", "Select"}, {65, "SLICE", "Slice"}, {66, "SIN"}, {67, "TRANSPOSE_CONV", "TransposeConv"},
    {68, "SPARSE_TO_DENSE", "SparseToDense"}, {69, "TILE", "Tile"}, {70, "EXPAND_DIMS", "ExpandDims"},
    {71, "EQUAL", "Equal"}, {72, "NOT_EQUAL", "NotEqual"}, {73, "LOG"}, {74, "SUM", "Reducer"}, {75, "SQRT"},
    {76, "RSQRT"}, {77, "SHAPE", "Shape"}, {78, "POW", "Pow"}, {79, "ARG_MIN", "ArgMin"},
    {80, "FAKE_QUANT", "FakeQuant"}, {81, "REDUCE_PROD", "Reducer"}, {82, "REDUCE_MAX", "Reducer"},
    {83, "PACK", "Pack"}, {84, "LOGICAL_OR", "LogicalOr"}, {85, "ONE_HOT", "OneHot"},
    {86, "LOGICAL_AND", "LogicalAnd"}, {87, "LOGICAL_NOT", "LogicalNot"}, {88, "UNPACK", "Unpack"},
    {89, "REDUCE_MIN", "Reducer"}, {90, "FLOOR_DIV", "FloorDiv"}, {91, "REDUCE_ANY", "Reducer"},
    {92, "SQUARE", "Square"}, {93, "ZEROS_LIKE", "ZerosLike"}, {94, "FILL", "Fill"},
    {95, "FLOOR_MOD", "FloorMod"}, {96, "RANGE", "Range"},
    {97, "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"}, {98, "LEAKY_RELU", "LeakyRelu"},
    {99, "SQUARED_DIFFERENCE", "SquaredDifference"}, {100, "MIRROR_PAD", "MirrorPad"}, {101, "ABS", "Abs"},
    {102, "SPLIT_V", "SplitV"}, {103, "UNIQUE", "Unique"}, {104, "CEIL"}, {105, "REVERSE_V2", "ReverseV2"},
    {106, "ADD_N", "AddN"}, {107, "GATHER_ND", "GatherNd"}, {108, "COS", "Cos"}, {109, "WHERE", "Where"},
    {110, "RANK", "Rank"}, {111, "ELU"}, {112, "REVERSE_SEQUENCE", "ReverseSequence"},
    {113, "MATRIX_DIAG", "MatrixDiag"}, {114, "QUANTIZE", "Quantize"},
    {115, "MATRIX_SET_DIAG", "MatrixSetDiag"}, {116, "ROUND"}, {117, "HARD_SWISH", "HardSwish"},
    {118, "IF", "If"}, {119, "WHILE", "While"}, {120, "NON_MAX_SUPPRESSION_V4", "NonMaxSuppressionV4"},
    {121, "NON_MAX_SUPPRESSION_V5", "NonMaxSuppressionV5"}, {122, "SCATTER_ND", "ScatterNd"},
    {123, "SELECT_V2", "SelectV2"}, {124, "DENSIFY", "Densify"}, {125, "SEGMENT_SUM", "SegmentSum"},
    {126, "BATCH_MATMUL", "BatchMatMul"}, {127, "PLACEHOLDER_FOR_GREATER_OP_CODES"},
    {128, "CUMSUM", "Cumsum"}, {129, "CALL_ONCE", "CallOnce"}, {130, "BROADCAST_TO", "BroadcastTo", 2},
    {131, "RFFT2D", "Rfft2d"}, {132, "CONV_3D", "Conv3D"}, {133, "IMAG"}, {134, "REAL"}, {135, "COMPLEX_ABS"},
    {136, "HASHTABLE", "Hashtable"}, {137, "HASHTABLE_FIND", "HashtableFind"},
    {138, "HASHTABLE_IMPORT", "HashtableImport"}, {139, "HASHTABLE_SIZE", "HashtableSize"},
    {140, "REDUCE_ALL", "Reducer"}, {141, "CONV_3D_TRANSPOSE", "Conv3D"}, {142, "VAR_HANDLE", "VarHandle"},
    {143, "READ_VARIABLE", "ReadVariable"}, {144, "ASSIGN_VARIABLE", "AssignVariable"},
    {145, "BROADCAST_ARGS"}, {146, "RANDOM_STANDARD_NORMAL", "Random"}, {147, "BUCKETIZE", "Bucketize"},
    {148, "RANDOM_UNIFORM", "Random"}, {149, "MULTINOMIAL", "Random"}, {150, "GELU", "Gelu"},
    {151, "DYNAMIC_UPDATE_SLICE", "DynamicUpdateSlice"}, {152, "RELU_0_TO_1"},
    {153, "UNSORTED_SEGMENT_PROD", "UnsortedSegmentProd"},
    {154, "UNSORTED_SEGMENT_MAX", "UnsortedSegmentMax"}, {155, "UNSORTED_SEGMENT_SUM", "UnsortedSegmentSum"},
    {156, "ATAN2", "ATan2"}, {157, "UNSORTED_SEGMENT_MIN", "UnsortedSegmentMin"}, {158, "SIGN", "Sign"},
    {159, "BITCAST", "Bitcast"}, {160, "BITWISE_XOR", "BitwiseXor"}, {161, "RIGHT_SHIFT", "RightShift"},
    {162, "STABLEHLO_LOGISTIC"}, {163, "STABLEHLO_ADD"}, {164, "STABLEHLO_DIVIDE"},
    {165, "STABLEHLO_MULTIPLY"}, {166, "STABLEHLO_MAXIMUM"}, {167, "STABLEHLO_RESHAPE"},
    {168, "STABLEHLO_CLAMP"}, {169, "STABLEHLO_CONCATENATE", "StablehloConcatenate"},
    {170, "STABLEHLO_BROADCAST_IN_DIM", "StablehloBroadcastInDim"},
    {171, "STABLEHLO_CONVOLUTION", "StablehloConvolution"}, {172, "STABLEHLO_SLICE", "StablehloSlice"},
    {173, "STABLEHLO_CUSTOM_CALL", "StablehloCustomCall"}, {174, "STABLEHLO_REDUCE", "StablehloReduce"},
    {175, "STABLEHLO_ABS"}, {176, "STABLEHLO_AND"}, {177, "STABLEHLO_COSINE"}, {178, "STABLEHLO_EXPONENTIAL"},
    {179, "STABLEHLO_FLOOR"}, {180, "STABLEHLO_LOG"}, {181, "STABLEHLO_MINIMUM"}, {182, "STABLEHLO_NEGATE"},
    {183, "STABLEHLO_OR"}, {184, "STABLEHLO_POWER"}, {185, "STABLEHLO_REMAINDER"}, {186, "STABLEHLO_RSQRT"},
    {187, "STABLEHLO_SELECT"}, {188, "STABLEHLO_SUBTRACT"}, {189, "STABLEHLO_TANH"},
    {190, "STABLEHLO_SCATTER", "StablehloScatter"}, {191, "STABLEHLO_COMPARE", "StablehloCompare"},
    {192, "STABLEHLO_CONVERT"}, {193, "STABLEHLO_DYNAMIC_SLICE", "StablehloDynamicSlice"},
    {194, "STABLEHLO_DYNAMIC_UPDATE_SLICE"}, {195, "STABLEHLO_PAD", "StablehloPad"},
    {196, "STABLEHLO_IOTA", "StablehloIota"}, {197, "STABLEHLO_DOT_GENERAL", "StablehloDotGeneral"},
    {198, "STABLEHLO_REDUCE_WINDOW", "StablehloReduceWindow"}, {199, "STABLEHLO_SORT", "StablehloSort"},
    {200, "STABLEHLO_WHILE", "StablehloWhile"}, {201, "STABLEHLO_GATHER", "StablehloGather"},
    {202, "STABLEHLO_TRANSPOSE", "StablehloTranspose"}, {203, "DILATE", "Dilate"},
    {204, "STABLEHLO_RNG_BIT_GENERATOR", "StablehloRngBitGenerator"}, {205, "REDUCE_WINDOW", "ReduceWindow"},
    {206, "STABLEHLO_COMPOSITE", "StableHLOComposite"}, {207, "STABLEHLO_SHIFT_LEFT", "StablehloShiftLeft"},
    {208, "STABLEHLO_CBRT"}, {209, "STABLEHLO_CASE", "StablehloCase"},
};
// clang-format on

const TfliteOp *tflite_op_of_code(int64_t code) {
    int64_t index = code - ops[0].code - (code >= 0);
    return code != -1 && index >= 0 && index < COUNT_OF(ops) ? &ops[index] : NULL;
}

const TfliteOp *tflite_op_named(const char *name) {
    for (int i = 0; i < COUNT_OF(ops); i++) {
        if (text_equal(ops[i].name, name))
            return &ops[i];
    }
    return NULL;
}

static int find_tag(const FlatSchema *schemas, int count, const char *name) {
    for (int tag = 1; tag < count && name; tag++) {
        if (schemas[tag].name && text_equal(schemas[tag].name, name))
            return tag;
    }
    return 0;
}

TfliteOptionsKind tflite_options_of(const TfliteOp *op) {
    int tag = find_tag(tflite_options, TFLITE_OPTIONS_TAGS, op->options);
    if (tag)
        return (TfliteOptionsKind){&tflite_options[tag], tag};
    tag = find_tag(tflite_options_2, TFLITE_OPTIONS_2_TAGS, op->options);
    return (TfliteOptionsKind){tag ? &tflite_options_2[tag] : NULL, tag, .is_second = true};
}

bool tflite_option_is_subgraph(const FlatField *field) {
    return strstr(field->name, "subgraph") || text_equal(field->name, "called_computations");
}

const char *tflite_region_name(Arena *arena, const FlatField *field, int index) {
    return field->label == FLAT_SINGLE ? field->name : arena_format(arena, "%s.%d", field->name, index);
}
