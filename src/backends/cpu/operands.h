// Questions that many steps ask about a node's operands.
#pragma once

#include "backends/cpu/step.h"
#include "ops/transpose.h"

// For `supports`: whether the value is in float32. An omitted one passes.
static inline bool step_takes_float32(const Value *value, const char **out_reason) {
    return !value || value->tensor.dtype == RABBET_FLOAT32 || step_refuse(out_reason, "it is not in float32");
}

static inline bool step_takes_whole_bytes(const Value *value, const char **out_reason) {
    return dtype_in(value->tensor.dtype, DTYPES_WHOLE_BYTES) ||
           step_refuse(out_reason, "its elements do not fill whole bytes");
}

// The attribute `axis` counted from the front, once the shape rule has checked it against the rank.
static inline int node_axis(const Node *node, int rank) {
    return axis_from_front(node_int(node, "axis"), rank);
}

// The node's inputs as the plan knows them, for the functions in ops/ that read a call. It has no outputs.
static inline OpCall plan_op_call(const Planner *planner, const Node *node) {
    const Tensor **inputs = ARENA_ARRAY(planner->arena, const Tensor *, node->input_count);
    for (int slot = 0; slot < node->input_count; slot++)
        inputs[slot] = node->inputs[slot] ? plan_tensor(planner, node->inputs[slot]) : NULL;
    return (OpCall){node, inputs, node->input_count, .scratch = planner->arena};
}
