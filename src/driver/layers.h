// Comparing two models layer by layer, in two runs of each however many layers they have.
//
// The first runs bring out the activations, which are paired by name, or else by their place among the layers
// with weights. That gives the accumulated errors. For the second runs both graphs are cut at every pair, and
// both are fed the reference's value there, as the other model can hold it. So whatever differs at the next
// pair was added on the way.
#pragma once

#include "driver/probe.h"

// An input or an output of each side's outlined graph, known to correspond.
typedef struct EndPair {
    const Value *reference;
    const Value *other;
} EndPair;

typedef VECTOR(EndPair) EndPairs;

Error *layers_compare(Arena *arena, const Side *reference, const Side *other, const EndPairs *ends,
                      Differences *out_layers);
