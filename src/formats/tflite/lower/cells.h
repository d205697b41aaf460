// What the rules for recurrent ops share: their weights and states as reals, and the walk over a sequence in
// one direction or in both.
//
// An op is hybrid if its weights are quantized and its input is not. LiteRT then rounds each row to 8 bits
// before it meets the weights, which shows in the answers, so the lowering does the same.
#pragma once

#include "formats/formulas/recurrent.h"
#include "formats/tflite/lower/rule.h"

// The scale of an input as a whole, or 1 if it has none.
float cell_scale(const Lowering *lowering, int slot);
// Symmetric weights in floating point, so that they fold however they are then stacked.
Value *cell_weights(Lowering *lowering, int slot);
// Zeros, one for each row of `weights`, if it is omitted. An integer bias counts in units of `scale`.
Value *cell_bias(Lowering *lowering, int slot, float scale, Value *weights);
// How rows are rounded for the weights in that slot.
RowRounding cell_rounding(const Lowering *lowering, int slot);

Value *cell_read_state(Lowering *lowering, int slot);
// Returns it as it is stored, though in the shape that it came in.
Value *cell_write_state(Lowering *lowering, int slot, Value *reals);

// Where one direction has its operands. A slot of 0 stands for none.
typedef struct CellSlots {
    int weights; // the first of them
    int state;   // the hidden state, which an LSTM's cell follows
    int auxiliary_weights;
    int norm_scales;
} CellSlots;

// Sets the layer's parameters, and gives those for the auxiliary input if the slots have them.
typedef Error *(*CellReader)(Lowering *lowering, const CellSlots *slots, RecurrentLayer *layer,
                             Value **out_auxiliary_weights);

typedef struct CellForm {
    CellKind kind;
    CellReader read;
    int typical_weights; // a matrix that is never omitted, counted from the first of its kind
    int auxiliary_input;
    CellSlots directions[2];
} CellForm;

Error *lower_cell_step(Lowering *lowering, const CellForm *form);
Error *lower_cell_sequence(Lowering *lowering, const CellForm *form);
Error *lower_cell_both_ways(Lowering *lowering, const CellForm *form);
