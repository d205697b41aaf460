#include "formats/tensorflow/sinks.h"

// Only the sinks of the best kind that a graph has are its outputs.
typedef enum Worth { WORTH_NOTHING, WORTH_LITTLE, WORTH_MUCH } Worth;

static bool has_prefix(const Node *node, const char *const *prefixes, int count) {
    for (int i = 0; i < count; i++) {
        if (strncmp(node->op_name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

static bool is_housekeeping(const Node *node) {
    static const char *const prefixes[] = {"Apply",
                                           "Assign",
                                           "HashTable",
                                           "Initialize",
                                           "IsVariableInitialized",
                                           "LookupTableImport",
                                           "Print",
                                           "ResourceApply",
                                           "ResourceScatter",
                                           "Restore",
                                           "Save",
                                           "ShardedFilename",
                                           "VarHandleOp",
                                           "VarIsInitializedOp"};
    return has_prefix(node, prefixes, COUNT_OF(prefixes)) || strstr(node->op_name, "Summary") ||
           node->runs_back || node_int_or(node, "T", RABBET_UNDEFINED) == RABBET_STRING;
}

// What TensorFlow adds beside variables, conditions and loops, whether it is used or not.
static bool is_left_over(const Node *node) {
    static const char *const prefixes[] = {"Const",          "Exit",   "PlaceholderWithDefault",
                                           "ReadVariableOp", "Switch", "Variable"};
    const Node *source = node_is(node, "Identity") && node_input(node, 0) ? node->inputs[0]->producer : NULL;
    if (source)
        return node_is(source, "Switch") || node_is(source, "VariableV2");
    return has_prefix(node, prefixes, COUNT_OF(prefixes));
}

static Worth worth_of(const Node *node, const bool *is_awaited) {
    if (node->output_count == 0 || is_housekeeping(node))
        return WORTH_NOTHING;
    for (int port = 0; port < node->output_count; port++) {
        if (node->outputs[port]->uses)
            return WORTH_NOTHING;
    }
    return is_awaited[node->index] || is_left_over(node) ? WORTH_LITTLE : WORTH_MUCH;
}

// The later outputs of some ops serve only training or control flow.
static int useful_port_count(const Node *node) {
    return strstr(node->op_name, "FusedBatchNorm") || node_is(node, "Merge") ? 1 : node->output_count;
}

void tensorflow_output_sinks(Graph *graph, Arena *scratch) {
    bool *is_awaited = ARENA_ARRAY(scratch, bool, graph->node_count);
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->control_inputs.count; i++)
            is_awaited[node->control_inputs.items[i]->index] = true;
    }
    for (Worth worth = WORTH_MUCH; worth > WORTH_NOTHING && graph->outputs.count == 0; worth--) {
        FOR_EACH_NODE (node, graph) {
            int count = worth_of(node, is_awaited) == worth ? useful_port_count(node) : 0;
            for (int port = 0; port < count; port++)
                graph_add_output(graph, node->outputs[port]->name, node->outputs[port]);
        }
    }
}
