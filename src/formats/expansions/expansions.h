// Composite core ops, spelled out in simpler ones, for the targets that lack them.
#pragma once

#include "formats/lowering/shaping.h"

// Builds one result for each of the node's outputs, and leaves the node alone. False if that takes a rank
// which is not known.
typedef bool (*Expander)(Builder *builder, const Node *node, Value **out_results);

bool expand_attention(Builder *builder, const Node *node, Value **out_results);
bool expand_dequantize(Builder *builder, const Node *node, Value **out_results);
bool expand_gelu(Builder *builder, const Node *node, Value **out_results);
// With the channels first.
bool expand_group_norm(Builder *builder, const Node *node, Value **out_results);
bool expand_hard_swish(Builder *builder, const Node *node, Value **out_results);
bool expand_layer_norm(Builder *builder, const Node *node, Value **out_results);
bool expand_mish(Builder *builder, const Node *node, Value **out_results);
// To integers of whole bytes.
bool expand_quantize(Builder *builder, const Node *node, Value **out_results);
// RNN, GRU and LSTM, with every attribute.
bool expand_recurrent(Builder *builder, const Node *node, Value **out_results);
bool expand_rms_norm(Builder *builder, const Node *node, Value **out_results);
bool expand_swish(Builder *builder, const Node *node, Value **out_results);
bool expand_trilu(Builder *builder, const Node *node, Value **out_results);

// x * scale + bias, less the steps that do nothing. The bias may be NULL.
Value *build_affine(Builder *builder, Value *x, Value *scale, Value *bias);

// ---- The last step of an expansion ----

static inline bool expand_to(Value **out_results, Value *result) {
    out_results[0] = result;
    return true;
}

// The results past the node's outputs are ignored.
static inline bool expand_to_all(Value **out_results, const Node *node, ValueList results) {
    for (int port = 0; port < MIN(node->output_count, results.count); port++)
        out_results[port] = results.items[port];
    return true;
}
