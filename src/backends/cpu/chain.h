// A chain of elementwise operations with one result, run a cache-sized piece at a time so that only its
// inputs and its result pass through memory.
#pragma once

#include "backends/cpu/axes.h"
#include "backends/cpu/step.h"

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
    const Value *inputs[CHAIN_MAX_INPUTS]; // float32; bool, read as 0 and 1; or int32, for its bits
    int input_count;
    Link links[CHAIN_MAX_LINKS];
    int link_count;
    int slot_count;
    const Value *output; // float32 or bool
} Chain;

void chain_plan(Planner *planner, const Chain *chain);
