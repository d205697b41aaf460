// A segment compiled for one set of weights and for some shapes, with a session for each concurrent call.
#pragma once

#include "weights.h"

typedef struct Build Build;

// It takes the call's shapes, and those that `earlier` takes, which may be NULL. A build that Rabbet could
// not compile is kept like any other, so that the failure is remembered. NULL only without memory.
Build *build_create(const Segment *segment, const Weights *weights, const Build *earlier, const Call *call);
Build *build_retain(Build *build);
void build_release(Build *build);

bool build_has_failed(const Build *build);
// Whether it is compiled for the ranks of the call's inputs, or for their sizes too.
bool build_takes_ranks(const Build *build, const Call *call);
bool build_takes_shapes(const Build *build, const Call *call);
// Makes the call's outputs, or returns false and leaves some unmade. Safe from many threads at once.
bool build_run(Build *build, Call *call);
