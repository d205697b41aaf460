#include "graph/constant.h"
#include "graph/verify.h"
#include "ops/control_flow.h"
#include "passes/inference.h"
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
    LAST = 1 << 3, // not for a graph that goes to a file
    ALWAYS = EARLY | LAYOUT | LATE | LAST,
} Stage;

typedef struct Pass {
    const char *name;
    const char *summary;
    unsigned stages;
    Rule rule;
    GraphRule graph_rule;
    Rule file_rule; // takes the place of `rule` for a graph that goes to a file
} Pass;

// clang-format off
static const Pass passes[] = {
    {"dead-code", "Remove the nodes that no output depends on", ALWAYS, .graph_rule = remove_dead_code},
    {"widen", "Compute float16 layers in float32, for the CPU", EARLY, .graph_rule = widen_halves},
    {"layout", "Put channels first or last", LAYOUT, .graph_rule = set_layout},
    {"gemm", "Let Gemm transpose its operands", EARLY | LATE, transpose_into_gemm},
    {"fold", "Compute what depends only on constants and known shapes", ALWAYS, fold_constants,
     .file_rule = fold_without_growth},
    {"regions", "Pass constants into If and Loop, and open constant Ifs", EARLY, simplify_regions},
    {"stacks", "Let a Loop stack the rows that it writes one by one", EARLY, stack_written_rows},
    {"no-ops", "Remove the nodes that give back their input", ALWAYS, remove_no_op},
    {"views", "Merge Reshapes and give them constant targets", ALWAYS, simplify_views},
    {"transposes", "Merge Transposes, across Reshapes too", ALWAYS, simplify_transposes},
    {"flattening", "Multiply batches of rows without flattening them", EARLY, remove_flattening},
    {"merge", "Compute equal subexpressions once", ALWAYS, .graph_rule = merge_common_subexpressions},
    {"activations", "Recognize Gelu, Swish, Mish, PRelu, Clip and the hard forms", EARLY, recognize_activation},
    {"normalizations", "Recognize layer, RMS and group normalization", EARLY | LATE, recognize_normalization},
    {"cuts", "Split and slice before transposing", EARLY, cut_before_transposing},
    {"attention", "Recognize scaled dot-product attention", EARLY, recognize_attention},
    {"heads", "Let Attention split, join and share its heads", EARLY | LAYOUT, .graph_rule = absorb_heads},
    {"affine", "Fold batch normalization, scales and shifts into weights", EARLY | LATE, fold_affine,
     .file_rule = fold_affine_without_growth},
    {"sink", "Move Transposes to where they cancel", LAYOUT, .graph_rule = sink_transposes},
    {"quantized", "Move Transposes out of quantized groups", LATE, transpose_quantized},
    {"lookups", "Gather from a quantized table before dequantizing", EARLY, gather_before_dequantizing},
    {"padding", "Let Conv add the zeros of a Pad", EARLY | LATE, fold_padding},
    {"pooling", "Recognize global average pooling", LATE, .graph_rule = recognize_global_pooling},
    {"unit-axes", "Reshape where a Transpose moves only axes of size 1", LATE, transpose_as_reshape},
    {"integers", "Move quantized values without dequantizing them", LAST, move_as_integers},
};
// clang-format on

PassSet passes_named(const char *name) {
    for (int i = 0; i < COUNT_OF(passes); i++) {
        if (text_equal(passes[i].name, name))
            return (PassSet)1 << i;
    }
    return 0;
}

const char *passes_name(int index) {
    return index < COUNT_OF(passes) ? passes[index].name : NULL;
}

typedef struct Optimizer {
    const PassOptions *options;
    Inference inference;
    bool has_stale_shapes; // since the last walk that inferred them all
    bool has_changed;
    size_t uncollected_bytes;
} Optimizer;

static void note_change(Optimizer *optimizer, bool has_changed) {
    optimizer->has_changed |= has_changed;
    optimizer->has_stale_shapes |= has_changed;
}

static void apply_rule(Optimizer *optimizer, Rule rule, Node *node) {
    Graph *graph = node->graph;
    int first_new = graph->constants.count;
    note_change(optimizer, rule(node));
    for (int i = first_new; i < graph->constants.count; i++)
        optimizer->uncollected_bytes += tensor_bytes(&graph->constants.items[i]->tensor);
    if (optimizer->uncollected_bytes >= COLLECT_AFTER_BYTES) {
        constants_collect(graph->root);
        optimizer->uncollected_bytes = 0;
    }
}

static Error *apply_pass(Optimizer *optimizer, const Pass *pass, Graph *graph, bool began_stale);

// What was learned since a node was built may show it to be invalid. In a region that is left to run time,
// since the region may never run.
static Error *apply_to_regions(Optimizer *optimizer, const Pass *pass, const Node *node, bool began_stale) {
    inform_regions(node);
    for (int i = 0; i < node->regions.count; i++) {
        Graph *region = node->regions.items[i];
        Error *error = apply_pass(optimizer, pass, region, began_stale);
        if (!error)
            continue;
        if (!error_blames_the_model(error))
            return error;
        region_make_failing(region, region, node->sources.count > 0 ? node->sources.items[0] : NULL, error);
        note_change(optimizer, true);
    }
    return NULL;
}

static Error *apply_pass(Optimizer *optimizer, const Pass *pass, Graph *graph, bool began_stale) {
    FOR_EACH_NODE (node, graph) {
        TRY(apply_to_regions(optimizer, pass, node, began_stale));
        if (began_stale || optimizer->has_stale_shapes)
            TRY(node_error(node, infer_again(&optimizer->inference, node)));
        if (pass->rule)
            apply_rule(optimizer,
                       optimizer->options->is_for_file && pass->file_rule ? pass->file_rule : pass->rule,
                       node);
    }
    if (pass->graph_rule)
        note_change(optimizer, pass->graph_rule(graph, optimizer->options));
    return NULL;
}

static Error *run_pass(Optimizer *optimizer, const Pass *pass, Graph *root) {
    bool began_stale = optimizer->has_stale_shapes;
    bool had_changed = optimizer->has_changed;
    optimizer->has_stale_shapes = false;
    optimizer->has_changed = false;
    optimizer->inference = (Inference){.scratch = arena_child(root->arena)};
    Error *error = apply_pass(optimizer, pass, root, began_stale);
    arena_destroy(optimizer->inference.scratch);
    TRY(error);
    // In a huge graph, each walk is a cache miss for every node.
    if (optimizer->has_changed) {
        graph_sweep(root);
        constants_collect(root);
    }
    optimizer->has_changed |= had_changed;
#ifndef NDEBUG
    TRY(error_context(graph_verify(root), "after the pass %s", pass->name));
#endif
    return NULL;
}

static Error *run_until_settled(Optimizer *optimizer, Stage stage, Graph *root) {
    PassSet wanted = ~optimizer->options->skipped | passes_named("dead-code") | passes_named("layout");
    optimizer->has_changed = true;
    for (int round = 0; round < MAX_ROUNDS && optimizer->has_changed; round++) {
        optimizer->has_changed = false;
        for (int i = 0; i < COUNT_OF(passes); i++) {
            if ((passes[i].stages & stage) && (wanted >> i & 1))
                TRY(run_pass(optimizer, &passes[i], root));
        }
    }
    return NULL;
}

Error *passes_optimize(Graph *graph, const PassOptions *options) {
    Optimizer optimizer = {.options = options, .has_stale_shapes = true};
    constants_collect(graph);
    TRY(run_until_settled(&optimizer, EARLY, graph));
    TRY(run_until_settled(&optimizer, LAYOUT, graph));
    TRY(run_until_settled(&optimizer, LATE, graph));
    if (!options->is_for_file)
        TRY(run_until_settled(&optimizer, LAST, graph));
    // If the rounds ran out, the last of them may have left dead code and stale shapes.
    return optimizer.has_changed ? run_pass(&optimizer, &passes[0], graph) : NULL;
}
