// Stacks: lists whose items have one shape, held as a tensor with the items along its first axis.
//
// A stack may be made before the shape of its items is known. Until then it has no elements, and whatever
// first needs the shape settles it. The pass `stacks` knows this form.
#pragma once

#include "ops/builder.h"

// Zeros of the shape, an int64 list, if the value has no elements. Otherwise the value, which must fit it.
Value *build_settled(Builder *builder, Value *value, Value *shape);
// The value that build_settled was given, if it gave this one. Otherwise NULL.
Value *match_settled(const Value *value);

// Adds rows of zeros until there is one at the index, an int64 list of one.
Value *build_grown(Builder *builder, Value *stack, Value *index);
// The stack that build_grown was given, and the index, if it gave this value. Otherwise NULL.
Value *match_grown(const Value *value, Value **out_index);
