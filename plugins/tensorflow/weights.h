// Decides which of an engine's inputs are compiled in as weights, and notices when they change.
//
// TensorFlow copies a variable before it writes to it if anything else refers to its memory. So while a
// reference is held here, a value at the same address is the same value. One at another address is compared
// byte by byte, since a variable that has been read or written sparsely is copied on every read.
// An exposed variable may lie in memory that its user still writes to, so a copy of it is held instead.
#pragma once

#include "segment.h"

typedef struct Weight {
    bool is_variable; // the input is a variable's value
    bool is_exposed;
    bool is_restless; // it has changed too often, and is an ordinary input for now
    TF_Tensor *held;  // the value that is compiled in, or NULL
} Weight;

typedef struct Weights {
    Weight *inputs;
    int count;
    int64_t age; // in calls since the last change
    int strikes; // changes in a row that came too soon
    bool has_restless;
} Weights;

// Takes the call's values. Returns whether what was compiled with the earlier ones is out of date.
bool weights_update(Weights *weights, const Call *call);
// The call's value of a weight, in memory that will not change while the result lives. NULL without memory.
TF_Tensor *weight_hold(const Weight *weight, const Call *call, int index);
void weights_destroy(Weights *weights);
