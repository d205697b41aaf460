#include "ops/trees.h"

#include <inttypes.h>
#include <math.h>

#include "ops/families.h"
#include "ops/reals.h"

// So many rows go down one tree before the next, which is then in the cache.
enum { BLOCK_ROWS = 64 };

typedef struct Forest {
    const TreeNode *nodes;
    int64_t node_count;
    const double *thresholds;
    Ints roots;
    Ints vote_targets;
    const double *vote_weights;
    int64_t targets;
    TreeAggregate aggregate;
} Forest;

static Forest forest_of(const Node *node) {
    return (Forest){
        .nodes = (const TreeNode *)node_ints(node, "nodes").items,
        .node_count = node_ints(node, "nodes").count / TREE_NODE_INTS,
        .thresholds = node_tensor(node, "thresholds")->data,
        .roots = node_ints(node, "roots"),
        .vote_targets = node_ints(node, "vote_targets"),
        .vote_weights = node_tensor(node, "vote_weights")->data,
        .targets = node_int(node, "targets"),
        .aggregate = (TreeAggregate)node_int(node, "aggregate"),
    };
}

static bool is_within(int64_t index, int64_t begin, int64_t end) {
    return index >= begin && index < end;
}

// Branches only lead forward, so every walk ends.
static Error *check_node(const Forest *forest, int64_t index, Dim features) {
    const TreeNode *node = &forest->nodes[index];
    if (node->feature == TREE_LEAF) {
        REQUIRE(node->next[0] >= 0 && node->next[1] <= forest->vote_targets.count,
                "a leaf's votes do not exist");
        return NULL;
    }
    REQUIRE(is_within(node->feature, 0, dim_is_known(features) ? features : INT64_MAX),
            "a tree reads feature %" PRId64 ", which the input lacks", node->feature);
    REQUIRE(is_within(node->next[0], index + 1, forest->node_count) &&
                is_within(node->next[1], index + 1, forest->node_count),
            "a branch leads nowhere");
    return NULL;
}

static bool is_list_of_doubles(const Tensor *tensor, int64_t count) {
    return tensor->dtype == RABBET_FLOAT64 && tensor_count(tensor) == count;
}

static Error *infer_trees(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Forest forest = forest_of(call->node);
    REQUIRE(input->rank == 2 || input->rank == RANK_UNKNOWN, "the input must be a matrix, but is %s",
            shape_text(input).text);
    REQUIRE(is_list_of_doubles(node_tensor(call->node, "thresholds"), forest.node_count) &&
                is_list_of_doubles(node_tensor(call->node, "vote_weights"), forest.vote_targets.count),
            "the lists of nodes or of votes differ in length");
    REQUIRE(forest.targets > 0, "there must be at least one target");
    for (int i = 0; i < forest.roots.count; i++)
        REQUIRE(is_within(forest.roots.items[i], 0, forest.node_count), "tree %d has no root", i);
    for (int64_t i = 0; i < forest.node_count; i++)
        TRY(check_node(&forest, i, shape_dim(input, 1)));
    for (int i = 0; i < forest.vote_targets.count; i++)
        REQUIRE(is_within(forest.vote_targets.items[i], 0, forest.targets),
                "a leaf votes for target %" PRId64 ", and there are %" PRId64, forest.vote_targets.items[i],
                forest.targets);
    call->outputs[0]->shape = SHAPE(shape_dim(input, 0), forest.targets);
    return NULL;
}

static const TreeNode *find_leaf(const Forest *forest, int64_t index, const double *row) {
    while (forest->nodes[index].feature != TREE_LEAF) {
        const TreeNode *node = &forest->nodes[index];
        double feature = row[node->feature];
        double threshold = forest->thresholds[index];
        int outcome = (feature < threshold) * OUTCOME_LESS | (feature == threshold) * OUTCOME_EQUAL |
                      (feature > threshold) * OUTCOME_GREATER | (isnan(feature) != 0) * OUTCOME_MISSING;
        index = node->next[(node->test & outcome) != 0];
    }
    return &forest->nodes[index];
}

static void cast_votes(const Forest *forest, const TreeNode *leaf, double *scores) {
    for (int64_t vote = leaf->next[0]; vote < leaf->next[1]; vote++) {
        double *score = &scores[forest->vote_targets.items[vote]];
        double weight = forest->vote_weights[vote];
        if (forest->aggregate == TREE_SUM)
            *score += weight;
        else
            *score = forest->aggregate == TREE_MIN ? fmin(*score, weight) : fmax(*score, weight);
    }
}

typedef struct Scoring {
    Forest forest;
    const Tensor *input;
    double *scores;
} Scoring;

// For the least and the greatest, NaN stands for "no vote yet", and ends as 0.
static void score_block(void *context, int64_t block, int worker) {
    (void)worker;
    const Scoring *scoring = context;
    const Forest *forest = &scoring->forest;
    int64_t features = scoring->input->shape.dims[1];
    int64_t rows = MIN(BLOCK_ROWS, scoring->input->shape.dims[0] - block * BLOCK_ROWS);
    const double *input = (const double *)scoring->input->data + block * BLOCK_ROWS * features;
    double *scores = scoring->scores + block * BLOCK_ROWS * forest->targets;
    for (int64_t i = 0; i < rows * forest->targets; i++)
        scores[i] = forest->aggregate == TREE_SUM ? 0 : NAN;
    for (int tree = 0; tree < forest->roots.count; tree++) {
        for (int64_t row = 0; row < rows; row++) {
            const TreeNode *leaf = find_leaf(forest, forest->roots.items[tree], input + row * features);
            cast_votes(forest, leaf, scores + row * forest->targets);
        }
    }
    for (int64_t i = 0; i < rows * forest->targets && forest->aggregate != TREE_SUM; i++)
        scores[i] = isnan(scores[i]) ? 0 : scores[i];
}

static Error *run_trees(const OpCall *call) {
    Scoring scoring = {forest_of(call->node), call->inputs[0], call->outputs[0]->data};
    int64_t rows = scoring.input->shape.dims[0];
    Pool *pool = pool_for_work(call, 16.0 * (double)rows * scoring.forest.roots.count);
    pool_run(pool, divide_up(rows, BLOCK_ROWS), score_block, &scoring);
    return NULL;
}

static const Op ops[] = {
    {"TreeEnsemble", 1, 1,
     .attributes = RULES(REQUIRED_RULE("nodes", INTS), REQUIRED_RULE("thresholds", TENSOR),
                         REQUIRED_RULE("roots", INTS), REQUIRED_RULE("vote_targets", INTS),
                         REQUIRED_RULE("vote_weights", TENSOR), REQUIRED_RULE("targets", INT),
                         INT_RULE("aggregate", TREE_SUM)),
     .accepts = DTYPES_FLOAT, .computes = DTYPE(FLOAT64), .infer = infer_trees, .run = run_trees},
};

const OpFamily tree_ops = {ops, COUNT_OF(ops)};
