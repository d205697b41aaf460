#include "formats/tensorflow/sinks.h"

#include "formats/tensorflow/ports.h"
#include "formats/tensorflow/records.h"

// Only the sinks of the best kind that a graph has are its outputs.
typedef enum Worth { WORTH_NOTHING, WORTH_LITTLE, WORTH_MUCH } Worth;

bool tensorflow_is_housekeeping(const TensorflowNode *node) {
    static const char *const prefixes[] = {"Apply",
                                           "Assign",
                                           "DisableCopyOnRead",
                                           "HashTable",
                                           "Initialize",
                                           "IsVariableInitialized",
                                           "LookupTableImport",
                                           "MergeV2Checkpoints",
                                           "NoOp",
                                           "Print",
                                           "ResourceApply",
                                           "ResourceScatter",
                                           "ResourceSparseApply",
                                           "Restore",
                                           "Save",
                                           "ShardedFilename",
                                           "SparseApply",
                                           "VarHandleOp",
                                           "VarIsInitializedOp"};
    const TensorflowAttribute *type = tensorflow_find_attribute(node, "T");
    return tensorflow_op_begins(node->op, prefixes, COUNT_OF(prefixes)) || strstr(node->op, "Summary") ||
           (type && tensorflow_dtype(type->type) == RABBET_STRING);
}

// What TensorFlow adds beside variables, conditions and loops, whether it is used or not.
static bool is_left_over(const Node *node) {
    static const char *const prefixes[] = {"Const",          "Exit",   "PlaceholderWithDefault",
                                           "ReadVariableOp", "Switch", "Variable"};
    const Node *source = node_is(node, "Identity") && node_input(node, 0) ? node->inputs[0]->producer : NULL;
    if (source)
        return node_is(source, "Switch") || node_is(source, "VariableV2");
    return tensorflow_op_begins(node->op_name, prefixes, COUNT_OF(prefixes));
}

static Worth worth_of(const Node *node, const bool *is_awaited, const bool *is_fed) {
    if (node->output_count == 0 || node->runs_back || tensorflow_is_housekeeping(tensorflow_proto_of(node)))
        return WORTH_NOTHING;
    for (int port = 0; port < node->output_count; port++) {
        for (const Use *use = node->outputs[port]->uses; use; use = use->next) {
            if (use->node)
                return WORTH_NOTHING;
        }
    }
    return is_awaited[node->index] || !is_fed[node->index] || is_left_over(node) ? WORTH_LITTLE : WORTH_MUCH;
}

// The later outputs of some ops serve only training or control flow.
static int useful_port_count(const Node *node) {
    return strstr(node->op_name, "FusedBatchNorm") || node_is(node, "Merge") ? 1 : node->output_count;
}

ValueVector tensorflow_find_sinks(const Graph *graph, Arena *arena) {
    ValueVector sinks = {0};
    bool *is_awaited = ARENA_ARRAY(arena, bool, graph->node_count);
    bool *is_fed = ARENA_ARRAY(arena, bool, graph->node_count); // it depends on an input
    FOR_EACH_NODE (node, graph) {
        is_fed[node->index] = graph->inputs.count == 0;
        for (int slot = 0; slot < node->input_count; slot++) {
            const Node *producer = node->inputs[slot]->producer;
            is_fed[node->index] |= !producer || producer->runs_back || is_fed[producer->index];
        }
        for (int i = 0; i < node->control_inputs.count; i++) {
            is_awaited[node->control_inputs.items[i]->index] = true;
            is_fed[node->index] |= is_fed[node->control_inputs.items[i]->index];
        }
    }
    for (Worth worth = WORTH_MUCH; worth > WORTH_NOTHING && sinks.count == 0; worth--) {
        FOR_EACH_NODE (node, graph) {
            int count = worth_of(node, is_awaited, is_fed) == worth ? useful_port_count(node) : 0;
            for (int port = 0; port < count; port++)
                VECTOR_PUSH(arena, &sinks, node->outputs[port]);
        }
    }
    return sinks;
}
