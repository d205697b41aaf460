// The Reshapes that passes build.
#pragma once

#include "ops/builder.h"

// To a shape that is computed, in which a 0 is a size like any other.
Value *build_literal_reshape(Builder *builder, Value *value, Value *shape);

// Gives `value` that shape, by numbers, copied dimensions and one -1, or returns NULL if those do not
// suffice. `original` is the node whose work this does. -1 is ambiguous beside a copied dimension that turns
// out to be zero, so the two are combined only if the original has a -1 too.
Value *build_constant_reshape(Builder *builder, Value *value, const Shape *shape, const Node *original);
// Whether a Reshape's target is known in part or whole, and has this number.
bool reshape_target_has(const Node *node, int64_t number);
