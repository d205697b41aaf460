#include "formats/onnx/lower/forest.h"

enum { UNSEEN = 0, OPEN = -1 };

// Nodes are put in order children first, from the last tree to the first, and that order is then reversed.
// What several trees share is placed once.
typedef struct Planter {
    Arena *arena;
    const ForestDraft *draft;
    int64_t *marks; // by draft node: UNSEEN, OPEN, or one more than its place in `order`
    VECTOR(int64_t) path;
    VECTOR(int64_t) order;

    VECTOR(TreeNode) nodes;
    VECTOR(double) thresholds;
    VECTOR(int64_t) roots;
    VECTOR(int64_t) vote_targets;
    VECTOR(double) vote_weights;
} Planter;

static Error *order_tree(Planter *planter, int64_t root) {
    if (planter->marks[root] == UNSEEN)
        VECTOR_PUSH(planter->arena, &planter->path, root);
    while (planter->path.count > 0) {
        int64_t index = planter->path.items[planter->path.count - 1];
        const TreeNode *node = &planter->draft->nodes.items[index].node;
        planter->marks[index] = OPEN;
        int side = node->feature == TREE_LEAF ? 2 : 0;
        while (side < 2 && planter->marks[node->next[side]] > 0)
            side++;
        if (side < 2) {
            REQUIRE(planter->marks[node->next[side]] != OPEN, "a tree has a cycle");
            VECTOR_PUSH(planter->arena, &planter->path, node->next[side]);
        } else {
            VECTOR_PUSH(planter->arena, &planter->order, index);
            planter->marks[index] = planter->order.count;
            planter->path.count--;
        }
    }
    return NULL;
}

static void add_votes(Planter *planter, const DraftNode *leaf, TreeNode *node) {
    node->next[0] = planter->vote_targets.count;
    for (int i = 0; i < leaf->votes.count; i++) {
        VECTOR_PUSH(planter->arena, &planter->vote_targets, leaf->votes.items[i].target);
        VECTOR_PUSH(planter->arena, &planter->vote_weights, leaf->votes.items[i].weight);
    }
    node->next[1] = planter->vote_targets.count;
}

static Error *plant_trees(Planter *planter) {
    const ForestDraft *forest = planter->draft;
    for (int i = forest->roots.count - 1; i >= 0; i--)
        TRY(order_tree(planter, forest->roots.items[i]));
    int64_t end = planter->order.count;
    if (end > INT32_MAX / TREE_NODE_INTS)
        return error_unsupported("the trees have more than %d nodes", INT32_MAX / TREE_NODE_INTS);
    for (int i = 0; i < forest->roots.count; i++)
        VECTOR_PUSH(planter->arena, &planter->roots, end - planter->marks[forest->roots.items[i]]);
    for (int i = planter->order.count - 1; i >= 0; i--) {
        const DraftNode *draft = &forest->nodes.items[planter->order.items[i]];
        TreeNode node = draft->node;
        if (node.feature == TREE_LEAF)
            add_votes(planter, draft, &node);
        for (int side = 0; side < 2 && node.feature != TREE_LEAF; side++)
            node.next[side] = end - planter->marks[node.next[side]];
        VECTOR_PUSH(planter->arena, &planter->nodes, node);
        VECTOR_PUSH(planter->arena, &planter->thresholds, draft->threshold);
    }
    return NULL;
}

static Tensor list_of_doubles(Graph *graph, const double *items, int count) {
    return (Tensor){RABBET_FLOAT64, .shape = SHAPE(count),
                    .data = arena_copy(graph->arena, items, count * sizeof(double))};
}

Value *build_forest(Lowering *lowering, const ForestDraft *draft, Value *x) {
    Builder *builder = lowering->builder;
    Planter planter = {lowering->scratch, draft, ARENA_ARRAY(lowering->scratch, int64_t, draft->nodes.count)};
    Error *error = plant_trees(&planter);
    if (error)
        return builder_fail(builder, error);
    Tensor thresholds = list_of_doubles(builder->graph, planter.thresholds.items, planter.thresholds.count);
    Tensor weights = list_of_doubles(builder->graph, planter.vote_weights.items, planter.vote_weights.count);
    AttributeList attributes = ATTRIBUTES(
        ints_attribute("nodes",
                       (Ints){(const int64_t *)planter.nodes.items, planter.nodes.count * TREE_NODE_INTS}),
        tensor_attribute("thresholds", &thresholds),
        ints_attribute("roots", (Ints){planter.roots.items, planter.roots.count}),
        ints_attribute("vote_targets", (Ints){planter.vote_targets.items, planter.vote_targets.count}),
        tensor_attribute("vote_weights", &weights), int_attribute("targets", draft->targets),
        int_attribute("aggregate", draft->aggregate));
    Value *scores = build_with(builder, "TreeEnsemble", attributes, x);
    if (!draft->averages)
        return scores;
    return build(builder, "Div", scores, build_scalar(builder, x->tensor.dtype, draft->roots.count));
}
