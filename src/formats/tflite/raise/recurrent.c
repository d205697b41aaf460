// RNN, GRU and LSTM, which become loops. TFLite's own recurrent ops keep their states from run to run, where
// the core's start afresh.
#include "ops/recurrent.h"
#include "formats/tflite/raise/families.h"

static Error *raise_recurrent(Raising *raising) {
    static const int slots[] = {RECURRENT_INPUT, RECURRENT_INITIAL_HIDDEN, RECURRENT_INITIAL_CELL};
    for (int i = 0; i < COUNT_OF(slots); i++) {
        Value *operand = node_input(raising->node, slots[i]);
        if (!operand || value_rank(operand) != RANK_UNKNOWN)
            continue;
        Value *ranked = tflite_emit_copy(raising->builder, operand);
        ranked->tensor.shape = shape_of_rank(3);
        node_set_input(raising->node, slots[i], ranked);
    }
    return tflite_raise_expanded(raising, expand_recurrent);
}

static const TfliteRaisingRule rules[] = {
    {"GRU", TFLITE_REALS, raise_recurrent},
    {"LSTM", TFLITE_REALS, raise_recurrent},
    {"RNN", TFLITE_REALS, raise_recurrent},
};

const TfliteRaisingFamily tflite_recurrent_raisings = {rules, COUNT_OF(rules)};
