// Hands a product or a convolution to its library, with as much of the tail as the library can fuse. A
// kernel of ours then does the rest.
#pragma once

#include "planner.h"

typedef struct LibraryCall {
    const char *name;
    Problem problem;
    Tensor left;
    Tensor right;
    int64_t bias_length; // 0 if nothing is to be fused
    int variants;        // how many of the library's suggestions to time
} LibraryCall;

void add_library_methods(Planner *planner, Methods *methods, LibraryCall call, Term *tail,
                         Tensor destination);
// What the formula adds to the part, if that is a constant vector along the last axis; otherwise NULL.
Term *bias_in(const Term *formula, const Term *part, int64_t length);
