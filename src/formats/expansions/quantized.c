// QuantizeLinear and DequantizeLinear, spelled out in float32.
#include <math.h>

#include "formats/expansions/expansions.h"

enum { INPUT, SCALE, ZERO_POINT };

// A scale or a zero point, in float32, ready to be broadcast.
static Value *build_parameter(Builder *builder, const Node *node, int slot) {
    Value *x = node->inputs[INPUT];
    Value *parameter = build_cast(builder, node->inputs[slot], RABBET_FLOAT32);
    int64_t axis = node_int(node, "axis");
    if (tensor_count(&parameter->tensor) == 1)
        return build_lone(builder, parameter);
    if (node_int(node, "block_size") == 0)
        return build_aligned(builder, parameter, x, axis);
    Value *places = build_counting(builder, build_dim(builder, x, (int)axis));
    Value *blocks = build(builder, "Div", places, build_int(builder, node_int(node, "block_size")));
    return build_taken(builder, parameter, axis, blocks);
}

bool expand_dequantize(Builder *builder, const Node *node, Value **out_results) {
    Value *x = build_cast(builder, node->inputs[INPUT], RABBET_FLOAT32);
    if (node_input(node, ZERO_POINT))
        x = build(builder, "Sub", x, build_parameter(builder, node, ZERO_POINT));
    x = build(builder, "Mul", x, build_parameter(builder, node, SCALE));
    return expand_to(out_results, build_cast(builder, x, node->outputs[0]->tensor.dtype));
}

bool expand_quantize(Builder *builder, const Node *node, Value **out_results) {
    DType dtype = node->outputs[0]->tensor.dtype;
    double count = ldexp(1, dtype_bits(dtype));
    double least = dtype_in(dtype, DTYPES_SIGNED) ? -count / 2 : 0;
    Value *x = build_cast(builder, node->inputs[INPUT], RABBET_FLOAT32);
    x = build(builder, "Round", build(builder, "Div", x, build_parameter(builder, node, SCALE)));
    if (node_input(node, ZERO_POINT))
        x = build(builder, "Add", x, build_parameter(builder, node, ZERO_POINT));
    x = build_clamped(builder, x, least, least + count - 1);
    return expand_to(out_results, build_cast(builder, x, dtype));
}
