// A plan is all that follows from a stage's keys: the shapes, the arithmetic on them, each engine's own
// plan, and where every value lies in the workspace.
#pragma once

#include "runtime/session.h"

typedef struct PlannedOutput {
    Tensor tensor;
    size_t offset; // in the workspace, unless the value is pooled or a view
} PlannedOutput;

typedef struct PlannedStep {
    PlannedOutput *outputs;
    void *engine_plan;
    size_t scratch_offset;
} PlannedStep;

struct Plan {
    Arena *arena;
    bool is_complete;
    Tensor *keys;           // these four run parallel to the stage's keys,
    Tensor *planned_values; // planned values,
    PlannedStep *steps;     // steps
    double *flops;          // and nodes
    size_t workspace_bytes[MAX_DEVICES];
};

// The plan for the keys as they now are in the frame: from the cache, or made in place of the one that has
// gone unused the longest.
Error *plan_find(Frame *frame, int stage, const Plan **out_plan);
