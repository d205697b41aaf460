// QuantizeLinear and DequantizeLinear, which gained types and granularities with nearly every opset.
#include "formats/onnx/raise/raising.h"
#include "ops/groups.h"

enum { INPUT, SCALE, ZERO_POINT };
enum { FIRST_PER_AXIS = 13, FIRST_WITH_HALVES = 19, FIRST_WITH_BLOCKS = 21, FIRST_WITH_MIXED_FLOATS = 23 };

#define SIXTEEN_BITS (DTYPE(INT16) | DTYPE(UINT16))

// The core lets one scale of any rank serve the whole tensor.
static bool fit_single_scale(Raising *raising) {
    Node *node = raising->node;
    if (tensor_count(&node->inputs[SCALE]->tensor) != 1)
        return false;
    for (int slot = SCALE; slot < node->input_count; slot++) {
        if (value_rank(node->inputs[slot]) != 0)
            node_set_input(node, slot, build(raising->builder, "Squeeze", node->inputs[slot]));
    }
    raising_drop(raising, "axis");
    raising_drop(raising, "block_size");
    return true;
}

// ONNX dequantizes no int64, but a bias of that type nearly always fits in int32.
static void narrow_bias(Raising *raising) {
    Node *node = raising->node;
    const Value *bias = node->inputs[INPUT];
    if (bias->tensor.dtype != RABBET_INT64 || !value_is_constant(bias) || !node_has_scaling(node))
        return;
    Scaling scaling = scaling_of(node);
    bool fits = scaling_is_symmetric(&scaling);
    for (int64_t i = 0; fits && i < tensor_count(&bias->tensor); i++)
        fits = tensor_int(&bias->tensor, i) == (int32_t)tensor_int(&bias->tensor, i);
    for (int slot = INPUT; fits && slot < node->input_count; slot++) {
        if (slot != SCALE && node->inputs[slot])
            node_set_input(node, slot, build_cast(raising->builder, node->inputs[slot], RABBET_INT32));
    }
}

Error *raise_dequantize(Raising *raising) {
    const Node *node = raising->node;
    int opset = raising->opset;
    if (!fit_single_scale(raising) && opset < FIRST_PER_AXIS)
        return raising_refuse(raising, FIRST_PER_AXIS, "with several scales");
    narrow_bias(raising);
    DType integers = node->inputs[INPUT]->tensor.dtype;
    DType scale = node->inputs[SCALE]->tensor.dtype;
    if (node->outputs[0]->tensor.dtype == scale)
        raising_drop(raising, "output_dtype");
    if (dtype_in(integers, DTYPE(UINT32) | DTYPE(INT64) | DTYPE(UINT64)) ||
        (opset < FIRST_WITH_HALVES && scale != RABBET_FLOAT32) ||
        (opset < FIRST_WITH_BLOCKS &&
         (dtype_in(integers, SIXTEEN_BITS) || node_int(node, "block_size") > 0)) ||
        (opset < FIRST_WITH_MIXED_FLOATS && raising_has(raising, "output_dtype")))
        raising_expand(raising, expand_dequantize);
    return NULL;
}

// Older opsets divide in float32, and want the input and the scale to have one type.
static void fit_floats(Raising *raising) {
    Node *node = raising->node;
    if (node_int(node, "precision") == RABBET_FLOAT32)
        raising_drop(raising, "precision");
    if (raising->opset >= FIRST_WITH_HALVES &&
        node->inputs[INPUT]->tensor.dtype == node->inputs[SCALE]->tensor.dtype)
        return;
    for (int slot = INPUT; slot <= SCALE; slot++)
        node_set_input(node, slot, build_cast(raising->builder, node->inputs[slot], RABBET_FLOAT32));
}

Error *raise_quantize(Raising *raising) {
    raising_drop(raising, "ties_away");
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    DType dtype = node->outputs[0]->tensor.dtype;
    if (!fit_single_scale(raising) && raising->opset < FIRST_PER_AXIS)
        return raising_refuse(raising, FIRST_PER_AXIS, "with several scales");
    if (!dtype_in(dtype, DTYPES_FLOAT8))
        raising_drop(raising, "saturate");
    if (raising->opset < FIRST_WITH_MIXED_FLOATS)
        fit_floats(raising);
    if (raising->opset >= FIRST_WITH_BLOCKS)
        return NULL;
    if (dtype_in(dtype, SIXTEEN_BITS))
        return raising_refuse(raising, FIRST_WITH_BLOCKS, "to 16 bits");
    // Only the zero point can tell the type.
    if (!node_input(node, ZERO_POINT) && dtype != RABBET_UINT8)
        raising_set_input(raising, ZERO_POINT,
                          build_zeros(builder, dtype, build(builder, "Shape", node->inputs[SCALE])));
    raising_drop(raising, "output_dtype");
    return NULL;
}
