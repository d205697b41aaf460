// Calibration data: a folder with a sample in each file, or one file with the samples stacked. Only one
// sample is in memory at a time.
#pragma once

#include "feed.h"
#include "stack.h"

// The rows of an array that make one input of each sample.
typedef struct Slicing {
    Stack *stack;
    int64_t rows;
    int64_t sample_count; // where it is 1, every sample has the same
} Slicing;

typedef struct Calibration {
    const char *path;
    const rabbet_graph *graph;
    int64_t count;
    Texts files; // or else:
    Stacks stacks;
    Slicing *slicings; // by input

    // Of the latest sample:
    rabbet_tensor **inputs;
    char *name;
    bool has_read;
} Calibration;

// Has the options take their samples from there, until it is closed.
Calibration *calibration_open(const char *path, const rabbet_graph *graph, rabbet_options *options);
// Accepts NULL.
void calibration_close(Calibration *calibration);
