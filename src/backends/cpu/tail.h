// The tail of a step: the bias, residual and activation that follow a node whose last axis is channels,
// claimed from the graph and turned into an Epilogue.
#pragma once

#include "backends/cpu/step.h"

// Whether the node is an activation of its first input, in float32, with constant parameters that are the
// same for every element.
bool activation_of_node(const Node *node, Activation *out_activation);

typedef struct Tail {
    Epilogue epilogue;     // all but the residual's address
    const Value *sums;     // the result of the step's own node
    const Value *residual; // or NULL
    const Value *output;   // the result of the last node claimed
} Tail;

// Claims what can follow `sums`. `bias` is NULL, or the node's own for each channel, which may be added to.
Tail tail_compile(Compiler *compiler, const Value *sums, int64_t channels, float *bias);

// Whether the residual has turned out to have another shape than the sums, so that tail_plan_end has work.
bool tail_broadcasts(const Planner *planner, const Tail *tail);

// Call these before and after adding the jobs that compute the sums. The first sets a job's epilogue, and
// binds its output, a dense matrix.
void tail_plan_begin(Planner *planner, const Tail *tail, Epilogue *epilogue, float **output);
void tail_plan_end(Planner *planner, const Tail *tail, float *const *output);
