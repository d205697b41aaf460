// Quantized groups: DequantizeLinear -> a float op -> QuantizeLinear, which stand for one op on integers.
// Back ends and raisers recognize them here, and then ask whether they have a kernel for those scales.
#pragma once

#include "ops/op.h"

static inline bool node_is_conversion(const Node *node) {
    return node_is_any(node, "QuantizeLinear", "DequantizeLinear");
}

// A conversion's two sides, whichever way it goes.
static inline const Value *conversion_integers(const Node *node) {
    return node_is(node, "QuantizeLinear") ? node->outputs[0] : node->inputs[0];
}

static inline const Value *conversion_reals(const Node *node) {
    return node_is(node, "QuantizeLinear") ? node->inputs[0] : node->outputs[0];
}

// A conversion's constant parameters.
typedef struct Scaling {
    DType dtype; // of the integers
    int64_t count;
    int axis;           // from the front; 0 if there is one scale
    int64_t block_size; // 0 if there is one scale, or one for each place along the axis
    const Tensor *scales;
    const Tensor *zero_points; // may be NULL
} Scaling;

// Whether it is a conversion with constant parameters and, if it has several, a known rank.
bool node_has_scaling(const Node *node);
// For such a node.
Scaling scaling_of(const Node *node);

// A single scale serves any index.
float scaling_scale(const Scaling *scaling, int64_t index);
int64_t scaling_zero_point(const Scaling *scaling, int64_t index);
// Whether all zero points are 0.
bool scaling_is_symmetric(const Scaling *scaling);
bool scaling_equal(const Scaling *a, const Scaling *b);

// The DequantizeLinear that gives the value, and the QuantizeLinear that alone reads it, if they have a
// scaling. Otherwise, and for NULL, they are NULL.
Node *match_dequantize(const Value *value);
Node *match_quantize(const Value *value);

typedef struct QuantizedGroup {
    Node *activation; // a Relu, or a Clip to constants, before the QuantizeLinear; or NULL
    Node *quantize;
} QuantizedGroup;

// Whether the node has one result, which is quantized, and whether each of its float inputs is dequantized or
// a constant. Only its neighbours need be core nodes.
bool match_quantized_group(const Node *node, QuantizedGroup *out_group);
