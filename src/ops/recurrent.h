// What a node of RNN, GRU or LSTM asks for, read once for the portable kernel and for back ends.
//
// Where the specification is silent we follow ONNX Runtime: `clip` bounds what goes into the gates and not
// the cell state, and a sequence of no steps ends in states of zeros. LSTM's `cell_clip`, which does bound
// that state at each step, is an attribute of our own.
#pragma once

#include "ops/op.h"

typedef enum CellKind { CELL_RNN, CELL_GRU, CELL_LSTM } CellKind;

typedef enum RecurrentSlot {
    RECURRENT_INPUT,
    RECURRENT_INPUT_WEIGHTS,
    RECURRENT_STATE_WEIGHTS,
    RECURRENT_BIAS,
    RECURRENT_LENGTHS,
    RECURRENT_INITIAL_HIDDEN,
    RECURRENT_INITIAL_CELL,
    RECURRENT_PEEPHOLES,
} RecurrentSlot;

// The order of the gates in the weights. Peepholes have the first three of LSTM's.
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

typedef enum GateFunction {
    GATE_SIGMOID,
    GATE_TANH,
    GATE_RELU,
    GATE_AFFINE,
    GATE_LEAKY_RELU,
    GATE_THRESHOLDED_RELU,
    GATE_SCALED_TANH,
    GATE_HARD_SIGMOID,
    GATE_ELU,
    GATE_SOFTSIGN,
    GATE_SOFTPLUS,
} GateFunction;

typedef struct GateActivation {
    GateFunction function;
    float alpha;
    float beta;
} GateActivation;

enum { MAX_CELL_ACTIVATIONS = 3 };

typedef struct Recurrence {
    CellKind kind;
    int gates;
    int directions;
    bool ends_reversed; // the last direction runs from the end of the sequence
    bool is_batch_first;
    bool couples_gates; // LSTM forgets as much as it takes in
    bool resets_late;   // GRU resets the product of the state, and not the state
    float clip;         // infinite for none
    float cell_clip;    // likewise
    // For each direction: of the gates, of the candidate, and of LSTM's cell state.
    GateActivation activations[2][MAX_CELL_ACTIVATIONS];
} Recurrence;

// Fails only for a node that has not passed its shape rule.
Error *recurrence_read(const Node *node, Recurrence *out_recurrence);

static inline bool recurrence_is_reversed(const Recurrence *recurrence, int direction) {
    return recurrence->ends_reversed && direction == recurrence->directions - 1;
}

// Such a GRU multiplies twice in each step: for its gates, and then for its candidate.
static inline bool recurrence_resets_early(const Recurrence *recurrence) {
    return recurrence->kind == CELL_GRU && !recurrence->resets_late;
}

// `lengths` may be NULL.
Error *recurrence_check_lengths(const int32_t *lengths, int64_t batch, int64_t steps);
