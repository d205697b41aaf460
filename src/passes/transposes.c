// Rules that merge a Transpose with its neighbours, or bring it nearer to one that it can merge with.
#include "graph/constant.h"
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/reorder.h"
#include "passes/rewrite.h"
#include "passes/views.h"

enum { MAX_SHUFFLED_CHANNELS = 1 << 16 };

// The axes that a Reshape leaves alone at each end. Between them is a group of at least one on each side.
typedef struct Regrouping {
    int begin;
    int old_end;
    int new_end;
} Regrouping;

static Regrouping find_regrouping(const Shape *old, const Shape *new) {
    Regrouping group = {0, old->rank, new->rank};
    while (MIN(group.old_end, group.new_end) > 1 &&
           dim_same(old->dims[group.old_end - 1], new->dims[group.new_end - 1])) {
        group.old_end--;
        group.new_end--;
    }
    while (group.begin + 1 < MIN(group.old_end, group.new_end) &&
           dim_same(old->dims[group.begin], new->dims[group.begin]))
        group.begin++;
    return group;
}

// The Transpose that does the same after the regrouping, if the group's axes were neighbours before it.
static bool regroup_order(const Permutation *order, Regrouping group, Permutation *out_order) {
    int64_t first = order->axes[group.begin];
    for (int axis = group.begin; axis < group.old_end; axis++) {
        if (order->axes[axis] != first + axis - group.begin)
            return false;
    }
    int growth = group.new_end - group.old_end;
    out_order->rank = order->rank + growth;
    for (int axis = 0; axis < out_order->rank; axis++) {
        bool is_in_group = axis >= group.begin && axis < group.new_end;
        int64_t old = is_in_group ? first : order->axes[axis < group.begin ? axis : axis - growth];
        out_order->axes[axis] = is_in_group ? first + axis - group.begin : old + (old > first ? growth : 0);
    }
    return true;
}

// Reshape(Transpose(x)) becomes Transpose(Reshape(x)), where one of the two then meets its like.
static bool reshape_first(Node *node) {
    Permutation order;
    Permutation later;
    Value *x = match_transpose(node->inputs[0], &order);
    const Shape *shape = value_shape(node->outputs[0]);
    if (!x || !is_read_once(node->inputs[0]) || order.rank < 1 || shape->rank < 1 ||
        !(produced_by(x, "Reshape") || node_is(value_sole_reader(node->outputs[0]), "Transpose")) ||
        !regroup_order(&order, find_regrouping(value_shape(node->inputs[0]), shape), &later))
        return false;
    Permutation back = permutation_inverse(&later);
    Shape regrouped = permutation_apply(&back, shape);
    Builder builder = builder_before(node);
    Value *source = produced_by(x, "Reshape") ? operand_of(x, "Reshape") : x;
    Value *y = build_constant_reshape(&builder, source, &regrouped, node);
    if (!y && node_is(node, "Reshape") && node->inputs[1]->tensor.partial && !reshape_target_has(node, 0)) {
        Value *picks = build_ints(&builder, (Ints){back.axes, back.rank});
        y = build_literal_reshape(&builder, x, build(&builder, "Gather", node->inputs[1], picks));
    }
    return y && rewrite_as(&builder, node, build_transposed(&builder, y, &later));
}

// A channel shuffle splits an axis in two, swaps the halves and joins them. As a Gather it suits any layout.
static bool shuffle_as_gather(Node *node) {
    Permutation order;
    const Value *split = match_transpose(node->inputs[0], &order);
    Value *x = operand_of(split, "Reshape");
    const Shape *shape = value_shape(node->outputs[0]);
    if (!x || !is_read_once(node->inputs[0]) || shape->rank < 3 || order.rank != shape->rank + 1 ||
        !shape_same(value_shape(x), shape))
        return false;
    Regrouping group = find_regrouping(shape, value_shape(split));
    int axis = group.begin;
    Permutation swap = permutation_moving(order.rank, axis, axis + 1);
    Dim groups = shape_dim(value_shape(split), axis);
    Dim size = shape_dim(value_shape(split), axis + 1);
    Dim channels = dim_multiply(groups, size);
    if (group.old_end != axis + 1 || !permutation_equal(&order, &swap) || channels != shape->dims[axis] ||
        channels < 1 || channels > MAX_SHUFFLED_CHANNELS)
        return false;
    Value *picks = constant_create(node->graph, RABBET_INT64, SHAPE(channels));
    for (int64_t i = 0; i < channels; i++)
        ((int64_t *)picks->tensor.data)[i] = i % groups * size + i / groups;
    Builder builder = builder_before(node);
    return rewrite_as(&builder, node,
                      build_with(&builder, "Gather", ATTRIBUTES(int_attribute("axis", axis)), x, picks));
}

// Dynamic quantization seeks the range of a whole tensor, which no Transpose changes.
static bool find_extreme_untransposed(Node *node) {
    Permutation order;
    Value *x = match_transpose(node->inputs[0], &order);
    if (!x || node_input(node, 1) || node_int(node, "noop_with_empty_axes"))
        return false;
    Builder builder = builder_before(node);
    return rewrite_as(&builder, node, build_variant(&builder, node, NO_ATTRIBUTES, VALUES(x)));
}

bool simplify_transposes(Node *node) {
    if (node_is(node, "ReduceMin") || node_is(node, "ReduceMax"))
        return find_extreme_untransposed(node);
    if (node_is(node, "Transpose"))
        return merge_transposes(node);
    return node_is_view(node) && (shuffle_as_gather(node) || reshape_first(node));
}

static bool is_cut(const Node *node) {
    if (node_is(node, "Gather"))
        return value_rank(node->inputs[1]) == 0;
    return node_is_any(node, "Split", "Slice", "Squeeze");
}

// Where q, k and v are cut from one transposed projection, each gets a Transpose that Attention can absorb.
bool cut_before_transposing(Node *node) {
    enum { MAX_CUTS = 8 };
    Permutation order;
    if (!is_cut(node) || !match_transpose(node->inputs[0], &order))
        return false;
    int cuts = 0;
    for (const Use *use = node->inputs[0]->uses; use; use = use->next) {
        if (!is_cut(use->node) || ++cuts > MAX_CUTS)
            return false;
    }
    Permutation back = permutation_inverse(&order);
    return node_reorder(node, &back);
}

// A Transpose between an op and its QuantizeLinear or DequantizeLinear would split their group.
bool transpose_quantized(Node *node) {
    Permutation order;
    if (node_is(node, "QuantizeLinear") && is_read_once(node->inputs[0])) {
        const Value *x = match_transpose(node->inputs[0], &order);
        if (!x || produced_by(x, "DequantizeLinear"))
            return false;
        Permutation back = permutation_inverse(&order);
        return node_reorder(node, &back);
    }
    const Node *dequantize = produced_by(match_transpose(node->outputs[0], &order), "DequantizeLinear");
    if (!dequantize || node_int(dequantize, "block_size") != 0 ||
        node_is(value_sole_reader(node->outputs[0]), "QuantizeLinear"))
        return false;
    Permutation places = permutation_inverse(&order);
    int64_t axis = node_int(dequantize, "axis");
    if (axis >= -order.rank && axis < order.rank)
        axis = places.axes[axis_from_front(axis, order.rank)];
    Builder builder = builder_before(node);
    Value *quantized = build_transposed(&builder, dequantize->inputs[0], &order);
    return rewrite_as(
        &builder, node,
        build_variant(&builder, dequantize, ATTRIBUTES(int_attribute("axis", axis)), VALUES(quantized)));
}

bool transpose_as_reshape(Node *node) {
    Permutation order;
    Value *x = node_is(node, "Transpose") ? match_transpose(node->outputs[0], &order) : NULL;
    if (!x || value_rank(x) != order.rank || !permutation_keeps_elements(&order, value_shape(x)))
        return false;
    Builder builder = builder_before(node);
    Value *y = build_constant_reshape(&builder, x, value_shape(node->outputs[0]), node);
    if (!y) {
        Value *picks = build_ints(&builder, (Ints){order.axes, order.rank});
        y = build_literal_reshape(&builder, x, build(&builder, "Gather", build(&builder, "Shape", x), picks));
    }
    return rewrite_as(&builder, node, y);
}
