// Runs a routine: finds each stage's plan, and carries out its steps.
#pragma once

#include "runtime/session.h"

// The frame's data holds the graph's inputs, which it consumes. It leaves the outputs in `results`, each
// with a buffer, for the caller to release.
Error *frame_run(Frame *frame);
