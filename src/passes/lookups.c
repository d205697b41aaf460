// Looks rows up in a quantized table before dequantizing them, so that the table is never expanded.
#include "ops/weights.h"
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

// Gather itself would expand a packed table, and scales along its own axis would have to be gathered too.
bool gather_before_dequantizing(Node *node) {
    const Node *dequantize = node_is(node, "Gather") ? match_quantized_weights(node->inputs[0]) : NULL;
    if (!dequantize || node_int(dequantize, "block_size") != 0 ||
        dtype_in(dequantize->inputs[0]->tensor.dtype, DTYPES_PACKED))
        return false;
    int64_t axis = node_int(dequantize, "axis");
    if (tensor_count(&dequantize->inputs[1]->tensor) != 1) {
        int rank = value_rank(node->inputs[0]);
        int gather_axis = axis_from_front(node_int(node, "axis"), rank);
        axis = axis_from_front(axis, rank);
        if (axis == gather_axis)
            return false;
        axis = axis > gather_axis ? axis - rank : axis;
    }
    Builder builder = builder_before(node);
    Value *picked = build_variant(&builder, node, NO_ATTRIBUTES, VALUES(dequantize->inputs[0]));
    return rewrite_as(
        &builder, node,
        build_variant(&builder, dequantize, ATTRIBUTES(int_attribute("axis", axis)), VALUES(picked)));
}
