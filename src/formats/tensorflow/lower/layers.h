// What the rules for layers share: layouts, windows, and the ops that Grappler fuses onto a layer's end.
#pragma once

#include "formats/formulas/extents.h"
#include "formats/formulas/windows.h"
#include "formats/tensorflow/lower/rule.h"

// An input that must have this rank, and is given it if its own is unknown.
Value *tensorflow_ranked_input(Lowering *lowering, int slot, int rank);

// By the attribute data_format.
bool tensorflow_channels_last(Lowering *lowering);
// Of a list with an entry for every axis, the spatial ones. Those of the batch and the channels must be 1.
Error *tensorflow_spatial_entries(const Sliding *sliding, const char *name, Ints list, int64_t *out_entries);
// From data_format, padding, explicit_paddings and these lists. Without dilations, they are all 1.
Error *tensorflow_sliding(Lowering *lowering, int rank, Ints strides, Ints dilations, Sliding *out_sliding);

// BiasAdd.
Value *tensorflow_add_bias(Builder *builder, Value *x, Value *bias, bool channels_last);
// An activation, by its name in a fused op.
Value *tensorflow_activate(Lowering *lowering, const char *name, Value *x);
// Applies the attribute fused_ops to a layer's result. Their operands are the inputs from `slot` on.
Value *tensorflow_apply_fused(Lowering *lowering, Value *x, int slot, bool channels_last);
