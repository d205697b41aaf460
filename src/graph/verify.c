#include "graph/verify.h"

#define EXPECT(condition, ...)                  \
    do {                                        \
        if (!(condition))                       \
            return error_internal(__VA_ARGS__); \
    } while (0)

typedef struct Verifier {
    const Graph *graph;
    bool *is_defined; // by value
    bool *is_visited; // by node
} Verifier;

static Error *define(Verifier *verifier, const Value *value) {
    EXPECT(value->graph == verifier->graph, "'%s' belongs to another graph", value->name);
    EXPECT(!verifier->is_defined[value->index], "'%s' is defined twice", value->name);
    verifier->is_defined[value->index] = true;
    for (const Use *use = value->uses; use; use = use->next) {
        const Value *read =
            use->node ? use->node->inputs[use->slot] : verifier->graph->outputs.items[use->slot].value;
        EXPECT(read == value && !(use->node && use->node->is_removed), "'%s' has a stale use", value->name);
    }
    return shape_check(value_shape(value));
}

static Error *verify_use(const Verifier *verifier, const Value *value, const Use *use) {
    EXPECT(value->graph == verifier->graph, "it reads '%s' from another graph", value->name);
    EXPECT(verifier->is_defined[value->index] || (value->producer && value->producer->runs_back),
           "it reads '%s' before that is defined", value->name);
    EXPECT(use->link && *use->link == use, "its use of '%s' is not recorded", value->name);
    return NULL;
}

static Error *verify_regions(const Node *node) {
    EXPECT(node->capture_count <= node->input_count, "it has more captures than inputs");
    for (int i = 0; i < node->regions.count; i++) {
        const Graph *region = node->regions.items[i];
        EXPECT(region->root == node->graph->root, "a region has another root");
        EXPECT(region->inputs.count >= node->capture_count, "a region lacks inputs for the captures");
        TRY(graph_verify(region));
    }
    return NULL;
}

static Error *verify_node(Verifier *verifier, const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        if (node->inputs[slot])
            TRY(verify_use(verifier, node->inputs[slot], &node->input_uses[slot]));
    }
    EXPECT(!node->op || node->control_inputs.count == 0, "a core node has a control input");
    for (int i = 0; i < node->control_inputs.count; i++) {
        const Node *earlier = node->control_inputs.items[i];
        EXPECT(earlier->graph == node->graph && verifier->is_visited[earlier->index],
               "a control input does not come before it");
    }
    for (int port = 0; port < node->output_count; port++) {
        const Value *output = node->outputs[port];
        EXPECT(output || !node->op, "a core node omits an output");
        if (!output)
            continue;
        EXPECT(output->producer == node && output->port == port, "'%s' names another producer", output->name);
        EXPECT(!output->tensor.data, "'%s' is both computed and constant", output->name);
        TRY(define(verifier, output));
    }
    verifier->is_visited[node->index] = true;
    return verify_regions(node);
}

static Error *verify_graph(Verifier *verifier) {
    const Graph *graph = verifier->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        TRY(define(verifier, graph->inputs.items[i]));
    for (int i = 0; i < graph->constants.count; i++)
        TRY(define(verifier, graph->constants.items[i]));
    FOR_EACH_NODE (node, graph)
        TRY(node_error(node, verify_node(verifier, node)));
    for (int i = 0; i < graph->outputs.count; i++) {
        const GraphOutput *output = &graph->outputs.items[i];
        TRY(error_context(verify_use(verifier, output->value, output->use), "output '%s'", output->name));
    }
    return NULL;
}

Error *graph_verify(const Graph *graph) {
    Arena *scratch = arena_child(graph->arena);
    Verifier verifier = {
        .graph = graph,
        .is_defined = ARENA_ARRAY(scratch, bool, graph->value_count),
        .is_visited = ARENA_ARRAY(scratch, bool, graph->node_count),
    };
    Error *error = verify_graph(&verifier);
    arena_destroy(scratch);
    return error;
}
