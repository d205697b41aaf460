// The tree ensembles of ai.onnx.ml: the older two, which name nodes by tree and number, and the one of
// opset 5.
#include <inttypes.h>
#include <math.h>

#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/forest.h"
#include "formats/onnx/lower/ml.h"
#include "graph/constant.h"

// In the order in which opset 5 numbers them. Its membership test comes next.
static const char *const mode_names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
static const int64_t mode_tests[] = {
    OUTCOME_LESS | OUTCOME_EQUAL,
    OUTCOME_LESS,
    OUTCOME_GREATER | OUTCOME_EQUAL,
    OUTCOME_GREATER,
    OUTCOME_EQUAL,
    OUTCOME_LESS | OUTCOME_GREATER | OUTCOME_MISSING,
};
enum { MODE_EQUAL = 4, MODE_MEMBER = 6 };

static const char *const aggregate_names[] = {"AVERAGE", "SUM", "MIN", "MAX", NULL};

static ForestDraft begin_draft(int64_t targets, int64_t aggregate) {
    TreeAggregate kinds[] = {TREE_SUM, TREE_SUM, TREE_MIN, TREE_MAX};
    return (ForestDraft){.targets = targets, .aggregate = kinds[aggregate], .averages = aggregate == 0};
}

// A list of numbers from an attribute of any numeric kind, or from its twin `NAME_as_tensor`.
static Tensor column(Lowering *lowering, const char *prefix, const char *suffix) {
    const Node *node = lowering->node;
    const char *name = arena_format(lowering->scratch, "%s%s", prefix, suffix);
    const Tensor *tensor = node_tensor(node, name);
    if (!tensor)
        tensor = node_tensor(node, arena_format(lowering->scratch, "%s_as_tensor", name));
    if (tensor && dtype_in(tensor->dtype, DTYPES_NUMBER))
        return *tensor;
    Floats floats = node_floats(node, name);
    Ints ints = node_ints(node, name);
    if (floats.count > 0)
        return (Tensor){RABBET_FLOAT32, .shape = SHAPE(floats.count), .data = (void *)floats.items};
    return (Tensor){RABBET_INT64, .shape = SHAPE(ints.count), .data = (void *)ints.items};
}

static Error *read_columns(Lowering *lowering, const char *prefix, const char *const *suffixes,
                           Tensor *out_columns) {
    for (int i = 0; suffixes[i]; i++) {
        out_columns[i] = column(lowering, prefix, suffixes[i]);
        REQUIRE(tensor_count(&out_columns[i]) == tensor_count(&out_columns[0]),
                "%s%s and %s%s differ in length", prefix, suffixes[i], prefix, suffixes[0]);
    }
    return NULL;
}

static Error *read_test(const Tensor *features, const Tensor *takes_missing, int64_t index, int mode,
                        TreeNode *node) {
    node->feature = tensor_int(features, index);
    REQUIRE(node->feature >= 0, "a tree reads feature %" PRId64, node->feature);
    node->test = mode_tests[mode];
    if (index < tensor_count(takes_missing) && tensor_int(takes_missing, index))
        node->test |= OUTCOME_MISSING;
    return NULL;
}

// ---- The older form ----

typedef struct NamedNodes {
    Lowering *lowering;
    ForestDraft draft;
    Map by_name;
} NamedNodes;

static const char *name_of(Arena *arena, int64_t tree, int64_t number) {
    return arena_format(arena, "node %" PRId64 " of tree %" PRId64, number, tree);
}

static Error *find_node(NamedNodes *nodes, int64_t tree, int64_t number, int64_t *out_index) {
    const char *name = name_of(nodes->lowering->scratch, tree, number);
    const DraftNode *found = map_get(&nodes->by_name, name);
    REQUIRE(found, "there is no %s", name);
    *out_index = found - nodes->draft.nodes.items;
    return NULL;
}

// A tree's root is the first of its nodes to be listed.
static void name_nodes(NamedNodes *nodes, const Tensor *trees, const Tensor *numbers) {
    Arena *scratch = nodes->lowering->scratch;
    ForestDraft *draft = &nodes->draft;
    draft->nodes.count = draft->nodes.capacity = (int)tensor_count(trees);
    draft->nodes.items = ARENA_ARRAY(scratch, DraftNode, draft->nodes.count);
    Map roots = {0};
    for (int i = 0; i < draft->nodes.count; i++) {
        const char *name = name_of(scratch, tensor_int(trees, i), tensor_int(numbers, i));
        map_put(scratch, &nodes->by_name, name, &draft->nodes.items[i]);
        const char *tree = strstr(name, "tree");
        if (!map_get(&roots, tree))
            VECTOR_PUSH(scratch, &draft->roots, i);
        map_put(scratch, &roots, tree, draft);
    }
}

static Error *read_named_nodes(NamedNodes *nodes) {
    enum { TREE, NUMBER, IF_FALSE, IF_TRUE, FEATURE, THRESHOLD, COLUMNS };
    static const char *const names[] = {"treeids", "nodeids", "falsenodeids", "truenodeids", "featureids",
                                        "values",  NULL};
    Tensor columns[COLUMNS];
    TRY(read_columns(nodes->lowering, "nodes_", names, columns));
    Tensor takes_missing = column(nodes->lowering, "nodes_", "missing_value_tracks_true");
    const Attribute *modes = lowering_take(nodes->lowering, "nodes_modes", ATTRIBUTE_STRINGS);
    REQUIRE(modes && modes->count == tensor_count(&columns[TREE]),
            "nodes_modes and nodes_treeids differ in length");
    name_nodes(nodes, &columns[TREE], &columns[NUMBER]);
    for (int i = 0; i < modes->count; i++) {
        DraftNode *draft = &nodes->draft.nodes.items[i];
        *draft = (DraftNode){{TREE_LEAF}, tensor_float(&columns[THRESHOLD], i)};
        if (text_equal(modes->strings[i], "LEAF"))
            continue;
        int mode = 0;
        while (mode < COUNT_OF(mode_names) && !text_equal(mode_names[mode], modes->strings[i]))
            mode++;
        REQUIRE(mode < COUNT_OF(mode_names), "a node's mode cannot be '%s'", modes->strings[i]);
        TRY(read_test(&columns[FEATURE], &takes_missing, i, mode, &draft->node));
        for (int side = 0; side < 2; side++)
            TRY(find_node(nodes, tensor_int(&columns[TREE], i), tensor_int(&columns[IF_FALSE + side], i),
                          &draft->node.next[side]));
    }
    return NULL;
}

// With one target, every vote is for it.
static Error *read_named_votes(NamedNodes *nodes, const char *prefix, bool has_one_target) {
    enum { TREE, NUMBER, TARGET, WEIGHT, COLUMNS };
    static const char *const names[] = {"treeids", "nodeids", "ids", "weights", NULL};
    Tensor columns[COLUMNS];
    TRY(read_columns(nodes->lowering, prefix, names, columns));
    for (int64_t i = 0; i < tensor_count(&columns[TREE]); i++) {
        int64_t leaf = 0;
        TRY(find_node(nodes, tensor_int(&columns[TREE], i), tensor_int(&columns[NUMBER], i), &leaf));
        Vote vote = {has_one_target ? 0 : tensor_int(&columns[TARGET], i), tensor_float(&columns[WEIGHT], i)};
        VECTOR_PUSH(nodes->lowering->scratch, &nodes->draft.nodes.items[leaf].votes, vote);
    }
    return NULL;
}

static Error *score_named(Lowering *lowering, ForestDraft draft, const char *prefix, Tensor bases,
                          Value **out_scores) {
    Builder *builder = lowering->builder;
    NamedNodes nodes = {lowering, draft};
    TRY(read_named_nodes(&nodes));
    TRY(read_named_votes(&nodes, prefix, draft.targets == 1));
    DType dtype =
        lowering_input(lowering, 0)->tensor.dtype == RABBET_FLOAT64 ? RABBET_FLOAT64 : RABBET_FLOAT32;
    Value *scores = build_forest(lowering, &nodes.draft, ml_rows(lowering, dtype));
    if (tensor_count(&bases) > 0)
        scores = build(builder, "Add", scores,
                       build_cast(builder, constant_borrow(builder->graph, "", &bases), dtype));
    *out_scores = build_cast(builder, scores, RABBET_FLOAT32);
    return NULL;
}

static Error *lower_tree_regressor(Lowering *lowering) {
    ForestDraft draft =
        begin_draft(lowering_take_int(lowering, "n_targets", 1),
                    lowering_take_choice(lowering, "aggregate_function", "SUM", aggregate_names));
    Value *scores = NULL;
    TRY(score_named(lowering, draft, "target_", column(lowering, "base_values", ""), &scores));
    return lower_to(lowering, ml_transform(lowering->builder, scores, ml_take_post_transform(lowering)));
}

static bool has_one_voted_class(Ints classes) {
    for (int i = 1; i < classes.count; i++) {
        if (classes.items[i] != classes.items[0])
            return false;
    }
    return true;
}

static bool has_negative(const Tensor *weights) {
    for (int64_t i = 0; i < tensor_count(weights); i++) {
        if (tensor_float(weights, i) < 0)
            return true;
    }
    return false;
}

// Exporters give a two-class model one score, which belongs to the second class whatever its votes say. It
// is a probability if nothing transforms it and no weight is negative, and otherwise a margin.
static Error *lower_tree_classifier(Lowering *lowering) {
    Builder *builder = lowering->builder;
    int classes = node_ints(lowering->node, "classlabels_int64s").count;
    if (classes == 0)
        return error_unsupported("its class labels are not integers");
    bool has_one_score = classes == 2 && has_one_voted_class(node_ints(lowering->node, "class_ids"));
    PostTransform transform = ml_take_post_transform(lowering);
    Tensor weights = column(lowering, "class_", "weights");
    Tensor bases = column(lowering, "base_values", "");
    if (has_one_score)
        bases.shape = SHAPE(MIN(tensor_count(&bases), 1));
    Value *scores = NULL;
    TRY(score_named(lowering, begin_draft(has_one_score ? 1 : classes, 1), "class_", bases, &scores));
    bool is_probability = !has_negative(&weights) && (transform == POST_NONE || transform == POST_PROBIT);
    if (has_one_score)
        scores = ml_both_classes(builder, scores, is_probability);
    if (lowering->output_count > 1)
        lowering->outputs[1] = ml_transform(builder, scores, transform);
    return ml_lower_labels(lowering, "classlabels_int64s", build_extreme_along(builder, "ArgMax", scores, 1));
}

// ---- The form of opset 5. Its branches come first in the draft, and then its leaves. ----

// A test of membership becomes a chain of tests of equality. Each set ends with NaN.
static void chain_members(Arena *arena, ForestDraft *draft, int64_t index, const Tensor *members,
                          int64_t *next) {
    DraftNode link = draft->nodes.items[index];
    draft->nodes.items[index].node.test &= OUTCOME_MISSING;
    while (*next < tensor_count(members)) {
        link.threshold = tensor_float(members, (*next)++);
        if (isnan(link.threshold))
            return;
        draft->nodes.items[index].node.next[0] = draft->nodes.count;
        index = draft->nodes.count;
        VECTOR_PUSH(arena, &draft->nodes, link);
    }
}

static Error *read_branches(Lowering *lowering, ForestDraft *draft, int64_t leaves, Tensor *out_modes) {
    enum { MODE, FEATURE, THRESHOLD, IF_FALSE, IF_TRUE, FALSE_IS_LEAF, TRUE_IS_LEAF, COLUMNS };
    static const char *const names[] = {"modes",       "featureids", "splits",    "falsenodeids",
                                        "truenodeids", "falseleafs", "trueleafs", NULL};
    Tensor columns[COLUMNS];
    TRY(read_columns(lowering, "nodes_", names, columns));
    Tensor takes_missing = column(lowering, "nodes_", "missing_value_tracks_true");
    int64_t count = tensor_count(&columns[MODE]);
    for (int64_t i = 0; i < count; i++) {
        int64_t mode = tensor_int(&columns[MODE], i);
        REQUIRE(mode >= 0 && mode <= MODE_MEMBER, "a node's mode cannot be %" PRId64, mode);
        DraftNode branch = {.threshold = mode == MODE_MEMBER ? 0 : tensor_float(&columns[THRESHOLD], i)};
        TRY(read_test(&columns[FEATURE], &takes_missing, i, mode == MODE_MEMBER ? MODE_EQUAL : (int)mode,
                      &branch.node));
        for (int side = 0; side < 2; side++) {
            int64_t next = tensor_int(&columns[IF_FALSE + side], i);
            bool is_leaf = tensor_int(&columns[FALSE_IS_LEAF + side], i);
            REQUIRE(next >= 0 && next < (is_leaf ? leaves : count), "node %" PRId64 " leads nowhere", i);
            branch.node.next[side] = is_leaf ? count + next : next;
        }
        VECTOR_PUSH(lowering->scratch, &draft->nodes, branch);
    }
    *out_modes = columns[MODE];
    return NULL;
}

static Error *read_indexed(Lowering *lowering, ForestDraft *draft) {
    static const char *const names[] = {"targetids", "weights", NULL};
    Arena *scratch = lowering->scratch;
    Tensor leaves[2];
    Tensor modes;
    TRY(read_columns(lowering, "leaf_", names, leaves));
    TRY(read_branches(lowering, draft, tensor_count(&leaves[0]), &modes));
    for (int64_t i = 0; i < tensor_count(&leaves[0]); i++) {
        DraftNode leaf = {{TREE_LEAF}};
        VECTOR_PUSH(scratch, &leaf.votes, (Vote){tensor_int(&leaves[0], i), tensor_float(&leaves[1], i)});
        VECTOR_PUSH(scratch, &draft->nodes, leaf);
    }
    Tensor members = column(lowering, "membership_values", "");
    for (int64_t i = 0, next_member = 0; i < tensor_count(&modes); i++) {
        if (tensor_int(&modes, i) == MODE_MEMBER)
            chain_members(scratch, draft, i, &members, &next_member);
    }
    Ints roots = node_ints(lowering->node, "tree_roots");
    for (int i = 0; i < roots.count; i++) {
        REQUIRE(roots.items[i] >= 0 && roots.items[i] < tensor_count(&modes), "tree %d has no root", i);
        VECTOR_PUSH(scratch, &draft->roots, roots.items[i]);
    }
    return NULL;
}

static Error *lower_tree_ensemble(Lowering *lowering) {
    int64_t aggregate = lowering_take_int(lowering, "aggregate_function", 1);
    int64_t transform = lowering_take_int(lowering, "post_transform", POST_NONE);
    REQUIRE(aggregate >= 0 && aggregate < COUNT_OF(aggregate_names) - 1, "there is no aggregate %" PRId64,
            aggregate);
    REQUIRE(transform >= 0 && transform <= POST_PROBIT, "there is no post_transform %" PRId64, transform);
    ForestDraft draft = begin_draft(lowering_take_int(lowering, "n_targets", 1), aggregate);
    TRY(read_indexed(lowering, &draft));
    Value *scores = build_forest(lowering, &draft, lowering_input(lowering, 0));
    return lower_to(lowering, ml_transform(lowering->builder, scores, (PostTransform)transform));
}

static const LoweringRule rules[] = {
    {"TreeEnsemble", 5, NEWEST, lower_tree_ensemble},
    {"TreeEnsembleClassifier", 1, NEWEST, lower_tree_classifier},
    {"TreeEnsembleRegressor", 1, NEWEST, lower_tree_regressor},
};

const LoweringFamily ml_tree_lowerings = {"ai.onnx.ml", rules, COUNT_OF(rules)};
