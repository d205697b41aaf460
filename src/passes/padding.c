// Lets a convolution add the zeros that a Pad puts around its input.
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"

// The amounts before and after each axis, if the Pad adds zeros and crops nothing.
static bool match_zero_padding(const Node *pad, int rank, int64_t out_amounts[2][MAX_RANK]) {
    double fill = 0;
    int64_t amounts[2 * MAX_RANK];
    int count = 0;
    Permutation axes = permutation_identity(rank);
    if (!text_equal(node_string(pad, "mode"), "constant") ||
        (node_input(pad, 2) && !match_scalar(pad->inputs[2], &fill)) || fill != 0 ||
        (node_input(pad, 3) && !match_ints(pad->inputs[3], MAX_RANK, axes.axes, &axes.rank)) ||
        !match_ints(pad->inputs[1], 2 * MAX_RANK, amounts, &count) || count != 2 * axes.rank)
        return false;
    for (int i = 0; i < count; i++) {
        if (amounts[i] < 0 || amounts[i] > INT32_MAX)
            return false;
        out_amounts[i / axes.rank][axis_from_front(axes.axes[i % axes.rank], rank)] = amounts[i];
    }
    return true;
}

bool fold_padding(Node *node) {
    const Node *pad = node_is(node, "Conv") ? produced_by(node->inputs[0], "Pad") : NULL;
    if (!pad)
        return false;
    int rank = value_rank(pad->inputs[0]);
    int64_t amounts[2][MAX_RANK] = {{0}};
    const char *automatic = node_string_or(node, "auto_pad", "NOTSET");
    bool is_explicit = text_equal(automatic, "NOTSET");
    if (rank < 3 || !(is_explicit || text_equal(automatic, "VALID")) ||
        !match_zero_padding(pad, rank, amounts))
        return false;

    int spatial = rank - 2;
    int first = node_int(node, "channels_last") ? 1 : 2;
    int channel = first == 1 ? rank - 1 : 1;
    Ints own = is_explicit ? node_ints(node, "pads") : (Ints){0};
    int64_t pads[2 * MAX_RANK];
    for (int side = 0; side < 2; side++) {
        if (amounts[side][0] != 0 || amounts[side][channel] != 0)
            return false;
        for (int i = 0; i < spatial; i++)
            pads[side * spatial + i] =
                amounts[side][first + i] + (own.count ? own.items[side * spatial + i] : 0);
    }
    Builder builder = builder_before(node);
    AttributeList changes =
        ATTRIBUTES(ints_attribute("pads", (Ints){pads, 2 * spatial}), string_attribute("auto_pad", "NOTSET"));
    return rewrite_as(&builder, node, build_variant(&builder, node, changes, VALUES(pad->inputs[0])));
}
