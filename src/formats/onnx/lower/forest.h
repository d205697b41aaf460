// Gathers the trees of ai.onnx.ml, whose nodes come in any order, into the core's TreeEnsemble.
#pragma once

#include "formats/onnx/lower/rule.h"
#include "ops/trees.h"

typedef struct Vote {
    int64_t target;
    double weight;
} Vote;

typedef struct DraftNode {
    TreeNode node; // `next` indexes the drafts, and is not used for a leaf
    double threshold;
    VECTOR(Vote) votes;
} DraftNode;

typedef struct ForestDraft {
    VECTOR(DraftNode) nodes;
    VECTOR(int64_t) roots;
    int64_t targets;
    TreeAggregate aggregate;
    bool averages;
} ForestDraft;

// The scores of the rows of `x`. Every index in the draft is in range; a cycle is an error.
Value *build_forest(Lowering *lowering, const ForestDraft *draft, Value *x);
