// Runs a series of layers a few rows at a time, so that what passes between them stays in the cache.
//
// Each layer but the last writes into a ring of rows that belongs to the thread. A band of the last layer's
// rows draws from the others just the rows that are new, so only the rows where two threads meet are
// computed twice.
#pragma once

#include "backends/cpu/layers/layer.h"

enum { MOST_BANDED_LAYERS = 6 };

// A job that runs one layer or several. The step binds the input, the epilogues and the output.
typedef struct Bands {
    int count;
    Layer *layers[MOST_BANDED_LAYERS];
    Epilogue epilogues[MOST_BANDED_LAYERS];
    const float *input;
    float *output;
    float *row_sums; // or NULL: for each row of the output, the sum of its pixels

    int64_t band_rows;
    int64_t tasks;
    size_t ring_offsets[MOST_BANDED_LAYERS];
    WorkerScratch scratch;
} Bands;

// Whether so many bytes are too many to stay in the cache from one layer to the next.
bool bands_would_spill(const Kernels *kernels, double bytes);
// Whether a layer had better read its input from a ring.
bool bands_pay(const Planner *planner, const Layer *reader);

// Adds the job. None of the layers is empty. If it `sums_rows`, the last has no third axis.
void bands_plan(Planner *planner, Bands *bands, bool sums_rows);
// Adds the job that turns the row sums into each image's mean.
void bands_plan_mean(Planner *planner, Bands *bands, const Value *mean);
