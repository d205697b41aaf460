#include "ops/groups.h"

enum { INPUT, SCALE, ZERO_POINT };

bool node_has_scaling(const Node *node) {
    if (!node_is_conversion(node) || !node_reads_constants(node, SCALE))
        return false;
    Dim count = tensor_count(&node->inputs[SCALE]->tensor);
    return count == 1 || (count > 1 && value_rank(node->inputs[INPUT]) != RANK_UNKNOWN);
}

Scaling scaling_of(const Node *node) {

    const Tensor *scales = &node->inputs[SCALE]->tensor;
    Scaling scaling = {conversion_integers(node)->tensor.dtype, tensor_count(scales), .scales = scales,
                       .zero_points =
                           node_input(node, ZERO_POINT) ? &node->inputs[ZERO_POINT]->tensor : NULL};
    if (scaling.count > 1) {
        scaling.axis = axis_from_front(node_int(node, "axis"), value_rank(node->inputs[INPUT]));
        scaling.block_size = node_int(node, "block_size");
    }
    return scaling;
}

float scaling_scale(const Scaling *scaling, int64_t index) {
    return (float)tensor_float(scaling->scales, scaling->count == 1 ? 0 : index);
}

int64_t scaling_zero_point(const Scaling *scaling, int64_t index) {
    return scaling->zero_points ? tensor_int(scaling->zero_points, scaling->count == 1 ? 0 : index) : 0;
}

bool scaling_is_symmetric(const Scaling *scaling) {
    for (int64_t i = 0; i < scaling->count; i++) {
        if (scaling_zero_point(scaling, i) != 0)
            return false;
    }
    return true;
}

bool scaling_equal(const Scaling *a, const Scaling *b) {
    if (a->dtype != b->dtype || a->count != b->count || a->axis != b->axis || a->block_size != b->block_size)
        return false;
    for (int64_t i = 0; i < a->count; i++) {
        if (scaling_scale(a, i) != scaling_scale(b, i) ||
            scaling_zero_point(a, i) != scaling_zero_point(b, i))
            return false;
    }
    return true;
}

Node *match_dequantize(const Value *value) {
    Node *node = value ? value->producer : NULL;
    return node_is(node, "DequantizeLinear") && node_has_scaling(node) ? node : NULL;
}

Node *match_quantize(const Value *value) {
    Node *node = value ? value_sole_reader(value) : NULL;
    return node_is(node, "QuantizeLinear") && node_has_scaling(node) ? node : NULL;
}

bool match_quantized_group(const Node *node, QuantizedGroup *out_group) {
    if (node->output_count != 1 || !node->outputs[0])
        return false;
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *input = node->inputs[slot];
        if (input && dtype_is_float(input->tensor.dtype) && !value_is_constant(input) &&
            !match_dequantize(input))
            return false;
    }
    Node *reader = value_sole_reader(node->outputs[0]);
    bool activates = node_is_any(reader, "Relu", "Clip") && node_reads_constants(reader, 1);
    *out_group =
        (QuantizedGroup){activates ? reader : NULL, match_quantize((activates ? reader : node)->outputs[0])};
    return out_group->quantize != NULL;
}
