// Which nodes of a float graph can work on integers, and which values are then rounded, to which grids.
//
// Layers with weights always can. Other ops join them only where that keeps values integer on the way from
// one layer to the next, so masks, attention and normalizations are left alone.
#pragma once

#include "graph/selection.h"
#include "quantize/outliers.h"
#include "quantize/ranges.h"

enum { LAYER_INPUT, LAYER_WEIGHTS, LAYER_BIAS };

typedef enum Role {
    ROLE_CONVOLUTION,
    ROLE_PRODUCT,
    ROLE_TABLE,      // a Gather of rows
    ROLE_ARITHMETIC, // its result has a grid of its own
    ROLE_MOVER,      // its results keep the grid of its input
} Role;

// A node, with the bias and the activation function that follow it. It is quantized as one.
typedef struct Unit {
    Role role;
    int index;
    Node *node;
    Node *last; // gives the results
    int operand_count;
    bool rounds_results; // whether or not a reader wants integers
    bool is_useful;
    bool is_calibrated; // every sample may have passed its branch by

    // Of a layer:
    int filter_axis; // of its weights
    Node *biased;    // the node that reads a constant with one element for each filter, or NULL
    int bias_slot;
    double *input_sums; // for each channel, where the bias can make up for the rounding of the weights
    int64_t input_channels;
    int64_t summed_count;
} Unit;

// A computed value that may be rounded.
typedef struct Activation {
    Value *value;
    int index;
    Unit *producer;            // may be NULL
    struct Activation *leader; // whose grid it shares, or NULL
    const Range *fixed;        // the range that the target's kernel demands, or NULL
    Statistics statistics;
    Outliers outliers;
    Grid grid;
} Activation;

typedef struct Survey {
    Arena *arena;
    Graph *graph;
    Scheme scheme;
    VECTOR(Unit *) units; // producers first
    VECTOR(Activation *) activations;
    Map activations_by_value;
} Survey;

// Of an optimized root graph, which must not change afterwards. What the selection leaves out stays in float.
Survey *survey_create(Arena *arena, Graph *graph, const Scheme *scheme, const Selection *selection,
                      NatureOf nature_of);
// Once the statistics are in.
void survey_set_grids(Survey *survey, Method method);

// NULL if the value is never rounded.
static inline Activation *survey_activation(const Survey *survey, const Value *value) {
    return map_get_address(&survey->activations_by_value, value);
}

static inline bool unit_has_weights(const Unit *unit) {
    return unit->role <= ROLE_TABLE;
}

static inline bool unit_is_layer(const Unit *unit) {
    return unit->role < ROLE_TABLE;
}

// A choice says, by the units' indices, which are quantized. This gives up those without weights that it
// leaves with no integers to work on, and lets movers follow their inputs.
void survey_settle(const Survey *survey, bool *choice);
