// Reports the time of each kernel to a session's profiler, in the names of the user's model.
// Without a profiler, these do nothing.
#pragma once

#include "base/clock.h"
#include "runtime/plan.h"

// What stands behind the rabbet_call that an engine is given.
typedef struct EngineCall {
    rabbet_call call; // first, so that one is the other
    Frame *frame;
    const Plan *plan;
    const Step *step;
    bool has_reported;
} EngineCall;

static inline double profile_start(const Session *session) {
    return session->profiler.report ? clock_seconds() : 0;
}

void profile_kernel(Session *session, const OpCall *call, double start);
void profile_copy(Session *session, const Device *device, double start);
// Runs the engine, which reports its own kernels or else is timed as a whole.
Error *profile_engine(EngineCall *call, void *engine_plan);
