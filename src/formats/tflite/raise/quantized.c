// QuantizeLinear and DequantizeLinear, each on its own.
#include "formats/tflite/raise/quantized.h"

#include <math.h>

#include "formats/tflite/raise/families.h"
#include "graph/constant.h"
#include "ops/weights.h"
#include "passes/match.h"

enum { INPUT };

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
    return tflite_raise_expanded(raising, expand_dequantize);
}

static Error *raise_quantize(Raising *raising) {
    Node *node = raising->node;
    Value *result = node->outputs[0];
    if (!dtype_in(result->tensor.dtype, DTYPES_INTEGER))
        return tflite_refuse(raising,
                             arena_format(raising->scratch, "to %s", dtype_name(result->tensor.dtype)));
    if (!tflite_is_label(node))
        return tflite_raise_expanded(raising, expand_quantize);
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
