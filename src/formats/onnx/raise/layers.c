// Normalizations, reductions, products, pools, transforms, sampling and attention.
#include "formats/formulas/extents.h"
#include "formats/onnx/raise/raising.h"

// ---- Normalizations ----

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
        return raise_to(raising, build_reduced_along(builder, node->op_name,
                                                     build_unsqueezed(builder, node->inputs[0], 0), 0));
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

static bool inverts_half_spectrum(const Node *node) {
    return node_int(node, "inverse") && node_int(node, "onesided");
}

// ONNX Runtime cannot invert half of a spectrum. The same reals come from a whole one in which each bin also
// stands for its mirror image.
Error *raise_dft(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    if (!inverts_half_spectrum(node))
        return NULL;
    Value *spectrum = node->inputs[0];
    Value *given = node_input(node, 2);
    if ((given && !value_is_constant(given)) || value_rank(spectrum) == RANK_UNKNOWN)
        return error_unsupported("half of a spectrum can be inverted only along a known axis");
    int axis = known_axis(builder, given ? first_element(given) : -2, value_rank(spectrum));
    Value *bins = build_dim(builder, spectrum, axis);
    Value *length = node_input(node, 1)
                        ? build_cast(builder, node->inputs[1], RABBET_INT64)
                        : build_with_number(builder, "Mul", build_with_number(builder, "Sub", bins, 1), 2);
    length = build_lone(builder, length);
    // The bins 0 and length / 2 count once, those between twice, and those beyond not at all.
    Value *twice = build_with_number(builder, "Mul", build_counting(builder, bins), 2);
    Value *room = build_cast(builder, build(builder, "Sub", length, twice), RABBET_FLOAT32);
    Value *counts = build_with_number(builder, "Add", build(builder, "Sign", room), 1);
    counts = build(builder, "Min", counts,
                   build_cast(builder, build_with_number(builder, "Add", twice, 1), RABBET_FLOAT32));
    counts = build_aligned(builder, build_cast(builder, counts, spectrum->tensor.dtype), spectrum, axis);
    Value *numbers = build_with(builder, "DFT", ATTRIBUTES(int_attribute("inverse", 1)),
                                build(builder, "Mul", spectrum, counts), length, build_int(builder, axis));
    return raise_to(raising, build_stretch(builder, numbers, -1, NULL, build_size(builder, 1)));
}

Error *raise_dft_attribute(Raising *raising) {
    if (inverts_half_spectrum(raising->node))
        return raise_dft(raising);
    const Value *axis = node_input(raising->node, 2);
    int rank = value_rank(raising->node->inputs[0]);
    if ((axis && !value_is_constant(axis)) || rank == RANK_UNKNOWN)
        return raising_refuse(raising, 20, "with a computed axis");
    int64_t number = axis ? tensor_int(&axis->tensor, 0) : -2;
    node_set_attribute(raising->node, int_attribute("axis", number < 0 ? number + rank : number));
    raising_set_input(raising, 2, NULL);
    return NULL;
}

// ONNX's shape inference takes an omitted `onesided` to be 0, though the default is 1.
Error *raise_stft(Raising *raising) {
    node_set_attribute(raising->node, int_attribute("onesided", node_int(raising->node, "onesided")));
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

// Opset 24 added the counts of keys, and masks that stop short.
Error *raise_attention_without_counts(Raising *raising) {
    enum { KEY = 1, MASK = 3, PAST_KEY, KEY_COUNTS = 6, TOKEN = 2 };
    const Node *node = raising->node;
    const Value *mask = node_input(node, MASK);
    const Value *past = node_input(node, PAST_KEY);
    Dim keys = dim_add(shape_dim(value_shape(node->inputs[KEY]), -2),
                       past ? shape_dim(value_shape(past), TOKEN) : 0);
    Dim length = mask ? shape_dim(value_shape(mask), -1) : 1;
    return node_input(node, KEY_COUNTS) || (length != 1 && dim_differs(length, keys))
               ? raise_expanded(raising)
               : NULL;
}
