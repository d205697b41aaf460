// Computes a float16 graph's layers in float32, for processors that have no arithmetic in float16.
//
// Each layer goes between Casts. Whatever reads such a layer is widened too, and then reads its result as it
// was before rounding, so Casts remain only at the edges. Roundings that the model asks for itself stay.
#include "passes/pass.h"
#include "passes/rewrite.h"

static const char *const layers[] = {
    "Attention",
    "AveragePool",
    "Conv",
    "ConvTranspose",
    "GRU",
    "Gemm",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "GroupNormalization",
    "InstanceNormalization",
    "LSTM",
    "LayerNormalization",
    "MatMul",
    "MaxPool",
    "RMSNormalization",
    "RNN",
    "Resize",
    "Softmax",
    NULL,
};

// Their results depend on the very type of their inputs.
static const char *const exceptions[] = {"BitCast", "DequantizeLinear", "QuantizeLinear", NULL};

static bool is_half(const Value *value) {
    return value && value->tensor.dtype == RABBET_FLOAT16;
}

// The values from `first_new` on are this pass's own.
static Value *before_rounding(const Value *value, int first_new) {
    bool is_rounded = is_half(value) && value->index >= first_new && node_is(value->producer, "Cast");
    return is_rounded ? value->producer->inputs[0] : NULL;
}

static bool should_widen(const Node *node, int first_new) {
    if (node->regions.count > 0 || node_is_one_of(node, exceptions))
        return false;
    for (int slot = 0; slot < node->input_count; slot++) {
        if (before_rounding(node->inputs[slot], first_new))
            return true;
    }
    return is_half(node_input(node, 0)) && node_is_one_of(node, layers);
}

static bool widen(Node *node, int first_new, Arena *scratch) {
    Builder builder = builder_before(node);
    Value **inputs = ARENA_ARRAY(scratch, Value *, node->input_count);
    Value **outputs = ARENA_ARRAY(scratch, Value *, node->output_count);
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *input = node->inputs[slot];
        inputs[slot] = before_rounding(input, first_new);
        if (!inputs[slot])
            inputs[slot] = is_half(input) ? build_cast(&builder, input, RABBET_FLOAT32) : input;
    }
    build_op(&builder, node->op, node_attributes(node), (ValueList){inputs, node->input_count},
             node->output_count, outputs);
    for (int port = 0; port < node->output_count; port++) {
        const Tensor *old = &node->outputs[port]->tensor;
        if (old->item_dtype != outputs[port]->tensor.item_dtype)
            builder_fail(&builder, error_unsupported("a list cannot be cast"));
        outputs[port] = build_cast(&builder, outputs[port], old->dtype);
    }
    return rewrite_outputs(&builder, node, outputs);
}

bool widen_halves(Graph *graph, const PassOptions *options) {
    if (!options->widens_halves)
        return false;
    Arena *scratch = arena_child(graph->arena);
    int first_new = graph->value_count;
    bool has_changed = false;
    FOR_EACH_NODE (node, graph) {
        if (should_widen(node, first_new))
            has_changed |= widen(node, first_new, scratch);
    }
    arena_destroy(scratch);
    return has_changed;
}
