// What a comparison needs to know of a core graph as it was lowered: which values are activations, what its
// integers stand for, and where each value lies among the layers that have weights.
#pragma once

#include "driver/measure.h"
#include "graph/graph.h"

// What reads a value, once its layout and its type have been changed. A greater role hides a lesser.
typedef enum Role { ROLE_NONE, ROLE_JOINS_BRANCHES, ROLE_MEETS_WEIGHTS } Role;

typedef enum Channels { CHANNELS_UNKNOWN, CHANNELS_FIRST, CHANNELS_LAST } Channels;

typedef struct ValueFacts {
    // A float, the integers that it is quantized to, and the floats that those give are one activation. This
    // is the value that stands for them all: the integers, if there are any.
    const Value *site;
    Coding coding;
    bool is_varying;    // it depends on the inputs' contents
    bool is_unsteady;   // and so may its shape
    bool is_rearranged; // its producer only moved, padded or converted it
    int depth;          // the most layers with weights on a path from the inputs
    Role role;
    Channels channels; // where the last convolution put them
} ValueFacts;

typedef struct Outline {
    const Graph *graph;
    ValueFacts *values;
    ValueVector activations; // the sites at which a layer may end, inputs first and then in order
    bool is_quantized;
    DTypeSet dtypes; // of the values that vary
} Outline;

Outline outline_take(Arena *arena, const Graph *core);

static inline const ValueFacts *outline_facts(const Outline *outline, const Value *value) {
    return &outline->values[value->index];
}

// A layer is all the nodes since the last values for which `is_end` holds. By value index, this gives the
// node that best names the layer up to there, or NULL at an input.
const Node **outline_find_main_nodes(Arena *arena, const Outline *outline, const bool *is_end);
