// TensorFlow's TensorLists and TensorArrays, as stacks (ops/stacks.h). So they are plain tensors, which any
// format can hold, but all the items of one list must have one shape.
//
// An `item_shape` is TensorFlow's: -1 for an open dimension, and the scalar -1 or NULL for an unknown rank.
// Indices and lengths are integers of any type. An item that was never set is zeros.
#pragma once

#include "formats/formulas/extents.h"

Value *build_list_reserve(Builder *builder, DType dtype, Value *length, Value *item_shape);
// An int32 scalar.
Value *build_list_length(Builder *builder, Value *list);
Value *build_list_resize(Builder *builder, Value *list, Value *length);

// The item at a scalar index, or the stack of those at a list of them.
Value *build_list_get(Builder *builder, Value *list, Value *indices, Value *item_shape);
// The way back. With `grows`, the list becomes as long as the indices need.
Value *build_list_set(Builder *builder, Value *list, Value *indices, Value *items, bool grows);
Value *build_list_push(Builder *builder, Value *list, Value *item);
Value *build_list_without_last(Builder *builder, Value *list);

Value *build_list_stack(Builder *builder, Value *list, Value *item_shape);
// Joins the items along their own first axis, and gives each one's size there, in int64.
Value *build_list_concat(Builder *builder, Value *list, Value *item_shape, Value **out_sizes);
// The way back, for sizes that are all equal.
Value *build_list_split(Builder *builder, Value *whole, Value *sizes);
