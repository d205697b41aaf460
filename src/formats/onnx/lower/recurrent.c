// RNN, GRU and LSTM.
#include "formats/onnx/lower/families.h"

// Before opset 7, an attribute said whether the sequence was wanted. Naming the output says as much.
static Error *lower_early_recurrent(Lowering *lowering) {
    lowering_take_int(lowering, "output_sequence", 0);
    return lower_as_is(lowering);
}

static const LoweringRule rules[] = {
    {"GRU", 1, 6, lower_early_recurrent},  {"GRU", 7, NEWEST, lower_as_is},
    {"LSTM", 1, 6, lower_early_recurrent}, {"LSTM", 7, NEWEST, lower_as_is},
    {"RNN", 1, 6, lower_early_recurrent},  {"RNN", 7, NEWEST, lower_as_is},
};

const LoweringFamily recurrent_lowerings = {"", rules, COUNT_OF(rules)};
