// Moving blocks of an image's positions into its channels or its batch, and back. Channels are last.
#pragma once

#include "formats/formulas/extents.h"

Value *build_space_to_depth(Builder *builder, Value *x, int64_t side);
Value *build_depth_to_space(Builder *builder, Value *x, int64_t side);

// `block` has a size for each spatial axis, and `paddings` and `crops` a row: the amounts before and after.
Value *build_space_to_batch(Builder *builder, Value *x, Value *block, Value *paddings);
// Around a convolution the two spell a dilated one, which is then what this builds.
Value *build_batch_to_space(Builder *builder, Value *x, Value *block, Value *crops);
