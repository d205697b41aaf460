#include "driver/outline.h"

#include <math.h>

#include "ops/groups.h"

static bool only_rearranges(const Node *node) {
    return node_is_conversion(node) || op_has(node->op, OP_VIEW) ||
           node_is_any(node, "Transpose", "Pad", "Cast");
}

static bool is_varying(const Outline *outline, const Value *value) {
    return value && outline_facts(outline, value)->is_varying;
}

static bool has_weights(const Outline *outline, const Node *node) {
    return node_is_any(node, "Conv", "ConvTranspose", "MatMul", "Gemm") &&
           is_varying(outline, node->inputs[0]) != is_varying(outline, node->inputs[1]);
}

// ---- Integers ----

static Coding coding_of(const Node *node) {
    if (!node_has_scaling(node))
        return (Coding){0};
    Scaling scaling = scaling_of(node);
    if (scaling.count != 1 || !dtype_in(scaling.dtype, DTYPES_INTEGER | DTYPE(INT4) | DTYPE(UINT4)))
        return (Coding){0};
    double scale = scaling_scale(&scaling, 0);
    return (Coding){isfinite(scale) ? scale : 0, (double)scaling_zero_point(&scaling, 0),
                    dtype_lowest(scaling.dtype), dtype_highest(scaling.dtype)};
}

static bool keeps_scale(const Node *node) {
    return op_has(node->op, OP_VIEW) || op_has(node->op, OP_MOVES_DATA) ||
           node_is_any(node, "MaxPool", "Pad", "Resize");
}

static void offer_coding(Outline *outline, const Value *value, Coding coding) {
    if (outline->values[value->index].coding.scale == 0)
        outline->values[value->index].coding = coding;
}

static void find_grids(Outline *outline) {
    FOR_EACH_NODE (node, outline->graph) {
        outline->is_quantized |= node_is_conversion(node);
        if (node_is(node, "QuantizeLinear"))
            offer_coding(outline, node->outputs[0], coding_of(node));
    }
    FOR_EACH_NODE_BACKWARDS (node, outline->graph) {
        if (node_is(node, "DequantizeLinear"))
            offer_coding(outline, node->inputs[0], coding_of(node));
        else if (keeps_scale(node) && node->inputs[0]->tensor.dtype == node->outputs[0]->tensor.dtype)
            offer_coding(outline, node->inputs[0], outline_facts(outline, node->outputs[0])->coding);
    }
    FOR_EACH_NODE (node, outline->graph) {
        for (int port = 0; port < node->output_count && keeps_scale(node); port++) {
            if (node->inputs[0]->tensor.dtype == node->outputs[port]->tensor.dtype)
                offer_coding(outline, node->outputs[port], outline_facts(outline, node->inputs[0])->coding);
        }
    }
}

static const Value *site_of(const Value *value) {
    const Node *dequantize = match_dequantize(value);
    if (dequantize && coding_of(dequantize).scale != 0)
        return dequantize->inputs[0];
    const Node *quantize = match_quantize(value);
    return quantize && coding_of(quantize).scale != 0 ? quantize->outputs[0] : value;
}

// ---- Places ----

static Channels channels_after(const Node *node, Channels before) {
    if (node_is_any(node, "Conv", "ConvTranspose"))
        return node_int(node, "channels_last") ? CHANNELS_LAST : CHANNELS_FIRST;
    return node_is(node, "Transpose") || op_has(node->op, OP_VIEW) ? CHANNELS_UNKNOWN : before;
}

static void describe_outputs(Outline *outline, const Node *node) {
    ValueFacts merged = {.is_unsteady = op_has(node->op, OP_DATA_DEPENDENT)};
    for (int slot = 0; slot < node->input_count; slot++) {
        if (!node->inputs[slot])
            continue;
        const ValueFacts *input = outline_facts(outline, node->inputs[slot]);
        merged.is_unsteady |= input->is_unsteady;
        if (!op_has(node->op, OP_READS_SHAPE_ONLY)) {
            merged.is_varying |= input->is_varying;
            merged.depth = MAX(merged.depth, input->depth);
            merged.channels = MAX(merged.channels, input->channels);
        }
    }
    merged.channels = channels_after(node, merged.channels);
    merged.depth += has_weights(outline, node);
    merged.is_rearranged = node_is_conversion(node) ? outline_facts(outline, node->inputs[0])->is_rearranged
                                                    : only_rearranges(node);
    for (int port = 0; port < node->output_count; port++) {
        const Value *output = node->outputs[port];
        merged.site = site_of(output);
        merged.coding = outline_facts(outline, output)->coding;
        outline->values[output->index] = merged;
    }
}

// Branches of one depth may be a single op spelled out, as x * sigmoid(x) is.
static bool joins_branches(const Outline *outline, const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (is_varying(outline, input) &&
            outline_facts(outline, input)->depth != outline_facts(outline, node->outputs[0])->depth)
            return true;
    }
    return false;
}

static Role role_of_inputs(const Outline *outline, const Node *node) {
    if (has_weights(outline, node))
        return ROLE_MEETS_WEIGHTS;
    if (only_rearranges(node))
        return outline_facts(outline, node->outputs[0])->role;
    return node->output_count > 0 && !op_has(node->op, OP_READS_SHAPE_ONLY) && joins_branches(outline, node)
               ? ROLE_JOINS_BRANCHES
               : ROLE_NONE;
}

static void find_roles(Outline *outline) {
    FOR_EACH_NODE_BACKWARDS (node, outline->graph) {
        Role role = role_of_inputs(outline, node);
        for (int slot = 0; slot < node->input_count; slot++) {
            ValueFacts *input = node->inputs[slot] ? &outline->values[node->inputs[slot]->index] : NULL;
            if (input)
                input->role = MAX(input->role, role);
        }
    }
}

// An integer kernel never makes the float that comes before its activation.
static bool is_inside_group(const Value *value) {
    const Node *reader = value_sole_reader(value);
    return node_is_any(reader, "Relu", "Clip") && match_quantize(reader->outputs[0]) && value->producer &&
           dtype_is_float(value->tensor.dtype);
}

static void consider(Arena *arena, Outline *outline, Value *value) {
    const ValueFacts *facts = outline_facts(outline, value);
    if (!facts->is_varying || !value->uses)
        return;
    outline->dtypes |= (DTypeSet)1 << value->tensor.dtype;
    bool is_real = dtype_in(value->tensor.dtype, DTYPES_FLOAT) || facts->coding.scale != 0;
    if (is_real && facts->site == value && !facts->is_unsteady && !is_inside_group(value))
        VECTOR_PUSH(arena, &outline->activations, value);
}

Outline outline_take(Arena *arena, const Graph *core) {
    Outline outline = {core, ARENA_ARRAY(arena, ValueFacts, core->value_count)};
    find_grids(&outline);
    for (int i = 0; i < core->inputs.count; i++) {
        Value *input = core->inputs.items[i];
        outline.values[input->index].is_varying = true;
        outline.values[input->index].site = site_of(input);
        if (i < graph_visible_input_count(core))
            consider(arena, &outline, input);
    }
    FOR_EACH_NODE (node, core) {
        describe_outputs(&outline, node);
        for (int port = 0; port < node->output_count; port++)
            consider(arena, &outline, node->outputs[port]);
    }
    find_roles(&outline);
    return outline;
}

// ---- Layers ----

static int importance(const Outline *outline, const Node *node) {
    if (!node)
        return 0;
    if (has_weights(outline, node))
        return 4;
    if (node_is_conversion(node))
        return 1;
    return only_rearranges(node) ? 2 : 3;
}

const Node **outline_find_main_nodes(Arena *arena, const Outline *outline, const bool *is_end) {
    const Node **main_nodes = ARENA_ARRAY(arena, const Node *, outline->graph->value_count);
    FOR_EACH_NODE (node, outline->graph) {
        const Node *best = node;
        for (int slot = node->input_count - 1; slot >= 0; slot--) {
            const Value *input = node->inputs[slot];
            if (is_varying(outline, input) && !is_end[input->index] &&
                importance(outline, main_nodes[input->index]) >= importance(outline, best))
                best = main_nodes[input->index];
        }
        for (int port = 0; port < node->output_count; port++)
            main_nodes[node->outputs[port]->index] = best;
    }
    return main_nodes;
}
