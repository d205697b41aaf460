// What a raising rule works with. A rule either edits its node into the target's form:
//
//     return raising_move_to_attribute(raising, 1, "axes", 13);
//
// or builds a formula of core ops in front of it, and gives that to raise_to. Attributes that have their
// default values are dropped afterwards, so a rule need not mind those that the target lacks.
#pragma once

#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/rule.h"

enum {
    OLDEST = 7, // before this, ops broadcast in another way
    NEVER = NEWEST + 1,
};

typedef struct Raising {
    Node *node;
    int opset;
    Builder *builder;
    Arena *scratch;
    int needed_opset; // if the node is refused: the first that has it, or NEVER
} Raising;

// Raises the op at opsets from `first_opset` on, until a later rule of the same op takes over.
typedef struct RaisingRule {
    const char *op_name;
    int first_opset;
    Error *(*raise)(Raising *raising); // NULL where the core's form is ONNX's
} RaisingRule;

// The rule for the node's op at the opset. Fails if there is none.
Error *raising_find_rule(Raising *raising, const RaisingRule **out_rule);

// ---- Finishing ----

// Replaces the node.
Error *raise_to(Raising *raising, Value *result);
// The results past the node's outputs are ignored.
Error *raise_to_all(Raising *raising, Value *const *results);
// `detail` follows the op's name, as in "with reduction=max". It may be "".
Error *raising_refuse(Raising *raising, int needed_opset, const char *detail)
    __attribute__((returns_nonnull));

// ---- Editing the node ----

// NULL omits it.
void raising_set_input(Raising *raising, int slot, Value *value);
bool raising_has(const Raising *raising, const char *name);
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

// activations.c
Error *expand_gelu(Raising *raising);
Error *expand_hard_swish(Raising *raising);
Error *expand_mish(Raising *raising);
Error *expand_or_equal(Raising *raising);
Error *expand_swish(Raising *raising);
Error *raise_cast(Raising *raising);
Error *raise_clip_attributes(Raising *raising);
Error *raise_integer_mod(Raising *raising);
Error *raise_uniform_pow(Raising *raising);

// attention.c
Error *expand_attention(Raising *raising);
Error *raise_attention_without_counts(Raising *raising);

// control_flow.c
Error *raise_if(Raising *raising);
Error *raise_loop(Raising *raising);
Error *raise_optional(Raising *raising);
// Has every region of the node read an outer value, and returns what stands for it in one of them.
Value *region_capture_one(Node *node, Value *outer, const Graph *region);

// layers.c
Error *expand_group_norm(Raising *raising);
Error *expand_layer_norm(Raising *raising);
Error *expand_rms_norm(Raising *raising);
Error *raise_dft_attribute(Raising *raising);
Error *raise_gemm_with_bias(Raising *raising);
Error *raise_last_axis_only(Raising *raising);
Error *raise_planar_grid_sample(Raising *raising);
Error *raise_reduction_attribute(Raising *raising);
Error *raise_time_major(Raising *raising);
Error *raise_undilated(Raising *raising);
Error *raise_uniform_batch_norm(Raising *raising);
Error *raise_unshifted_roi_align(Raising *raising);

// movement.c
Error *expand_trilu(Raising *raising);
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
