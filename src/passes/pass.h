// What a pass is made of. Most are a rule that is offered each node in turn; a few need the whole graph.
#pragma once

#include "passes/passes.h"

// Rewrites what ends at the node, and says whether it did. The shapes are up to date as far as the node.
typedef bool (*Rule)(Node *node);
// Works on one graph, without its regions, and says whether it changed anything. All shapes are up to date.
typedef bool (*GraphRule)(Graph *graph, const PassOptions *options);

bool cut_before_transposing(Node *node);
bool fold_affine(Node *node);
bool fold_affine_without_growth(Node *node);
bool fold_constants(Node *node);
bool fold_padding(Node *node);
bool gather_before_dequantizing(Node *node);
bool fold_without_growth(Node *node);
bool move_as_integers(Node *node);
bool recognize_activation(Node *node);
bool recognize_attention(Node *node);
bool recognize_normalization(Node *node);
bool remove_flattening(Node *node);
bool remove_no_op(Node *node);
bool simplify_regions(Node *node);
bool simplify_transposes(Node *node);
bool simplify_views(Node *node);
bool stack_written_rows(Node *node);
bool transpose_as_reshape(Node *node);
bool transpose_into_gemm(Node *node);
bool transpose_quantized(Node *node);

bool absorb_heads(Graph *graph, const PassOptions *options);
bool merge_common_subexpressions(Graph *graph, const PassOptions *options);
bool recognize_global_pooling(Graph *graph, const PassOptions *options);
bool remove_dead_code(Graph *graph, const PassOptions *options);
bool set_layout(Graph *graph, const PassOptions *options);
bool sink_transposes(Graph *graph, const PassOptions *options);
bool widen_halves(Graph *graph, const PassOptions *options);

// Gives the captures in a node's regions what is now known of them outside.
void inform_regions(const Node *node);
// Keeps one of each set of equal constants up to this size.
void merge_constants(Graph *graph, size_t max_bytes, Arena *scratch);
