// Attention, spelled out. Operands have the axes batch, head, token and feature.
#include <math.h>

#include "formats/expansions/expansions.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { HEAD = 1, TOKEN, FEATURE };
// The values of qk_matmul_output_mode.
enum { AFTER_PRODUCT, AFTER_MASK, AFTER_SOFTCAP, AFTER_SOFTMAX, STAGE_COUNT };

static Value *build_heads(Builder *builder, const Node *node, int slot) {
    Value *x = node->inputs[slot];
    if (value_rank(x) == 3) {
        int64_t heads = node_int(node, slot == QUERY ? "q_num_heads" : "kv_num_heads");
        Dim hidden = value_shape(x)->dims[2];
        Value *shape = build_ints(builder, INTS(0, 0, heads, hidden > 0 ? hidden / heads : -1));
        x = build_permuted(builder, build(builder, "Reshape", x, shape), INTS(0, 2, 1, 3));
    }
    Value *past = slot == QUERY ? NULL : node_input(node, slot == KEY ? PAST_KEY : PAST_VALUE);
    return past ? build_joined(builder, TOKEN, VALUES(past, x)) : x;
}

// Repeats the heads that several of the query's share.
static Value *build_shared(Builder *builder, Value *x, Value *query) {
    Dim heads = shape_dim(value_shape(x), HEAD);
    if (heads == 1 || dim_same(heads, shape_dim(value_shape(query), HEAD)))
        return x;
    Value *count = build_dim(builder, query, HEAD);
    Value *group_size = build(builder, "Div", count, build_dim(builder, x, HEAD));
    Value *indices = build(builder, "Div", build_counting(builder, count), group_size);
    return build_taken(builder, x, HEAD, indices);
}

static Value *build_scores(Builder *builder, const Node *node, Value *query, Value *key) {
    Value *scale = build_scalar(builder, RABBET_FLOAT32, node_float(node, "scale"));
    if (!attribute_find(node_attributes(node), "scale")) {
        Value *width = build_cast(builder, build_dim(builder, query, FEATURE), RABBET_FLOAT32);
        scale = build(builder, "Reciprocal", build(builder, "Sqrt", width));
    }
    // The query is scaled first, since the bare product may overflow in float16.
    Value *scaled = build(builder, "Mul", query, build_cast(builder, scale, query->tensor.dtype));
    return build(builder, "MatMul", scaled,
                 build_permuted(builder, build_shared(builder, key, query), INTS(0, 1, 3, 2)));
}

// A mask that stops short of the last keys hides them, unless it has one element for all.
static Value *build_full_mask(Builder *builder, Value *mask, Value *key, DType dtype) {
    bool is_bool = mask->tensor.dtype == RABBET_BOOL;
    mask = is_bool ? mask : build_cast(builder, mask, dtype);
    int rank = value_rank(mask);
    Dim length = shape_dim(value_shape(mask), -1);
    if (rank < 1 || length == 1 || dim_same(length, shape_dim(value_shape(key), TOKEN)))
        return mask;
    Value *size = build_dim(builder, mask, -1);
    Value *missing = build(builder, "Sub", build_dim(builder, key, TOKEN), size);
    missing = build(builder, "Where", build(builder, "Equal", size, build_size(builder, 1)),
                    build_size(builder, 0), missing);
    Value *zeros = build_ints(builder, (Ints){(int64_t[2 * MAX_RANK]){0}, 2 * rank - 1});
    Value *hidden = build_scalar(builder, mask->tensor.dtype, is_bool ? 0 : -INFINITY);
    return build(builder, "Pad", mask, build_joined(builder, 0, VALUES(zeros, missing)), hidden);
}

static Value *build_both(Builder *builder, Value *so_far, Value *condition) {
    return so_far ? build(builder, "And", so_far, condition) : condition;
}

// Where the queries stand among the keys, as a column. In a padded cache, they are the last that count.
static Value *build_places(Builder *builder, const Node *node, Value *query, Value *counts) {
    Value *length = build_dim(builder, query, TOKEN);
    Value *places = build_unsqueezed(builder, build_counting(builder, length), 1);
    if (node_input(node, PAST_KEY))
        return build(builder, "Add", places, build_dim(builder, node->inputs[PAST_KEY], TOKEN));
    return counts ? build(builder, "Add", places, build(builder, "Sub", counts, length)) : places;
}

// Which keys each query sees; NULL for all.
static Value *build_visible(Builder *builder, const Node *node, Value *bool_mask, Value *query, Value *key) {
    Value *visible = bool_mask;
    Value *keys = build_counting(builder, build_dim(builder, key, TOKEN));
    Value *counts = node_input(node, KEY_COUNTS);
    if (counts) {
        counts = build(builder, "Unsqueeze", build_cast(builder, counts, RABBET_INT64),
                       build_ints(builder, INTS(1, 2, 3)));
        visible = build_both(builder, visible, build(builder, "Less", keys, counts));
    }
    if (node_int(node, "is_causal"))
        visible = build_both(builder, visible,
                             build(builder, "LessOrEqual", keys, build_places(builder, node, query, counts)));
    return visible;
}

// From the scores at the first stage to those at the others.
static void build_stages(Builder *builder, const Node *node, Value *query, Value *key,
                         Value *stages[STAGE_COUNT]) {
    Value *scores = stages[AFTER_PRODUCT];
    DType dtype = query->tensor.dtype;
    Value *mask = node_input(node, MASK) ? build_full_mask(builder, node->inputs[MASK], key, dtype) : NULL;
    Value *bool_mask = mask && mask->tensor.dtype == RABBET_BOOL ? mask : NULL;
    if (mask && !bool_mask)
        scores = build(builder, "Add", scores, mask);
    Value *visible = build_visible(builder, node, bool_mask, query, key);
    if (visible)
        scores = build(builder, "Where", visible, scores, build_scalar(builder, dtype, -INFINITY));
    stages[AFTER_MASK] = scores;
    if (node_float(node, "softcap") > 0) {
        Value *cap = build_scalar(builder, dtype, node_float(node, "softcap"));
        scores = build(builder, "Mul", build(builder, "Tanh", build(builder, "Div", scores, cap)), cap);
    }
    stages[AFTER_SOFTCAP] = scores;
    // A query that sees nothing weighs all keys alike.
    if (bool_mask || node_input(node, KEY_COUNTS)) {
        Value *axes = value_rank(visible) == 0 ? NULL : build_size(builder, -1);
        Value *sees_any = build(builder, "ReduceMax", visible, axes);
        scores = build(builder, "Where", sees_any, scores, build_scalar(builder, dtype, 0));
    }
    int64_t precision = node_int(node, "softmax_precision");
    DType wide = precision == RABBET_FLOAT64 || (precision == RABBET_FLOAT32 && dtype != RABBET_FLOAT64)
                     ? (DType)precision
                     : dtype;
    stages[AFTER_SOFTMAX] =
        build_cast(builder, build(builder, "Softmax", build_cast(builder, scores, wide)), dtype);
}

bool expand_attention(Builder *builder, const Node *node, Value **out_results) {
    for (int slot = QUERY; slot <= VALUE; slot++) {
        if (value_rank(node->inputs[slot]) == RANK_UNKNOWN)
            return false;
    }
    Value *query = build_heads(builder, node, QUERY);
    Value *key = build_heads(builder, node, KEY);
    Value *value = build_heads(builder, node, VALUE);
    Value *stages[STAGE_COUNT] = {build_scores(builder, node, query, key)};
    build_stages(builder, node, query, key, stages);
    Value *mixed = build_cast(builder, build_shared(builder, value, query), query->tensor.dtype);
    mixed = build(builder, "MatMul", stages[AFTER_SOFTMAX], mixed);
    if (value_rank(node->inputs[QUERY]) == 3)
        mixed = build(builder, "Reshape", build_permuted(builder, mixed, INTS(0, 2, 1, 3)),
                      build_ints(builder, INTS(0, 0, -1)));
    return expand_to_all(out_results, node,
                         VALUES(mixed, key, value, stages[node_int(node, "qk_matmul_output_mode")]));
}
