#include "formats/tensorflow/parts.h"

#include "formats/tensorflow/liveness.h"
#include "graph/cut.h"

typedef struct Checker {
    Liveness liveness;
    bool *is_inside; // by node index
} Checker;

static Error *check_edge(const Checker *checker, const Node *from, const Node *to,
                         const Condition *condition) {
    if (!condition || checker->is_inside[from->index] == checker->is_inside[to->index])
        return NULL;
    return error_unsupported("a part cannot end between '%s' and '%s', inside a condition or a loop",
                             from->name, to->name);
}

static Error *check_inputs(const Checker *checker, const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (input->producer)
            TRY(check_edge(checker, input->producer, node, checker->liveness.of_value[input->index]));
    }
    for (int i = 0; i < node->control_inputs.count; i++) {
        const Node *earlier = node->control_inputs.items[i];
        if (tensorflow_flow_role(earlier) != FLOW_EXIT)
            TRY(check_edge(checker, earlier, node, checker->liveness.of_node[earlier->index]));
    }
    return NULL;
}

Error *tensorflow_check_part(const Model *whole, const NodeVector *nodes, Arena *scratch) {
    const Graph *graph = whole->graph;
    Checker checker = {.is_inside = ARENA_ARRAY(scratch, bool, graph->node_count)};
    bool has_flow = false;
    for (int i = 0; i < nodes->count; i++) {
        checker.is_inside[nodes->items[i]->index] = true;
        has_flow |= tensorflow_flow_role(nodes->items[i]) != FLOW_NONE;
    }
    if (!has_flow)
        return NULL;
    TRY(liveness_find(scratch, graph, false, &checker.liveness));
    const bool *is_needed = graph_find_needed(graph, scratch);
    FOR_EACH_NODE (node, graph) {
        if (is_needed[node->index])
            TRY(check_inputs(&checker, node));
    }
    return NULL;
}
