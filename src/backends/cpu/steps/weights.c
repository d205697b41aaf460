// Quantized weights that no step has packed. They are expanded once, and then read like a constant.
#include "ops/weights.h"

#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"

typedef struct Expanded {
    const Value *value;
    const void *data;
} Expanded;

static bool supports(const Node *node, const char **out_reason) {
    return node_is(node, "DequantizeLinear") && match_quantized_weights(node->outputs[0]) &&
           step_takes_float32(node->outputs[0], out_reason);
}

static const void *compile(Compiler *compiler, const Node *node) {
    Expanded *expanded = ARENA_NEW(compiler->arena, Expanded);
    *expanded = (Expanded){node->outputs[0], weights_read(node->outputs[0], compiler->arena)->data};
    return expanded;
}

static void plan(Planner *planner, const void *compiled) {
    const Expanded *expanded = compiled;
    plan_constant(planner, expanded->value, expanded->data);
}

const StepKind weights_step = {supports, compile, plan};
