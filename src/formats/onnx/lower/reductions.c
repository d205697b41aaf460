// Ops that reduce or accumulate along axes.
#include "formats/onnx/lower/families.h"

static const LoweringRule rules[] = {
    {"ReduceSum", 1, 12, lower_axes_attribute},
    {"ReduceSum", 13, NEWEST, lower_as_is},
    {"ReduceMean", 1, 17, lower_axes_attribute},
    {"ReduceMean", 18, NEWEST, lower_as_is},
    {"ReduceProd", 1, 17, lower_axes_attribute},
    {"ReduceProd", 18, NEWEST, lower_as_is},
    {"ReduceMax", 1, 17, lower_axes_attribute},
    {"ReduceMax", 18, NEWEST, lower_as_is},
    {"ReduceMin", 1, 17, lower_axes_attribute},
    {"ReduceMin", 18, NEWEST, lower_as_is},
    {"ReduceL1", 1, 17, lower_axes_attribute},
    {"ReduceL1", 18, NEWEST, lower_as_is},
    {"ReduceL2", 1, 17, lower_axes_attribute},
    {"ReduceL2", 18, NEWEST, lower_as_is},
    {"ReduceSumSquare", 1, 17, lower_axes_attribute},
    {"ReduceSumSquare", 18, NEWEST, lower_as_is},
    {"ReduceLogSum", 1, 17, lower_axes_attribute},
    {"ReduceLogSum", 18, NEWEST, lower_as_is},
    {"ReduceLogSumExp", 1, 17, lower_axes_attribute},
    {"ReduceLogSumExp", 18, NEWEST, lower_as_is},
    {"ArgMax", 1, NEWEST, lower_as_is},
    {"ArgMin", 1, NEWEST, lower_as_is},
    {"CumSum", 1, NEWEST, lower_as_is},
    {"CumProd", 26, NEWEST, lower_as_is},
};

const LoweringFamily reduction_lowerings = {"", rules, COUNT_OF(rules)};
