// Reshape and its like, which give their input's memory another name.
#include "backends/cpu/steps/kinds.h"

static bool supports(const Node *node, const char **out_reason) {
    if (!op_has(node->op, OP_VIEW))
        return false;
    return dtype_in(node->inputs[0]->tensor.dtype, DTYPES_ALL) ||
           step_refuse(out_reason, "its input is not a tensor of numbers");
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    plan_view(planner, node->outputs[0], node->inputs[0], 0);
}

const StepKind view_step = {supports, NULL, plan};
