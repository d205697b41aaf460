#include "graph/constant.h"
#include "graph/verify.h"
#include "ops/fold.h"
#include "passes/match.h"
#include "passes/pass.h"

enum {
    // One rewrite makes way for another, but real models settle in two or three rounds.
    MAX_ROUNDS = 6,
    // Weights that were folded into others are freed whenever this much has been made.
    COLLECT_AFTER_BYTES = 2 << 20,
};

// Patterns are recognized in the model's own layout. Then the layout is set, and what that leaves is tidied.
typedef enum Stage {
    EARLY = 1 << 0,
    LAYOUT = 1 << 1,
    LATE = 1 << 2,
    ALWAYS = EARLY | LAYOUT | LATE,
} Stage;

typedef struct Pass {
    const char *name;
    const char *summary;
    unsigned stages;
    Rule rule;
    GraphRule graph_rule;
} Pass;

// clang-format off
static const Pass passes[] = {
    {"dead-code", "Remove the nodes that no output depends on", ALWAYS, .graph_rule = remove_dead_code},
    {"layout", "Put channels first or last", LAYOUT, .graph_rule = set_layout},
    {"gemm", "Let Gemm transpose its operands", EARLY | LATE, transpose_into_gemm},
    {"fold", "Compute what depends only on constants and known shapes", ALWAYS, fold_constants},
    {"regions", "Pass constants into If and Loop, and open constant Ifs", EARLY, simplify_regions},
    {"no-ops", "Remove the nodes that give back their input", ALWAYS, remove_no_op},
    {"views", "Merge Reshapes and give them constant targets", ALWAYS, simplify_views},
    {"transposes", "Merge Transposes, across Reshapes too", ALWAYS, simplify_transposes},
    {"flattening", "Multiply batches of rows without flattening them", EARLY, remove_flattening},
    {"merge", "Compute equal subexpressions once", ALWAYS, .graph_rule = merge_common_subexpressions},
    {"activations", "Recognize Gelu, Swish, Mish, Clip and the hard forms", EARLY, recognize_activation},
    {"normalizations", "Recognize layer, RMS and group normalization", EARLY | LATE, recognize_normalization},
    {"cuts", "Split and slice before transposing", EARLY, cut_before_transposing},
    {"attention", "Recognize scaled dot-product attention", EARLY, recognize_attention},
    {"heads", "Let Attention split, join and share its heads", EARLY | LAYOUT, .graph_rule = absorb_heads},
    {"affine", "Fold batch normalization, scales and shifts into weights", EARLY | LATE, fold_affine},
    {"sink", "Move Transposes to where they cancel", LAYOUT, .graph_rule = sink_transposes},
    {"quantized", "Move Transposes out of quantized groups", LATE, transpose_quantized},
    {"padding", "Let Conv add the zeros of a Pad", LATE, fold_padding},
    {"pooling", "Recognize global average pooling", LATE, .graph_rule = recognize_global_pooling},
    {"unit-axes", "Reshape where a Transpose moves only axes of size 1", LATE, transpose_as_reshape},
};
// clang-format on

typedef struct Optimizer {
    const PassOptions *options;
    Arena *scratch; // lasts for one pass
    Map reshapes;
    bool has_changed;
    size_t uncollected_bytes;
} Optimizer;

// What was learned since the node was built may show it to be invalid. In a region that is left to run time,
// since the region may be a branch that is never taken.
static Error *infer_again(Optimizer *optimizer, Node *node) {
    if (node->graph == node->graph->root)
        return node_error(node, node_infer(node));
    Tensor *before = ARENA_ARRAY(optimizer->scratch, Tensor, node->output_count);
    for (int port = 0; port < node->output_count; port++)
        before[port] = node->outputs[port]->tensor;
    Error *error = node_infer(node);
    for (int port = 0; port < node->output_count && error; port++)
        node->outputs[port]->tensor = tensor_like(&before[port], SHAPE_UNKNOWN);
    return error;
}

// Reshapes of one shape to one target have one result, so the dimensions that stay open get the same symbols.
static void share_symbols(Optimizer *optimizer, Node *node) {
    Shape *result = node_is(node, "Reshape") ? &node->outputs[0]->tensor.shape : NULL;
    if (!result || shape_is_static(result))
        return;
    const Shape *shape = value_shape(node->inputs[0]);
    uint64_t hash = hash_bytes(node->inputs[1]->index, shape->dims, MAX(shape->rank, 0) * sizeof(Dim));
    const Node *twin = first_with_hash(optimizer->scratch, &optimizer->reshapes, hash, node);
    if (twin->inputs[1] == node->inputs[1] && shape_same(value_shape(twin->inputs[0]), shape) &&
        node_int(twin, "allowzero") == node_int(node, "allowzero"))
        *result = *value_shape(twin->outputs[0]);
}

static void apply_rule(Optimizer *optimizer, Rule rule, Node *node) {
    Graph *graph = node->graph;
    int first_new = graph->constants.count;
    optimizer->has_changed |= rule(node);
    for (int i = first_new; i < graph->constants.count; i++)
        optimizer->uncollected_bytes += tensor_bytes(&graph->constants.items[i]->tensor);
    if (optimizer->uncollected_bytes >= COLLECT_AFTER_BYTES) {
        constants_collect(graph->root);
        optimizer->uncollected_bytes = 0;
    }
}

static Error *apply_pass(Optimizer *optimizer, const Pass *pass, Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        for (int i = 0; i < node->regions.count; i++)
            TRY(apply_pass(optimizer, pass, node->regions.items[i]));
        if (!pass->rule)
            continue;
        Error *error = infer_again(optimizer, node);
        if (error && graph == graph->root)
            return error;
        if (!error) {
            share_symbols(optimizer, node);
            apply_rule(optimizer, pass->rule, node);
        }
        error_free(error);
    }
    if (pass->graph_rule)
        optimizer->has_changed |= pass->graph_rule(graph, optimizer->options);
    return NULL;
}

static Error *run_pass(Optimizer *optimizer, const Pass *pass, Graph *root) {
    arena_reset(optimizer->scratch);
    optimizer->reshapes = (Map){0};
    TRY(apply_pass(optimizer, pass, root));
    graph_sweep(root);
    constants_collect(root);
#ifndef NDEBUG
    TRY(error_context(graph_verify(root), "after the pass %s", pass->name));
#endif
    return NULL;
}

static Error *run_until_settled(Optimizer *optimizer, Stage stage, Graph *root) {
    optimizer->has_changed = true;
    for (int round = 0; round < MAX_ROUNDS && optimizer->has_changed; round++) {
        optimizer->has_changed = false;
        for (int i = 0; i < COUNT_OF(passes); i++) {
            if (passes[i].stages & stage)
                TRY(run_pass(optimizer, &passes[i], root));
        }
    }
    return NULL;
}

static Error *run_stages(Optimizer *optimizer, Graph *root) {
    TRY(run_until_settled(optimizer, EARLY, root));
    TRY(run_until_settled(optimizer, LAYOUT, root));
    TRY(run_until_settled(optimizer, LATE, root));
    // If the rounds ran out, the last of them may have left something behind.
    return optimizer->has_changed ? run_pass(optimizer, &passes[0], root) : NULL;
}

Error *passes_optimize(Graph *graph, const PassOptions *options) {
    Optimizer optimizer = {.options = options, .scratch = arena_child(graph->arena)};
    Error *error = run_stages(&optimizer, graph);
    arena_destroy(optimizer.scratch);
    return error;
}
