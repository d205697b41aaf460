// What a raising rule works with. A rule either edits its node into the target's form:
//
//     return raising_move_to_attribute(raising, 1, "axes", 13);
//
// or builds a formula of core ops in front of it, and gives that to raise_to. Attributes that have their
// default values are dropped afterwards, so a rule need not mind those that the target lacks.
#pragma once

#include "formats/onnx/lower/rule.h"
#include "formats/raising/raising.h"

enum {
    OLDEST = 7 // before this, ops broadcast in another way
};

// Raises the op at opsets from `first_opset` on, until a later rule of the same op takes over.
typedef struct RaisingRule {
    const char *op_name;
    int first_opset;
    Error *(*raise)(Raising *raising); // NULL where the core's form is ONNX's, or the op is always expanded
    Expander expand;
} RaisingRule;

// The rule for the node's op at the opset. Fails if there is none.
Error *raising_find_rule(Raising *raising, const RaisingRule **out_rule);
// Applies the rule's expansion.
Error *raise_expanded(Raising *raising);

// ---- Editing the node ----

void raising_drop(Raising *raising, const char *name);
// Makes a constant input a list of integers, or a float. An omitted input changes nothing. One that is
// computed is refused, as needing the opset in which the op first took it.
Error *raising_move_to_attribute(Raising *raising, int slot, const char *name, int needed_opset);
Error *raising_move_to_float(Raising *raising, int slot, const char *name, int needed_opset);

// ---- The limits of an opset (limits.c) ----

// Has the node compute in a wider type if the opset lacks its own, or else refuses it.
Error *raising_fit_types(Raising *raising);
// The last step for a node that stays.
Error *raising_fit_attributes(Raising *raising);

// ---- The rules ----

// control_flow.c
Error *raise_if(Raising *raising);
Error *raise_loop(Raising *raising);
Error *raise_optional(Raising *raising);

// elementwise.c
Error *raise_cast(Raising *raising);
Error *raise_clip_attributes(Raising *raising);
Error *raise_integer_mod(Raising *raising);
Error *raise_or_equal(Raising *raising);
Error *raise_uniform_pow(Raising *raising);

// layers.c
Error *raise_attention_without_counts(Raising *raising);
Error *raise_dft(Raising *raising);
Error *raise_dft_attribute(Raising *raising);
Error *raise_gemm_with_bias(Raising *raising);
Error *raise_last_axis_only(Raising *raising);
Error *raise_planar_grid_sample(Raising *raising);
Error *raise_reduction_attribute(Raising *raising);
Error *raise_stft(Raising *raising);
Error *raise_undilated(Raising *raising);
Error *raise_uniform_batch_norm(Raising *raising);
Error *raise_unshifted_roi_align(Raising *raising);

// movement.c
Error *raise_axes_attribute(Raising *raising);
Error *raise_pad(Raising *raising);
Error *raise_reshape_copying_zeros(Raising *raising);
Error *raise_resize(Raising *raising);
Error *raise_slice_attributes(Raising *raising);
Error *raise_split(Raising *raising);
Error *raise_whole_shape(Raising *raising);

// quantized.c
Error *raise_dequantize(Raising *raising);
Error *raise_quantize(Raising *raising);

// recurrent.c
Error *raise_recurrent(Raising *raising);
