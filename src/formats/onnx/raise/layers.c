// Normalizations, reductions, products, pools and recurrent layers.
#include "formats/onnx/raise/raising.h"
#include "ops/recurrent.h"

// ---- Normalizations ----

static bool is_all(const Value *value, double number) {
    for (int64_t i = 0; value_is_constant(value) && i < tensor_count(&value->tensor); i++) {
        if (tensor_float(&value->tensor, i) != number)
            return false;
    }
    return value_is_constant(value);
}

// Recognizing a normalization may have given it a scale or a bias that does nothing.
static Value *build_affine(Builder *builder, Value *x, Value *scale, Value *bias) {
    if (!is_all(scale, 1))
        x = build(builder, "Mul", x, scale);
    return bias && !is_all(bias, 0) ? build(builder, "Add", x, bias) : x;
}

// The input in the type of the statistics, and the axes over which they are taken.
static Error *begin_layer_norm(Raising *raising, Value **out_x, Value **out_axes) {
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    int64_t first = node_int(node, "axis");
    if (first < -MAX_RANK || (first >= 0 && value_rank(x) == RANK_UNKNOWN))
        return raising_refuse(raising, node_is(node, "LayerNormalization") ? 17 : 23, "of unknown rank");
    first -= first >= 0 ? value_rank(x) : 0;
    int64_t axes[MAX_RANK];
    for (int i = 0; i < -first; i++)
        axes[i] = first + i;
    *out_axes = build_ints(raising->builder, (Ints){axes, (int)-first});
    *out_x = x->tensor.dtype == RABBET_FLOAT64 ? x : build_cast(raising->builder, x, RABBET_FLOAT32);
    return NULL;
}

static Value *build_deviation(Raising *raising, Value *x, Value *axes) {
    Builder *builder = raising->builder;
    Value *squares = build(builder, "Pow", x, build_scalar(builder, x->tensor.dtype, 2));
    Value *epsilon = build_scalar(builder, x->tensor.dtype, node_float(raising->node, "epsilon"));
    return build(builder, "Sqrt",
                 build(builder, "Add", build(builder, "ReduceMean", squares, axes), epsilon));
}

static Value *finish_layer_norm(Raising *raising, Value *x, Value *deviation) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    DType dtype = node->outputs[0]->tensor.dtype;
    Value *normal = build_cast(builder, build(builder, "Div", x, deviation), dtype);
    return build_affine(builder, normal, build_cast(builder, node->inputs[1], dtype), node_input(node, 2));
}

Error *expand_layer_norm(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = NULL;
    Value *axes = NULL;
    TRY(begin_layer_norm(raising, &x, &axes));
    Value *mean = build(builder, "ReduceMean", x, axes);
    Value *centered = build(builder, "Sub", x, mean);
    Value *deviation = build_deviation(raising, centered, axes);
    Value *results[] = {finish_layer_norm(raising, centered, deviation), mean,
                        build(builder, "Reciprocal", deviation)};
    for (int port = 1; port < MIN(node->output_count, COUNT_OF(results)); port++)
        results[port] = build_cast(builder, results[port], node->outputs[port]->tensor.dtype);
    return raise_to_all(raising, results);
}

Error *expand_rms_norm(Raising *raising) {
    Value *x = NULL;
    Value *axes = NULL;
    TRY(begin_layer_norm(raising, &x, &axes));
    return raise_to(raising, finish_layer_norm(raising, x, build_deviation(raising, x, axes)));
}

// Each group is normalized as if it were one channel.
Error *expand_group_norm(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    if (value_rank(x) == RANK_UNKNOWN)
        return raising_refuse(raising, 21, "of unknown rank");
    int64_t count = node_int(node, "num_groups");
    Value *groups = build(builder, "Reshape", x, build_ints(builder, INTS(0, count, -1)));
    Value *ones =
        build(builder, "Expand", build_scalar(builder, x->tensor.dtype, 1), build_size(builder, count));
    Value *zeros = build(builder, "Sub", ones, ones);
    Attribute epsilon = float_attribute("epsilon", node_float(node, "epsilon"));
    Value *normal = build_with(builder, "InstanceNormalization", ATTRIBUTES(epsilon), groups, ones, zeros);
    normal = build(builder, "Reshape", normal, build(builder, "Shape", x));
    Value *scale = build_aligned(builder, node->inputs[1], x, 1);
    return raise_to(raising,
                    build_affine(builder, normal, scale, build_aligned(builder, node->inputs[2], x, 1)));
}

Error *raise_uniform_batch_norm(Raising *raising) {
    Node *node = raising->node;
    for (int slot = 1; slot < node->input_count; slot++)
        node_set_input(node, slot,
                       build_cast(raising->builder, node->inputs[slot], node->inputs[0]->tensor.dtype));
    return NULL;
}

// Before opset 13, Softmax and its like worked on all the axes from `axis` on, and the default was 1.
Error *raise_last_axis_only(Raising *raising) {
    Node *node = raising->node;
    int64_t axis = node_int(node, "axis");
    int last = value_rank(node->inputs[0]) - 1;
    if (last < 0 || (axis != -1 && axis != last))
        return raising_refuse(raising, 13, "along one of several axes");
    node_set_attribute(node, int_attribute("axis", last));
    return NULL;
}

// ---- Others ----

Error *raise_reduction_attribute(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    const Value *axes = node_input(node, 1);
    if (axes && tensor_count(&axes->tensor) == 0)
        raising_set_input(raising, 1, NULL);
    // Even a reduction over no axes takes squares or logarithms.
    if (!node_input(node, 1) && node_int(node, "noop_with_empty_axes"))
        return raise_to(raising,
                        build_with(builder, node->op_name, ATTRIBUTES(int_attribute("keepdims", 0)),
                                   build_unsqueezed(builder, node->inputs[0], 0), build_size(builder, 0)));
    raising_drop(raising, "noop_with_empty_axes");
    return raising_move_to_attribute(raising, 1, "axes", node_is(node, "ReduceSum") ? 13 : 18);
}

Error *raise_gemm_with_bias(Raising *raising) {
    const Node *node = raising->node;
    if (!node_input(node, 2))
        raising_set_input(raising, 2, build_scalar(raising->builder, node->inputs[0]->tensor.dtype, 0));
    return NULL;
}

Error *raise_undilated(Raising *raising) {
    if (raising->node->output_count > 1 && raising->opset < 8)
        return raising_refuse(raising, 8, "with indices");
    Ints dilations = node_ints(raising->node, "dilations");
    for (int i = 0; i < dilations.count; i++) {
        if (dilations.items[i] != 1)
            return NULL;
    }
    raising_drop(raising, "dilations");
    return NULL;
}

// ONNX Runtime lacks the layout with the batch first at every opset.
Error *raise_time_major(Raising *raising) {
    Builder *builder = raising->builder;
    Node *node = raising->node;
    if (!node_int(node, "layout"))
        return NULL;
    Value **inputs = arena_copy(raising->scratch, node->inputs, node->input_count * sizeof(Value *));
    for (int slot = 0; slot < node->input_count; slot++) {
        if (inputs[slot] &&
            (slot == RECURRENT_INPUT || slot == RECURRENT_INITIAL_HIDDEN || slot == RECURRENT_INITIAL_CELL))
            inputs[slot] = build_permuted(builder, inputs[slot], INTS(1, 0, 2));
    }
    raising_drop(raising, "layout");
    Value **results = ARENA_ARRAY(raising->scratch, Value *, node->output_count);
    build_op(builder, node->op, node_attributes(node), (ValueList){inputs, node->input_count},
             node->output_count, results);
    for (int port = 0; port < node->output_count; port++)
        results[port] = build_permuted(builder, results[port], port == 0 ? INTS(2, 0, 1, 3) : INTS(1, 0, 2));
    return raise_to_all(raising, results);
}

Error *raise_dft_attribute(Raising *raising) {
    const Value *axis = node_input(raising->node, 2);
    int rank = value_rank(raising->node->inputs[0]);
    if ((axis && !value_is_constant(axis)) || rank == RANK_UNKNOWN)
        return raising_refuse(raising, 20, "with a computed axis");
    int64_t number = axis ? tensor_int(&axis->tensor, 0) : -2;
    node_set_attribute(raising->node, int_attribute("axis", number < 0 ? number + rank : number));
    raising_set_input(raising, 2, NULL);
    return NULL;
}

// Its modes were bilinear, which is the default, nearest and bicubic.
Error *raise_planar_grid_sample(Raising *raising) {
    int rank = value_rank(raising->node->inputs[0]);
    if (rank != 4 && rank != RANK_UNKNOWN)
        return raising_refuse(raising, 20, "of other than images");
    if (text_equal(node_string(raising->node, "mode"), "cubic"))
        node_set_attribute(raising->node, string_attribute("mode", "bicubic"));
    return NULL;
}

Error *raise_unshifted_roi_align(Raising *raising) {
    if (!text_equal(node_string(raising->node, "coordinate_transformation_mode"), "output_half_pixel"))
        return raising_refuse(raising, 16, "with coordinate_transformation_mode=half_pixel");
    raising_drop(raising, "coordinate_transformation_mode");
    return NULL;
}
