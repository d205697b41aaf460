// TreeEnsemble, an op of our own that every form of decision forest is lowered to.
//
// Its input is [rows, features], and its output [rows, targets] in the same type. The attribute `nodes`
// lists TreeNodes. Each tree's are together, from its entry in `roots` on. `thresholds` has a float64 for
// each node, and `vote_targets` and `vote_weights` an entry for each vote.
#pragma once

#include "base/common.h"

// How a feature compares with a threshold. A node's test is the set of outcomes that count as true.
enum { OUTCOME_LESS = 1, OUTCOME_EQUAL = 2, OUTCOME_GREATER = 4, OUTCOME_MISSING = 8 };

enum { TREE_LEAF = -1 };

typedef struct TreeNode {
    int64_t feature; // or TREE_LEAF
    int64_t test;
    int64_t next[2]; // the nodes for false and for true; for a leaf, where its votes begin and end
} TreeNode;

enum { TREE_NODE_INTS = sizeof(TreeNode) / sizeof(int64_t) };

typedef enum TreeAggregate { TREE_SUM, TREE_MIN, TREE_MAX } TreeAggregate;
