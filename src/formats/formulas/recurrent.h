// RNN and LSTM layers with more to them than the core's ops have: projection, layer normalization, any
// activation, and the rounding of quantized kernels. A layer becomes the core's op where that says the same,
// and otherwise a Loop, with the product of the inputs taken for all steps beforehand.
#pragma once

#include "ops/builder.h"
#include "ops/recurrent.h"

enum { LSTM_GATES = 4 };

// The multiples of a step within bounds, as a quantized tensor holds them. A step of 0 changes nothing.
typedef struct Grid {
    float step;
    float lowest; // in steps
    float highest;
} Grid;

// How each row is rounded to 8 bits, at a scale of its own, before it meets quantized weights.
typedef enum RowRounding { ROWS_EXACT, ROWS_SYMMETRIC, ROWS_ASYMMETRIC } RowRounding;

// "Tanh" or "Relu". Without a name, it is whatever the function builds for the code.
typedef struct CellActivation {
    const char *op_name;
    Value *(*apply)(Builder *builder, Value *value, int64_t code);
    int64_t code;
} CellActivation;

// What an LSTM in fixed point loses on its way. All zeros for one in floating point.
typedef struct CellPrecision {
    float sum_limits[LSTM_GATES]; // where each gate's sum saturates, after each of its terms
    float normalized_limit;
    Grid cell;
    Grid hidden;
    Grid projected;
} CellPrecision;

// The gates are stacked in the core's order. The width of the hidden state is the number of units, unless
// it is projected.
typedef struct RecurrentLayer {
    Value *input;         // [steps, batch, depth], or with the batch first
    Value *input_weights; // [gates * units, depth]
    Value *state_weights; // [gates * units, width]
    Value *bias;          // [gates * units]
    Value *hidden;        // [batch, width]
    bool is_batch_first;
    bool is_reversed;
    CellActivation activation; // an LSTM's gates are always sigmoids
    RowRounding state_rounding;

    // The rest is LSTM's, and all of it but the cell may be NULL or 0.
    Value *cell;            // [batch, units]
    Value *peepholes;       // [3 * units]
    Value *norm_scales;     // [4 * units]; the bias then follows the normalization
    Value *projection;      // [width, units]
    Value *projection_bias; // [width]
    float cell_clip;
    float projection_clip;
    RowRounding projection_rounding;
    CellPrecision precision;
} RecurrentLayer;

typedef struct RecurrentResults {
    Value *sequence; // the hidden state at each step, laid out as the input is
    Value *hidden;
    Value *cell;
} RecurrentResults;

RecurrentResults build_recurrent_layer(Builder *builder, const RecurrentLayer *layer);

Value *build_rounded_rows(Builder *builder, Value *rows, RowRounding rounding);
// rows * transpose(weights) + bias, which may be NULL.
Value *build_weighted(Builder *builder, Value *rows, Value *weights, Value *bias);
// From -limit to limit. A limit that is not positive changes nothing.
Value *build_limited(Builder *builder, Value *value, float limit);
// Equal parts of the last axis.
void build_gate_parts(Builder *builder, Value *stacked, int count, Value **out_parts);
