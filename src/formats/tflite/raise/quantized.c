// QuantizeLinear and DequantizeLinear, each on its own.
#include "formats/tflite/raise/quantized.h"

#include <math.h>

#include "formats/tflite/raise/families.h"
#include "graph/constant.h"
#include "ops/weights.h"
#include "passes/match.h"

enum { INPUT, SCALE, ZERO_POINT };

static bool has_usable_scales(const Scaling *scaling) {
    for (int64_t i = 0; i < scaling->count; i++) {
        if (!(scaling_scale(scaling, i) > 0) || isinf(scaling_scale(scaling, i)))
            return false;
    }
    return scaling->block_size == 0;
}

bool tflite_is_label(const Node *node) {
    if (!node_has_scaling(node))
        return false;
    bool quantizes = node_is(node, "QuantizeLinear");
    bool is_constant = value_is_constant(node->inputs[INPUT]);
    Scaling scaling = scaling_of(node);
    if ((quantizes ? node->inputs[INPUT] : node->outputs[0])->tensor.dtype != RABBET_FLOAT32 ||
        !has_usable_scales(&scaling) || (is_constant ? quantizes : scaling.count > 1))
        return false;
    DTypeSet symmetric = is_constant ? DTYPE(INT4) | DTYPES_INDEX : 0;
    symmetric |= scaling.count == 1 ? DTYPE(INT16) : 0;
    return dtype_in(scaling.dtype, BYTES) ||
           (dtype_in(scaling.dtype, symmetric) && scaling_is_symmetric(&scaling));
}

// ---- Spelled out ----

// A scale or a zero point, in float32, ready to be broadcast.
static Value *build_parameter(Builder *builder, const Node *node, int slot) {
    Value *x = node->inputs[INPUT];
    Value *parameter = build_cast(builder, node->inputs[slot], RABBET_FLOAT32);
    int64_t axis = node_int(node, "axis");
    if (tensor_count(&parameter->tensor) == 1 || value_rank(parameter) == 0)
        return build(builder, "Squeeze", parameter);
    if (node_int(node, "block_size") == 0)
        return build_aligned(builder, parameter, x, axis);
    Value *places = build_counting(builder, build_dim(builder, x, (int)axis));
    Value *blocks = build(builder, "Div", places, build_int(builder, node_int(node, "block_size")));
    return build_taken(builder, parameter, axis, blocks);
}

static Value *build_dequantized(Builder *builder, const Node *node) {
    Value *x = build_cast(builder, node->inputs[INPUT], RABBET_FLOAT32);
    if (node_input(node, ZERO_POINT))
        x = build(builder, "Sub", x, build_parameter(builder, node, ZERO_POINT));
    x = build(builder, "Mul", x, build_parameter(builder, node, SCALE));
    return build_cast(builder, x, node->outputs[0]->tensor.dtype);
}

static Value *build_quantized(Builder *builder, const Node *node) {
    DType dtype = node->outputs[0]->tensor.dtype;
    double count = ldexp(1, dtype_bits(dtype));
    double least = dtype_in(dtype, DTYPES_SIGNED) ? -count / 2 : 0;
    Value *x = build_cast(builder, node->inputs[INPUT], RABBET_FLOAT32);
    x = build(builder, "Round", build(builder, "Div", x, build_parameter(builder, node, SCALE)));
    if (node_input(node, ZERO_POINT))
        x = build(builder, "Add", x, build_parameter(builder, node, ZERO_POINT));
    x = build_clamped(builder, x, least, least + count - 1);
    return build_cast(builder, x, dtype);
}

// ---- The rules ----

static Value *build_expanded_weights(Raising *raising) {
    const Tensor *expanded = weights_read(raising->node->outputs[0], raising->node->graph->arena);
    return constant_borrow(raising->node->graph, raising->node->inputs[INPUT]->name, expanded);
}

static Error *raise_dequantize(Raising *raising) {
    Node *node = raising->node;
    if (tflite_is_label(node) && !dtype_in(node->inputs[INPUT]->tensor.dtype, DTYPES_INDEX))
        return tflite_raise_as(raising, "DEQUANTIZE", NO_ATTRIBUTES,
                               VALUES(build_stored(raising->builder, node)));
    if (match_quantized_weights(node->outputs[0]))
        return raise_to(raising, build_expanded_weights(raising));
    return raise_to(raising, build_dequantized(raising->builder, node));
}

static Error *raise_quantize(Raising *raising) {
    Node *node = raising->node;
    Value *result = node->outputs[0];
    if (!dtype_in(result->tensor.dtype, DTYPES_INTEGER))
        return tflite_refuse(raising,
                             arena_format(raising->scratch, "to %s", dtype_name(result->tensor.dtype)));
    if (!tflite_is_label(node))
        return raise_to(raising, build_quantized(raising->builder, node));
    Scaling scaling = scaling_of(node);
    value_label_like(result, node);
    // QUANTIZE also goes from one scale to another, except between 16 bits and unsigned ones.
    Value *x = node->inputs[INPUT];
    Value *stored = node_is(x->producer, "DEQUANTIZE") ? x->producer->inputs[0] : NULL;
    DTypeSet both = stored ? (DTypeSet)1 << stored->tensor.dtype | (DTypeSet)1 << scaling.dtype : 0;
    bool is_direct = stored && !value_is_constant(stored) && tflite_quantization(stored) &&
                     both != (DTYPE(UINT8) | DTYPE(INT16));
    return tflite_raise_as(raising, "QUANTIZE", NO_ATTRIBUTES, VALUES(is_direct ? stored : x));
}

static const TfliteRaisingRule rules[] = {
    {"DequantizeLinear", .raise = raise_dequantize},
    {"QuantizeLinear", .raise = raise_quantize},
};

const TfliteRaisingFamily tflite_quantized_raisings = {rules, COUNT_OF(rules)};
