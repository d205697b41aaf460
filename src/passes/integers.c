// Moves quantized values as the integers that they are. DequantizeLinear sinks below the ops that only move
// or pick elements, and QuantizeLinear rises above them, until the two cancel or meet an op that computes.
#include <math.h>

#include "ops/groups.h"
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

// One scale that keeps the order of bytes, and loses none of them.
static bool converts_bytes(const Node *node) {
    if (!node_has_scaling(node))
        return false;
    Scaling scaling = scaling_of(node);
    float scale = scaling_scale(&scaling, 0);
    return scaling.count == 1 && dtype_in(scaling.dtype, DTYPE(INT8) | DTYPE(UINT8)) && scale > 0 &&
           isnormal(scale) && isfinite(scale * 256) &&
           conversion_reals(node)->tensor.dtype == RABBET_FLOAT32 &&
           scaling.scales->dtype == RABBET_FLOAT32 && node_int(node, "precision") == 0;
}

// Weights stay as they are, for back ends to pack.
static const Node *dequantize_of(const Value *value) {
    const Node *node = match_dequantize(value);
    return node && converts_bytes(node) && !value_is_constant(node->inputs[0]) ? node : NULL;
}

static Value *build_converted(Builder *builder, const Node *conversion, Value *value) {
    return build_variant(builder, conversion, NO_ATTRIBUTES, VALUES(value));
}

static bool pads_with_zero(const Node *node) {
    double fill = 0;
    return node_is(node, "Pad") && (!node_input(node, 2) || match_scalar(node->inputs[2], &fill)) &&
           fill == 0;
}

static bool resizes_to_nearest(const Node *node) {
    return node_is(node, "Resize") && text_equal(node_string(node, "mode"), "nearest") &&
           !text_equal(node_string(node, "coordinate_transformation_mode"), "tf_crop_and_resize");
}

static bool picks_elements(const Node *node) {
    return (op_moves_input(node->op, 0) && !op_moves_input(node->op, 1)) || pads_with_zero(node) ||
           resizes_to_nearest(node) || (node_is(node, "MaxPool") && node->output_count == 1);
}

static bool sink_dequantize(Node *node) {
    const Node *dequantize = dequantize_of(node_input(node, 0));
    if (!dequantize || !picks_elements(node))
        return false;
    Builder builder = builder_before(node);
    Arena *arena = node->graph->arena;
    int count = MAX(node->input_count, pads_with_zero(node) ? 3 : 0);
    Value **inputs = ARENA_ARRAY(arena, Value *, count);
    for (int slot = 0; slot < count; slot++)
        inputs[slot] = slot == 0 ? dequantize->inputs[0] : node_input(node, slot);
    Scaling scaling = scaling_of(dequantize);
    if (pads_with_zero(node))
        inputs[2] = build_scalar(&builder, scaling.dtype, (double)scaling_zero_point(&scaling, 0));
    Value **outputs = ARENA_ARRAY(arena, Value *, node->output_count);
    build_op(&builder, node->op, node_attributes(node), (ValueList){inputs, count}, node->output_count,
             outputs);
    for (int port = 0; port < node->output_count; port++)
        outputs[port] = build_converted(&builder, dequantize, outputs[port]);
    return rewrite_outputs(&builder, node, outputs);
}

static bool joins_dequantized(const Node *node) {
    bool is_found = false;
    for (int slot = 0; node_is(node, "Concat") && slot < node->input_count; slot++)
        is_found |= dequantize_of(node->inputs[slot]) != NULL;
    return is_found;
}

static bool raise_quantize(Node *node) {
    const Node *mover = node->inputs[0]->producer;
    if (!is_read_once(node->inputs[0]) || !(node_is_view(mover) || joins_dequantized(mover)))
        return false;
    Builder builder = builder_before(node);
    int count = node_is_view(mover) ? 1 : mover->input_count;
    Value **inputs = ARENA_ARRAY(node->graph->arena, Value *, count);
    for (int slot = 0; slot < count; slot++)
        inputs[slot] = build_converted(&builder, node, mover->inputs[slot]);
    return rewrite_as(&builder, node,
                      build_variant(&builder, mover, NO_ATTRIBUTES, (ValueList){inputs, count}));
}

bool move_as_integers(Node *node) {
    if (!node_is(node, "QuantizeLinear"))
        return sink_dequantize(node);
    if (!converts_bytes(node))
        return false;
    const Node *dequantize = dequantize_of(node->inputs[0]);
    if (!dequantize)
        return raise_quantize(node);
    Scaling from = scaling_of(dequantize);
    Scaling to = scaling_of(node);
    return scaling_equal(&from, &to) && rewrite_as_existing(node, dequantize->inputs[0]);
}
