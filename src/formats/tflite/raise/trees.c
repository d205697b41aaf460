// TreeEnsemble. Every row goes down every tree at once, a level at a time, by look-ups in tables that have an
// entry for each node. A leaf leads to itself.
#include "ops/trees.h"

#include <float.h>
#include <math.h>

#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/indices.h"
#include "graph/constant.h"

enum { MOST_LEVELS = 1024, MOST_SCORES = 1 << 26 };

// By how many of these hold: the feature is a number, it reaches the threshold, and it passes it.
static const int outcomes[] = {OUTCOME_MISSING, OUTCOME_LESS, OUTCOME_EQUAL, OUTCOME_GREATER};

typedef struct Tables {
    Value *features;
    Value *floors; // the float32 numbers next to the threshold, which may be neither
    Value *ceilings;
    Value *next; // for each outcome
} Tables;

static int64_t count_nodes(const Node *node) {
    return node_ints(node, "nodes").count / TREE_NODE_INTS;
}

static const TreeNode *tree_nodes(const Node *node) {
    return (const TreeNode *)node_ints(node, "nodes").items;
}

// Branches only lead forward.
static int64_t count_levels(const Node *node, Arena *scratch) {
    const TreeNode *nodes = tree_nodes(node);
    int64_t *heights = ARENA_ARRAY(scratch, int64_t, count_nodes(node));
    int64_t levels = 0;
    for (int64_t i = count_nodes(node) - 1; i >= 0; i--) {
        heights[i] =
            nodes[i].feature == TREE_LEAF ? 0 : 1 + MAX(heights[nodes[i].next[0]], heights[nodes[i].next[1]]);
        levels = MAX(levels, heights[i]);
    }
    return levels;
}

static Tables build_tables(Graph *graph, const Node *node) {
    int64_t count = count_nodes(node);
    Tables tables = {
        constant_create(graph, RABBET_INT32, SHAPE(count)),
        constant_create(graph, RABBET_FLOAT32, SHAPE(count)),
        constant_create(graph, RABBET_FLOAT32, SHAPE(count)),
        constant_create(graph, RABBET_INT32, SHAPE(count * COUNT_OF(outcomes))),
    };
    int32_t *features = tables.features->tensor.data;
    float *floors = tables.floors->tensor.data;
    float *ceilings = tables.ceilings->tensor.data;
    int32_t *next = tables.next->tensor.data;
    for (int64_t i = 0; i < count; i++) {
        const TreeNode *branch = &tree_nodes(node)[i];
        double threshold = tensor_float(node_tensor(node, "thresholds"), i);
        float nearest = (float)threshold;
        features[i] = (int32_t)CLAMP(branch->feature, 0, INT32_MAX);
        floors[i] = nearest > threshold ? nextafterf(nearest, -INFINITY) : nearest;
        ceilings[i] = nearest < threshold ? nextafterf(nearest, INFINITY) : nearest;
        for (int j = 0; j < COUNT_OF(outcomes); j++)
            *next++ =
                (int32_t)(branch->feature == TREE_LEAF ? i : branch->next[(branch->test & outcomes[j]) != 0]);
    }
    return tables;
}

static Value *build_counted(Builder *builder, Value *total, const char *comparison, Value *a, Value *b) {
    return build(builder, "Add", total, build_cast(builder, build(builder, comparison, a, b), RABBET_INT32));
}

// `places` is [rows, trees].
static Value *build_level(Builder *builder, const Tables *tables, Value *x, Value *places) {
    Value *features =
        tflite_emit(builder, "GATHER", ATTRIBUTES(int_attribute("axis", 1), int_attribute("batch_dims", 1)),
                    VALUES(x, tflite_emit_gather(builder, tables->features, 0, places)), RABBET_FLOAT32,
                    *value_shape(places));
    Value *entries = build_with_number(builder, "Mul", places, COUNT_OF(outcomes));
    entries = build_counted(builder, entries, "Equal", features, features);
    entries = build_counted(builder, entries, "GreaterOrEqual", features,
                            tflite_emit_gather(builder, tables->ceilings, 0, places));
    entries = build_counted(builder, entries, "Greater", features,
                            tflite_emit_gather(builder, tables->floors, 0, places));
    return tflite_emit_gather(builder, tables->next, 0, entries);
}

static const struct {
    const char *op_name;
    float no_vote;
} aggregates[] = {
    [TREE_SUM] = {"ReduceSum", 0},
    [TREE_MIN] = {"ReduceMin", FLT_MAX},
    [TREE_MAX] = {"ReduceMax", -FLT_MAX},
};

// [nodes, targets]
static Value *build_leaf_scores(Graph *graph, const Node *node, TreeAggregate aggregate) {
    int64_t targets = node_int(node, "targets");
    Value *table = constant_create(graph, RABBET_FLOAT32, SHAPE(count_nodes(node), targets));
    float *scores = table->tensor.data;
    for (int64_t i = 0; i < tensor_count(&table->tensor); i++)
        scores[i] = aggregates[aggregate].no_vote;
    for (int64_t i = 0; i < count_nodes(node); i++) {
        const TreeNode *leaf = &tree_nodes(node)[i];
        for (int64_t vote = leaf->next[0]; leaf->feature == TREE_LEAF && vote < leaf->next[1]; vote++) {
            float *score = &scores[i * targets + node_ints(node, "vote_targets").items[vote]];
            float weight = (float)tensor_float(node_tensor(node, "vote_weights"), vote);
            if (aggregate == TREE_SUM)
                *score += weight;
            else
                *score = aggregate == TREE_MIN ? fminf(*score, weight) : fmaxf(*score, weight);
        }
    }
    return table;
}

static Error *raise_trees(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    int64_t levels = count_levels(node, raising->scratch);
    if (levels > MOST_LEVELS || count_nodes(node) > MOST_SCORES / node_int(node, "targets"))
        return tflite_refuse(raising, "that is too large for tables");
    Tables tables = build_tables(builder->graph, node);
    Value *shape = build_joined(
        builder, 0, VALUES(build_dim(builder, x, 0), build_size(builder, node_ints(node, "roots").count)));
    Value *places = build(builder, "Expand", build_int32_list(builder, node_ints(node, "roots")), shape);
    for (int64_t level = 0; level < levels; level++)
        places = build_level(builder, &tables, x, places);
    TreeAggregate aggregate = (TreeAggregate)CLAMP(node_int(node, "aggregate"), TREE_SUM, TREE_MAX);
    Value *votes = tflite_emit_gather(builder, build_leaf_scores(builder->graph, node, aggregate), 0, places);
    Value *scores = build_reduced_along(builder, aggregates[aggregate].op_name, votes, 1);
    if (aggregate != TREE_SUM)
        scores = build(builder, "Where",
                       build_with_number(builder, "Equal", scores, aggregates[aggregate].no_vote),
                       build_scalar(builder, RABBET_FLOAT32, 0), scores);
    return tflite_raise_to_formula(raising, scores);
}

static const TfliteRaisingRule rules[] = {{"TreeEnsemble", TFLITE_REALS, raise_trees}};

const TfliteRaisingFamily tflite_tree_raisings = {rules, COUNT_OF(rules)};
