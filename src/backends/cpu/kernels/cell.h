// One time step of a recurrent cell: the state times its weights, and the gates, a block of units at a time.
//
// A block is a vector's worth of units. Its weights are one panel, [state element][gate][lane], so that all
// of its gates are summed together. The panels are cut at the matrix's diagonal, which both halves keep.
// All the upper halves come first, so that either triangle is one stretch of memory.
#pragma once

#include "ops/recurrent.h"

// A GRU that resets its state before the product takes two passes, the last two.
typedef enum CellPassKind { PASS_RNN, PASS_GRU, PASS_LSTM, PASS_GRU_GATES, PASS_GRU_CANDIDATE } CellPassKind;

static inline int cell_pass_gates(CellPassKind kind) {
    return kind == PASS_LSTM ? 4 : kind == PASS_GRU ? 3 : kind == PASS_GRU_GATES ? 2 : 1;
}

static inline int64_t cell_gate_floats(int64_t hidden, int lanes) {
    return hidden * (round_up(hidden, lanes) + lanes);
}

// Rows of a matrix, one for each sequence.
typedef struct CellRows {
    float *data;
    int64_t stride;
} CellRows;

typedef struct CellPass {
    CellPassKind kind;
    const Recurrence *recurrence;
    const GateActivation *activations;
    bool is_usual;   // sigmoid gates, tanh elsewhere, and no clip, peepholes or coupling
    float cell_clip; // 0 for none
    int64_t hidden;
    const float *panels;
    const float *extra; // LSTM's peepholes or NULL; for PASS_GRU, the bias that is reset with the product

    int64_t sequences;
    CellRows inputs; // every gate's input product and bias
    CellRows previous;
    CellRows next;
    // LSTM's cell state. Between the two passes of a GRU: its update gate, and then the reset state.
    CellRows memory;

    int64_t first_block;
    int64_t blocks;
    bool descends; // the order of the blocks
} CellPass;

typedef struct CellKernels {
    // From [gate][unit][state element] at any alignment, into cell_gate_floats for each gate.
    void (*pack)(const void *weights, int gates, int64_t hidden, float *panels);
    void (*advance)(const CellPass *pass);
    // The same for all the blocks of one sequence, in a single pass, reading only half of the weights.
    //
    // When a block's turn comes, the blocks before it have their new state already. So each weight that
    // joins it to them is used twice: for this step, and for the next, whose sums wait in `carried`. That
    // step takes the blocks in the opposite order, and finds that it needs just the other weights.
    // `carried` has a float for each column of the panels, and holds nothing before the first step.
    void (*advance_ahead)(const CellPass *pass, float *carried, bool is_first);
} CellKernels;
