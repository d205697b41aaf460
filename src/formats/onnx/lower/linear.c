// Matrix products, convolution and pooling. Later opsets only added attributes, whose defaults are the
// earlier behaviour.
#include "formats/onnx/lower/families.h"

static Error *lower_gemm_broadcast(Lowering *lowering) {
    lowering_take(lowering, "broadcast", ATTRIBUTE_INT);
    return lower_as_is(lowering);
}

static const LoweringRule rules[] = {
    {"Gemm", 1, 6, lower_gemm_broadcast},      {"Gemm", 7, NEWEST, lower_as_is},
    {"MatMul", 1, NEWEST, lower_as_is},        {"Attention", 1, NEWEST, lower_as_is},
    {"Conv", 1, NEWEST, lower_as_is},          {"ConvTranspose", 1, NEWEST, lower_as_is},
    {"MaxPool", 1, NEWEST, lower_as_is},       {"AveragePool", 1, NEWEST, lower_as_is},
    {"GlobalMaxPool", 1, NEWEST, lower_as_is}, {"GlobalAveragePool", 1, NEWEST, lower_as_is},
    {"LpPool", 2, NEWEST, lower_as_is},        {"GlobalLpPool", 2, NEWEST, lower_as_is},
};

const LoweringFamily linear_lowerings = {"", rules, COUNT_OF(rules)};
