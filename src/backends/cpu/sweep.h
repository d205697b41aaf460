// Walks a recurrent layer through time, once the input of every step has met its weights.
//
// Directions and sequences share nothing, so threads take them whole. Only when there are too few of those,
// and the weights are large, do they share each step's units and meet after it.
#pragma once

#include "backends/cpu/kernels/kernels.h"

// A layer's sizes, and where each direction's packed parameters lie, in floats.
typedef struct CellLayout {
    int64_t hidden;
    int64_t units;       // of all the gates
    int64_t gate_floats; // of one gate's panels
    int64_t panels;
    int64_t bias;
    int64_t extra; // as in CellPass
    int64_t direction_floats;
} CellLayout;

// A row for each direction, time and sequence. Strides are in floats.
typedef struct TimeRows {
    float *data;
    int64_t direction_stride;
    int64_t time_stride;
    int64_t sequence_stride;
} TimeRows;

typedef struct Sweep {
    const Kernels *kernels;
    const Recurrence *recurrence;
    CellLayout layout;
    const float *parameters;
    bool has_peepholes;
    int64_t steps;
    int64_t batch;
    const int32_t *lengths; // or NULL
    TimeRows inputs;
    TimeRows outputs;
    TimeRows initial[2]; // the hidden state and LSTM's cell; either may have no data
    TimeRows final[2];   // likewise
    float *scratch;

    // From sweep_prepare.
    CellPass passes[2];
    int64_t groups; // of sequences
    int64_t shares; // of a step's units
    bool is_threaded;
    bool looks_ahead;
} Sweep;

// Settles how the work is done, and returns the floats of scratch that it needs. No data is needed yet.
int64_t sweep_prepare(Sweep *sweep, int threads);
Error *sweep_run(const Sweep *sweep, Pool *pool);
