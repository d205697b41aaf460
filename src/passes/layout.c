// Gives convolution, pooling and normalization the layout that is asked for, by putting each between two
// Transposes. The other passes then cancel those.
#include "passes/layout.h"

#include "passes/match.h"
#include "passes/pass.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"

bool node_change_layout(Node *node, bool channels_last) {
    int rank = MAX(value_rank(node->inputs[0]), value_rank(node->outputs[0]));
    // MaxPool's indices count elements in one layout.
    if (rank < 2 || node->output_count > 1)
        return false;
    Permutation to_last = permutation_moving(rank, 1, rank - 1);
    Permutation to_first = permutation_inverse(&to_last);
    Builder builder = builder_before(node);
    Value *x = build_transposed(&builder, node->inputs[0], channels_last ? &to_last : &to_first);
    Value *y =
        build_variant(&builder, node, ATTRIBUTES(int_attribute("channels_last", channels_last)), VALUES(x));
    return rewrite_as(&builder, node, build_transposed(&builder, y, channels_last ? &to_first : &to_last));
}

bool set_layout(Graph *graph, const PassOptions *options) {
    bool has_changed = false;
    FOR_EACH_NODE (node, graph) {
        if ((node_int_or(node, "channels_last", options->channels_last) != 0) != options->channels_last)
            has_changed |= node_change_layout(node, options->channels_last);
    }
    return has_changed;
}

static bool mean_as_pool(Node *node, bool channels_last) {
    int rank = value_rank(node->inputs[0]);
    unsigned axes = 0;
    if (rank < 4 || !dtype_is_float(node->inputs[0]->tensor.dtype) || !match_reduced_axes(node, &axes) ||
        axes != (channels_last ? axis_range(1, rank - 1) : axis_range(2, rank)))
        return false;
    Builder builder = builder_before(node);
    Value *mean = build_with(&builder, "GlobalAveragePool",
                             ATTRIBUTES(int_attribute("channels_last", channels_last)), node->inputs[0]);
    if (!node_int(node, "keepdims"))
        mean = build(&builder, "Squeeze", mean, node->inputs[1]);
    return rewrite_as(&builder, node, mean);
}

bool recognize_global_pooling(Graph *graph, const PassOptions *options) {
    bool has_changed = false;
    FOR_EACH_NODE (node, graph) {
        if (node_is(node, "ReduceMean"))
            has_changed |= mean_as_pool(node, options->channels_last);
    }
    return has_changed;
}
