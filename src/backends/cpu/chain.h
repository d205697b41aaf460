// A chain of elementwise operations with one result, run a cache-sized piece at a time so that only its
// inputs and its result pass through memory.
#pragma once

#include "backends/cpu/axes.h"
#include "backends/cpu/quantized.h"

enum { CHAIN_MAX_INPUTS = AXES_MAX_OPERANDS, CHAIN_MAX_LINKS = 16 };

// Operands and results are slots: first one for each input, then those for values along the way.
typedef struct Link {
    bool is_activation;
    Activation activation;
    Formula formula;
    int arity;
    int operands[FORMULA_MAX_OPERANDS];
    int result;
} Link;

typedef struct Chain {
    // Float32; bool, read as 0 and 1; int32, for its bits; or bytes, which are dequantized.
    const Value *inputs[CHAIN_MAX_INPUTS];
    QuantizedInput quantized[CHAIN_MAX_INPUTS]; // for those that are bytes
    int input_count;
    Link links[CHAIN_MAX_LINKS];
    int link_count;
    int slot_count;
    const Value *output; // float32, bool, or bytes with this scale and rounder
    float scale;
    Rounder rounder;
} Chain;

void chain_plan(Planner *planner, const Chain *chain);
