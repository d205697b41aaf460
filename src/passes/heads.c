// Lets Attention do the moving and repeating of heads, and the growing of caches, that models spell out
// around it.
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"

enum { BATCH, HEAD, TOKEN, FEATURE };

static bool has_plain_heads(const Node *node) {
    if (!node_is(node, "Attention") || node->output_count > 1 || node->input_count > 4)
        return false;
    for (int slot = 0; slot < 3; slot++) {
        const Shape *shape = value_shape(node->inputs[slot]);
        if (shape->rank != 4 || shape->dims[FEATURE] < 1)
            return false;
    }
    return true;
}

// For grouped queries, each head of the keys or values is repeated by Unsqueeze, Expand and Reshape.
static Value *match_repeated_heads(const Value *value) {
    const Value *expanded = operand_of(value, "Reshape");
    const Value *spread = operand_of(expanded, "Expand");
    Value *x = spread && node_is_view(spread->producer) ? spread->producer->inputs[0] : NULL;
    if (!x || value_rank(x) != 4)
        return NULL;
    const Dim *dims = value_shape(x)->dims;
    Dim times = shape_dim(value_shape(expanded), 2);
    // A cache's length is computed afresh for the targets, so it has other symbols there.
    Dim tokens = dim_is_known(dims[TOKEN]) ? dims[TOKEN] : shape_dim(value_shape(expanded), -2);
    Dim last_tokens = dim_is_known(tokens) ? tokens : shape_dim(value_shape(value), -2);
    bool repeats =
        shape_same(value_shape(spread), &SHAPE(dims[BATCH], dims[HEAD], 1, dims[TOKEN], dims[FEATURE])) &&
        shape_same(value_shape(expanded), &SHAPE(dims[BATCH], dims[HEAD], times, tokens, dims[FEATURE])) &&
        shape_same(value_shape(value),
                   &SHAPE(dims[BATCH], dim_multiply(dims[HEAD], times), last_tokens, dims[FEATURE]));
    return repeats ? x : NULL;
}

static bool share_heads(Node *node) {
    Value *k = match_repeated_heads(node->inputs[1]);
    Value *v = match_repeated_heads(node->inputs[2]);
    if (!k || !v || !dim_same(value_shape(k)->dims[HEAD], value_shape(v)->dims[HEAD]))
        return false;
    Builder builder = builder_before(node);
    AttributeList changes = ATTRIBUTES(int_attribute("kv_num_heads", value_shape(k)->dims[HEAD]));
    if (!node_int(node, "kv_num_heads"))
        changes = NO_ATTRIBUTES;
    return rewrite_as(&builder, node, build_variant(&builder, node, changes, VALUES(node->inputs[0], k, v)));
}

// Where heads are split off by a -1, often only the product that follows tells how many there are.
static Dim count_query_heads(const Node *node) {
    enum { MAX_HOPS = 4 };
    const Value *value = node->outputs[0];
    const Dim *dims = value_shape(value)->dims;
    for (int hop = 0; hop < MAX_HOPS && !dim_is_known(dims[HEAD]) && dims[FEATURE] > 0 && is_read_once(value);
         hop++) {
        const Node *reader = value_sole_reader(value);
        const Shape *shape = value_shape(value);
        if (node_is(reader, "MatMul") && reader->inputs[0] == value && shape->rank == 3 &&
            dim_same(shape->dims[0], dims[BATCH]) && dim_same(shape->dims[1], dims[TOKEN])) {
            Dim width = shape_dim(value_shape(reader->inputs[1]), -2);
            return width > 0 && width % dims[FEATURE] == 0 ? width / dims[FEATURE] : dims[HEAD];
        }
        value = reader->outputs[0];
        // The zeroing of hidden rows may give the batch and the length new symbols.
        if (hop == 0 && node_is(reader, "Mul") && value_rank(value) == 4 &&
            dim_same(value_shape(value)->dims[HEAD], dims[HEAD]) &&
            dim_same(value_shape(value)->dims[FEATURE], dims[FEATURE]))
            dims = value_shape(value)->dims;
        else if (!node_is_view(reader) && !node_is(reader, "Transpose"))
            break;
    }
    return dims[HEAD];
}

// The 3-D form has heads after tokens. It is taken where every operand is transposed from that order.
static bool merge_heads(Node *node) {
    Permutation swap = PERMUTATION(BATCH, TOKEN, HEAD, FEATURE);
    Dim query_heads = count_query_heads(node);
    Value *operands[3];
    Dim heads[3];
    for (int slot = 0; slot < 3; slot++) {
        Permutation order;
        operands[slot] = match_transpose(node->inputs[slot], &order);
        heads[slot] = value_shape(node->inputs[slot])->dims[HEAD];
        if (dim_same(heads[slot], value_shape(node->inputs[0])->dims[HEAD]))
            heads[slot] = query_heads;
        if (!operands[slot] || !permutation_equal(&order, &swap) || heads[slot] < 1)
            return false;
    }
    Builder builder = builder_before(node);
    Dim width = 0;
    for (int slot = 0; slot < 3; slot++) {
        width = value_shape(node->inputs[slot])->dims[FEATURE];
        Value *target = build_ints(&builder, INTS(0, 0, dim_multiply(heads[slot], width)));
        operands[slot] = build(&builder, "Reshape", operands[slot], target);
    }
    AttributeList changes =
        ATTRIBUTES(int_attribute("q_num_heads", heads[0]), int_attribute("kv_num_heads", heads[2]));
    Value *y = build_variant(&builder, node, changes, (ValueList){operands, 3});
    y = build(&builder, "Reshape", y, build_ints(&builder, INTS(0, 0, heads[0], width)));
    return rewrite_as(&builder, node, build_transposed(&builder, y, &swap));
}

// A past and the recent tokens, joined for the node and for the graph's outputs alone.
static Node *match_cache(const Node *node, int slot) {
    Node *concat = produced_by(node->inputs[slot], "Concat");
    if (!concat || concat->input_count != 2 || axis_from_front(node_int(concat, "axis"), 4) != TOKEN)
        return NULL;
    for (const Use *use = concat->outputs[0]->uses; use; use = use->next) {
        if (use->node && use != &node->input_uses[slot])
            return NULL;
    }
    return concat;
}

// Attention then reads each head while its copy is in the cache. A past would move the edge of a causal mask.
static bool absorb_past(Node *node) {
    Node *keys = match_cache(node, 1);
    Node *values = match_cache(node, 2);
    if (!keys || !values || node_int(node, "is_causal") ||
        !dim_same(shape_dim(value_shape(keys->inputs[1]), TOKEN),
                  shape_dim(value_shape(values->inputs[1]), TOKEN)))
        return false;
    Builder builder = builder_before(node);
    Value *outputs[3];
    build_node(&builder, "Attention", node_attributes(node),
               VALUES(node->inputs[0], keys->inputs[1], values->inputs[1], node_input(node, 3),
                      keys->inputs[0], values->inputs[0]),
               COUNT_OF(outputs), outputs);
    if (!rewrite_as(&builder, node, outputs[0]))
        return false;
    if (!keys->is_removed)
        rewrite_as_existing(keys, outputs[1]);
    if (!values->is_removed)
        rewrite_as_existing(values, outputs[2]);
    return true;
}

// It looks ahead of each node, where a Rule would find stale shapes.
bool absorb_heads(Graph *graph, const PassOptions *options) {
    (void)options;
    bool has_changed = false;
    FOR_EACH_NODE (node, graph)
        has_changed |= has_plain_heads(node) && (share_heads(node) || merge_heads(node) || absorb_past(node));
    return has_changed;
}
