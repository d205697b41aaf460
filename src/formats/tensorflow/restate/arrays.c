#include "formats/tensorflow/restate/arrays.h"

bool is_early_array_op(const Node *node) {
    static const char prefix[] = "TensorArray";
    return strncmp(node->op_name, prefix, strlen(prefix)) == 0 &&
           text_equal(node->op_name + strlen(node->op_name) - 2, "V2");
}

// `origins` has, by value, the node that it has been handed on from.
static const Node *origin_at(const Node *const *origins, const Node *node, int slot) {
    return node_input(node, slot) ? origins[node->inputs[slot]->index] : NULL;
}

// The slot whose value, or whose flow, the node gives back, or -1.
static int handed_slot(const Node *node) {
    if (node_is(node, "TensorArrayWriteV2") || node_is(node, "TensorArrayScatterV2") ||
        node_is(node, "TensorArraySplitV2"))
        return node->input_count - 1;
    if (tensorflow_back_slot(node) == 0)
        return 1;
    return tensorflow_flow_role(node) != FLOW_NONE || node_is(node, "Identity") ? 0 : -1;
}

static bool is_lone(const Node *node, const char *op_name) {
    return node_is(node, op_name) && node->output_count == 1;
}

// An optimizer may have made one Const of several zeros.
static Error *check_flows(const Survey *survey, const Node *const *origins, const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        const Node *start = origin_at(origins, node, slot);
        const Node *array = start ? survey->arrays[start->index] : NULL;
        bool is_flow = is_early_array_op(node)
                           ? slot == node->input_count - 1 && origin_at(origins, node, 0) == array
                           : origin_at(origins, node, handed_slot(node)) == start;
        if (array && !is_flow)
            return error_unsupported("'%s' begins the flow of the array '%s', and cannot serve anything else",
                                     start->name, array->name);
    }
    return NULL;
}

Error *survey_early_arrays(Survey *survey) {
    const Node **origins = ARENA_ARRAY(survey->liveness.arena, const Node *, survey->graph->value_count);
    FOR_EACH_NODE (node, survey->graph) {
        const Node *origin = handed_slot(node) < 0 ? node : origin_at(origins, node, handed_slot(node));
        for (int port = 0; port < node->output_count; port++) {
            if (node->outputs[port])
                origins[node->outputs[port]->index] = origin;
        }
        if (!survey->is_needed[node->index] || !is_early_array_op(node) || node->input_count < 2)
            continue;
        const Node *array = origin_at(origins, node, 0);
        const Node *start = origin_at(origins, node, node->input_count - 1);
        if (!is_lone(array, "TensorArrayV2") || !is_lone(start, "Const"))
            return node_error(
                node,
                error_unsupported("its handle must come from a TensorArrayV2, and its flow from a Const"));
        survey->arrays[start->index] = array;
    }
    FOR_EACH_NODE (node, survey->graph) {
        if (survey->is_needed[node->index])
            TRY(node_error(node, check_flows(survey, origins, node)));
    }
    return NULL;
}
