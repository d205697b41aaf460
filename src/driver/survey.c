#include "driver/survey.h"

#include <math.h>

#include "ops/groups.h"

static bool only_rearranges(const Node *node) {
    return node_is_conversion(node) || op_has(node->op, OP_VIEW) ||
           node_is_any(node, "Transpose", "Pad", "Cast");
}

static bool is_varying(const Survey *survey, const Value *value) {
    return value && survey_facts(survey, value)->is_varying;
}

static bool has_weights(const Survey *survey, const Node *node) {
    return node_is_any(node, "Conv", "ConvTranspose", "MatMul", "Gemm") &&
           is_varying(survey, node->inputs[0]) != is_varying(survey, node->inputs[1]);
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

static void offer_coding(Survey *survey, const Value *value, Coding coding) {
    if (survey->values[value->index].coding.scale == 0)
        survey->values[value->index].coding = coding;
}

static void find_grids(Survey *survey) {
    FOR_EACH_NODE (node, survey->graph) {
        survey->is_quantized |= node_is_conversion(node);
        if (node_is(node, "QuantizeLinear"))
            offer_coding(survey, node->outputs[0], coding_of(node));
    }
    FOR_EACH_NODE_BACKWARDS (node, survey->graph) {
        if (node_is(node, "DequantizeLinear"))
            offer_coding(survey, node->inputs[0], coding_of(node));
        else if (keeps_scale(node) && node->inputs[0]->tensor.dtype == node->outputs[0]->tensor.dtype)
            offer_coding(survey, node->inputs[0], survey_facts(survey, node->outputs[0])->coding);
    }
    FOR_EACH_NODE (node, survey->graph) {
        for (int port = 0; port < node->output_count && keeps_scale(node); port++) {
            if (node->inputs[0]->tensor.dtype == node->outputs[port]->tensor.dtype)
                offer_coding(survey, node->outputs[port], survey_facts(survey, node->inputs[0])->coding);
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

static void describe_outputs(Survey *survey, const Node *node) {
    ValueFacts merged = {.is_unsteady = op_has(node->op, OP_DATA_DEPENDENT)};
    for (int slot = 0; slot < node->input_count; slot++) {
        if (!node->inputs[slot])
            continue;
        const ValueFacts *input = survey_facts(survey, node->inputs[slot]);
        merged.is_unsteady |= input->is_unsteady;
        if (!op_has(node->op, OP_READS_SHAPE_ONLY)) {
            merged.is_varying |= input->is_varying;
            merged.depth = MAX(merged.depth, input->depth);
            merged.channels = MAX(merged.channels, input->channels);
        }
    }
    merged.channels = channels_after(node, merged.channels);
    merged.depth += has_weights(survey, node);
    merged.is_rearranged = node_is_conversion(node) ? survey_facts(survey, node->inputs[0])->is_rearranged
                                                    : only_rearranges(node);
    for (int port = 0; port < node->output_count; port++) {
        const Value *output = node->outputs[port];
        merged.site = site_of(output);
        merged.coding = survey_facts(survey, output)->coding;
        survey->values[output->index] = merged;
    }
}

// Branches of one depth may be a single op spelled out, as x * sigmoid(x) is.
static bool joins_branches(const Survey *survey, const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (is_varying(survey, input) &&
            survey_facts(survey, input)->depth != survey_facts(survey, node->outputs[0])->depth)
            return true;
    }
    return false;
}

static Role role_of_inputs(const Survey *survey, const Node *node) {
    if (has_weights(survey, node))
        return ROLE_MEETS_WEIGHTS;
    if (only_rearranges(node))
        return survey_facts(survey, node->outputs[0])->role;
    return node->output_count > 0 && !op_has(node->op, OP_READS_SHAPE_ONLY) && joins_branches(survey, node)
               ? ROLE_JOINS_BRANCHES
               : ROLE_NONE;
}

static void find_roles(Survey *survey) {
    FOR_EACH_NODE_BACKWARDS (node, survey->graph) {
        Role role = role_of_inputs(survey, node);
        for (int slot = 0; slot < node->input_count; slot++) {
            ValueFacts *input = node->inputs[slot] ? &survey->values[node->inputs[slot]->index] : NULL;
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

static void consider(Arena *arena, Survey *survey, Value *value) {
    const ValueFacts *facts = survey_facts(survey, value);
    if (!facts->is_varying || !value->uses)
        return;
    survey->dtypes |= (DTypeSet)1 << value->tensor.dtype;
    bool is_real = dtype_in(value->tensor.dtype, DTYPES_FLOAT) || facts->coding.scale != 0;
    if (is_real && facts->site == value && !facts->is_unsteady && !is_inside_group(value))
        VECTOR_PUSH(arena, &survey->activations, value);
}

Survey survey_take(Arena *arena, const Graph *core) {
    Survey survey = {core, ARENA_ARRAY(arena, ValueFacts, core->value_count)};
    find_grids(&survey);
    for (int i = 0; i < core->inputs.count; i++) {
        Value *input = core->inputs.items[i];
        survey.values[input->index].is_varying = true;
        survey.values[input->index].site = site_of(input);
        if (i < graph_visible_input_count(core))
            consider(arena, &survey, input);
    }
    FOR_EACH_NODE (node, core) {
        describe_outputs(&survey, node);
        for (int port = 0; port < node->output_count; port++)
            consider(arena, &survey, node->outputs[port]);
    }
    find_roles(&survey);
    return survey;
}

// ---- Layers ----

static int importance(const Survey *survey, const Node *node) {
    if (!node)
        return 0;
    if (has_weights(survey, node))
        return 4;
    if (node_is_conversion(node))
        return 1;
    return only_rearranges(node) ? 2 : 3;
}

const Node **survey_find_main_nodes(Arena *arena, const Survey *survey, const bool *is_end) {
    const Node **main_nodes = ARENA_ARRAY(arena, const Node *, survey->graph->value_count);
    FOR_EACH_NODE (node, survey->graph) {
        const Node *best = node;
        for (int slot = node->input_count - 1; slot >= 0; slot--) {
            const Value *input = node->inputs[slot];
            if (is_varying(survey, input) && !is_end[input->index] &&
                importance(survey, main_nodes[input->index]) >= importance(survey, best))
                best = main_nodes[input->index];
        }
        for (int port = 0; port < node->output_count; port++)
            main_nodes[node->outputs[port]->index] = best;
    }
    return main_nodes;
}
