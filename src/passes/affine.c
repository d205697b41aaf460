// Folds y * scale + shift, with constants for each channel, into the weights and bias of y's layer.
#include <math.h>

#include "graph/constant.h"
#include "graph/convert.h"
#include "ops/fold.h"
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

enum {
    // Scaling weights that another layer reads too means keeping both copies.
    MAX_DUPLICATED_BYTES = 4 << 20
};

// An op whose second input is its weights, and whose third, if it takes one, is its bias.
typedef struct Layer {
    const Node *node;
    const Value *bias; // NULL if it has none
    int channel_axis;  // of the output
    int64_t channels;
    Shape blocks; // the weights as [groups, outer, channels of a group, inner]
} Layer;

typedef struct Affine {
    double *scales;
    double *shifts;
} Affine;

static int channel_axis_of(const Node *node) {
    return node_int_or(node, "channels_last", 1) ? value_rank(node->outputs[0]) - 1 : 1;
}

static bool find_blocks(Layer *layer) {
    static const char *const normalizations[] = {"BatchNormalization",    "GroupNormalization",
                                                 "InstanceNormalization", "LayerNormalization",
                                                 "RMSNormalization",      NULL};
    const Node *node = layer->node;
    const Tensor *weights = &node->inputs[1]->tensor;
    int64_t channels = layer->channels;
    int64_t rest = tensor_count(weights) / channels;
    if (node_is_one_of(node, normalizations)) {
        layer->blocks = SHAPE(1, 1, channels, 1);
        return shape_same(&weights->shape, &SHAPE(channels));
    }
    if (node_is(node, "ConvTranspose")) {
        int64_t groups = node_int(node, "group");
        layer->blocks = SHAPE(groups, weights->shape.dims[0] / groups, channels / groups,
                              shape_product(&weights->shape, 2, weights->shape.rank));
    } else {
        bool channels_lead = node_is(node, "Conv") || node_int(node, "transB");
        layer->blocks = channels_lead ? SHAPE(1, 1, channels, rest) : SHAPE(1, rest, channels, 1);
    }
    // The 16-bit types have too little range or precision for the scaled weights.
    return dtype_in(weights->dtype, DTYPE(FLOAT32) | DTYPE(FLOAT64)) &&
           (node_is_any(node, "Conv", "ConvTranspose", "Gemm") ||
            (node_is(node, "MatMul") && weights->shape.rank == 2));
}

// Whether it is a constant that varies along that axis at most, and does not enlarge a tensor of that rank.
static bool is_per_channel(const Value *value, int rank, int axis, int64_t channels) {
    if (!value_is_constant(value) || value_rank(value) > rank)
        return false;
    Dim count = tensor_count(&value->tensor);
    return count == 1 || (count == channels && shape_dim(value_shape(value), axis - rank) == channels);
}

static bool match_layer(const Value *value, Layer *out_layer) {
    const Node *node = value->producer;
    const Value *bias = node ? node_input(node, 2) : NULL;
    // MatMul's bias is an Add.
    for (int slot = 0; slot < 2 && node_is(value->producer, "Add"); slot++) {
        const Value *product = value->producer->inputs[slot];
        if (produced_by(product, "MatMul") && is_read_once(product)) {
            node = product->producer;
            bias = value->producer->inputs[1 - slot];
        }
    }
    if (!is_read_once(value) || !node || node->output_count != 1 || !value_is_constant(node_input(node, 1)) ||
        !dtype_is_float(value->tensor.dtype) || value_rank(node->outputs[0]) < 1)
        return false;
    *out_layer = (Layer){node, bias, channel_axis_of(node)};
    int64_t channels = out_layer->channels =
        shape_dim(value_shape(node->outputs[0]), out_layer->channel_axis);
    int rank = value_rank(node->outputs[0]);
    return channels > 0 && channels <= tensor_count(&node->inputs[1]->tensor) && find_blocks(out_layer) &&
           (!bias || is_per_channel(bias, rank, rank - 1, channels));
}

static double channel_value(const Value *constant, int64_t channel) {
    return tensor_float(&constant->tensor, tensor_count(&constant->tensor) == 1 ? 0 : channel);
}

static bool read_batch_normalization(const Node *node, const Layer *layer, Affine affine) {
    if (node_int(node, "training_mode") || channel_axis_of(node) != layer->channel_axis)
        return false;
    for (int slot = 1; slot <= 4; slot++) {
        if (!is_per_channel(node->inputs[slot], 1, 0, layer->channels))
            return false;
    }
    double epsilon = node_float(node, "epsilon");
    for (int64_t i = 0; i < layer->channels; i++) {
        affine.scales[i] =
            channel_value(node->inputs[1], i) / sqrt(channel_value(node->inputs[4], i) + epsilon);
        affine.shifts[i] =
            channel_value(node->inputs[2], i) - channel_value(node->inputs[3], i) * affine.scales[i];
    }
    return true;
}

// The layer's output is the node's input `slot`.
static bool read_arithmetic(const Node *node, int slot, const Layer *layer, Affine affine) {
    const Value *constant = node->inputs[1 - slot];
    bool divides = node_is(node, "Div");
    bool scales = divides || node_is(node, "Mul");
    double sign = node_is(node, "Sub") ? -1 : 1;
    if (!is_per_channel(constant, value_rank(node->inputs[slot]), layer->channel_axis, layer->channels) ||
        (divides && slot == 1))
        return false;
    for (int64_t i = 0; i < layer->channels; i++) {
        double number = channel_value(constant, i);
        affine.scales[i] = divides ? 1 / number : scales ? number : slot == 1 ? sign : 1;
        affine.shifts[i] = scales ? 0 : slot == 0 ? sign * number : number;
    }
    return true;
}

static bool all_equal(const double *numbers, int64_t count, double number) {
    for (int64_t i = 0; i < count; i++) {
        if (numbers[i] != number)
            return false;
    }
    return true;
}

// NULL if a number is not finite in that type.
static Value *finite_constant(Graph *graph, DType dtype, Shape shape, const double *numbers) {
    Value *constant = constant_create(graph, dtype, shape);
    convert_elements(constant->tensor.data, dtype, numbers, RABBET_FLOAT64, shape_count(&shape));
    for (int64_t i = 0; i < shape_count(&shape); i++) {
        if (!isfinite(tensor_float(&constant->tensor, i)))
            return NULL;
    }
    return constant;
}

static Value *scale_weights(Builder *builder, const Layer *layer, const double *scales) {
    Value *weights = layer->node->inputs[1];
    if (all_equal(scales, layer->channels, 1))
        return weights;
    Shape shape = SHAPE(layer->blocks.dims[0], 1, layer->blocks.dims[2], 1);
    Value *factors = finite_constant(builder->graph, weights->tensor.dtype, shape, scales);
    if (!factors || (!is_read_once(weights) && tensor_bytes(&weights->tensor) > MAX_DUPLICATED_BYTES))
        return NULL;
    Value *scaled = build(builder, "Mul", constant_view(builder->graph, weights, layer->blocks), factors);
    if (scaled->producer)
        node_fold(scaled->producer, SIZE_MAX, &scaled);
    return value_is_constant(scaled) ? constant_view(builder->graph, scaled, *value_shape(weights)) : NULL;
}

static Value *build_layer(Builder *builder, const Node *node, Value *weights, Value *bias) {
    Value *x = node->inputs[0];
    if (node_is(node, "Gemm"))
        return build_variant(builder, node, ATTRIBUTES(float_attribute("beta", 1)), VALUES(x, weights, bias));
    if (!node_is(node, "MatMul"))
        return build_variant(builder, node, NO_ATTRIBUTES, VALUES(x, weights, bias));
    if (bias && value_rank(x) == 2)
        return build(builder, "Gemm", x, weights, bias);
    Value *product = build(builder, "MatMul", x, weights);
    return bias ? build(builder, "Add", product, bias) : product;
}

static bool fold_into(Node *node, const Layer *layer, Affine affine) {
    bool has_bias = layer->bias || !all_equal(affine.shifts, layer->channels, 0);
    bool is_bias_itself = node_is(layer->node, "MatMul") && value_rank(layer->node->inputs[0]) != 2 &&
                          !layer->bias && all_equal(affine.scales, layer->channels, 1);
    if (is_bias_itself || (has_bias && node_is(layer->node, "RMSNormalization")))
        return false;
    double beta = node_float_or(layer->node, "beta", 1);
    for (int64_t i = 0; i < layer->channels && layer->bias; i++)
        affine.shifts[i] += beta * channel_value(layer->bias, i) * affine.scales[i];
    DType dtype = layer->node->inputs[1]->tensor.dtype;
    Value *bias =
        has_bias ? finite_constant(node->graph, dtype, SHAPE(layer->channels), affine.shifts) : NULL;
    if (has_bias && !bias)
        return false;
    Builder builder = {.graph = node->graph, .before = node};
    builder_inherit(&builder, layer->node);
    Value *weights = scale_weights(&builder, layer, affine.scales);
    error_free(builder_take_error(&builder));
    return weights && rewrite_as(&builder, node, build_layer(&builder, layer->node, weights, bias));
}

// Whether the constant is one number, or so many that fill the last axes of the shape.
static bool fills_last_axes(const Value *constant, const Shape *shape, int64_t count) {
    Dim remaining = tensor_count(&constant->tensor);
    bool fills = value_rank(constant) <= shape->rank && (remaining == 1 || remaining == count);
    for (int axis = -1; fills && remaining > 1; axis--) {
        fills = shape_dim(value_shape(constant), axis) == shape_dim(shape, axis);
        remaining /= shape_dim(value_shape(constant), axis);
    }
    return fills;
}

// Keras splits heads off a product, or drops a 1-D convolution's unit axis, before it adds the bias. The
// arithmetic is moved ahead of that view, to where it can be folded.
static bool move_before_view(Node *node, int slot) {
    const Value *viewed = node->inputs[slot];
    const Value *constant = node->inputs[1 - slot];
    const Node *view = viewed->producer;
    Layer layer;
    if (!node_is_view(view) || !is_read_once(viewed) || !match_layer(view->inputs[0], &layer) ||
        layer.channel_axis != value_rank(view->inputs[0]) - 1 ||
        !fills_last_axes(constant, value_shape(viewed), layer.channels))
        return false;
    Builder builder = builder_before(node);
    Value *operands[2];
    operands[slot] = view->inputs[0];
    operands[1 - slot] = constant_view(node->graph, constant, SHAPE(tensor_count(&constant->tensor)));
    Value *y = build_value(&builder, node->op_name, NO_ATTRIBUTES, (ValueList){operands, 2});
    return rewrite_as(&builder, node, build_variant(&builder, view, NO_ATTRIBUTES, VALUES(y)));
}

bool fold_affine(Node *node) {
    bool is_arithmetic = node_is_any(node, "Add", "Sub", "Mul", "Div");
    if (!is_arithmetic && !(node_is(node, "BatchNormalization") && node->output_count == 1))
        return false;
    int slot = is_arithmetic && value_is_constant(node->inputs[0]) ? 1 : 0;
    Layer layer;
    if (!value_is_constant(node->inputs[1 - slot]))
        return false;
    if (!match_layer(node->inputs[slot], &layer))
        return is_arithmetic && move_before_view(node, slot);
    Arena *scratch = arena_child(node->graph->arena);
    Affine affine = {ARENA_ARRAY(scratch, double, layer.channels),
                     ARENA_ARRAY(scratch, double, layer.channels)};
    bool is_affine = is_arithmetic ? read_arithmetic(node, slot, &layer, affine)
                                   : read_batch_normalization(node, &layer, affine);
    bool is_folded = is_affine && fold_into(node, &layer, affine);
    arena_destroy(scratch);
    return is_folded;
}

// Weights that several nodes share would be copied for each.
bool fold_affine_without_growth(Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        const Node *producer = node->inputs[slot] ? node->inputs[slot]->producer : NULL;
        const Value *weights = producer ? node_input(producer, 1) : NULL;
        if (value_is_constant(weights) && value_rank(weights) >= 2 && !is_read_once(weights))
            return false;
    }
    return fold_affine(node);
}
