// The short words of which formulas are made, in lowerings and raisers alike. A size is an int64 list of one,
// as build_dim gives, so that a formula serves open dimensions too and folds away for static ones.
#pragma once

#include "formats/lowering/lowering.h"

// ---- Constants ----

// The value of a constant of the model's, in the builder's graph.
Value *build_view(Builder *builder, const Value *constant);
// A float32 list.
Value *build_floats(Builder *builder, Floats floats);
Value *build_filled(Builder *builder, DType dtype, double number, Value *shape);
Value *build_zeros(Builder *builder, DType dtype, Value *shape);
// Whether it is a constant that holds only this number. False for NULL.
bool value_is_all(const Value *value, double number);

// ---- Sizes and indices, all in int64 ----

Value *build_size(Builder *builder, int64_t size);
// From a tensor with one integer.
Value *build_size_from(Builder *builder, Value *integer);
Value *build_dim(Builder *builder, Value *value, int axis);
// The sizes of the axes from `begin` up to `end`, which may be MAX_RANK.
Value *build_dims(Builder *builder, Value *value, int64_t begin, int64_t end);
// Integers of any type and shape, as one list.
Value *build_index_list(Builder *builder, Value *integers);
// One element of a list, as a list of one.
Value *build_member(Builder *builder, Value *list, int64_t index);
// 0, 1, 2 and so on: as many as the size says.
Value *build_counting(Builder *builder, Value *size);

// ---- Shapes ----

// The new shape is the lists joined, and a 0 in it is a size like any other.
Value *build_reshaped(Builder *builder, Value *value, ValueList sizes);
// All of its elements as one list.
Value *build_flat(Builder *builder, Value *value);
// A tensor of one element, without its axes.
Value *build_lone(Builder *builder, Value *value);
Value *build_unsqueezed(Builder *builder, Value *value, int64_t axis);
// The way back.
Value *build_without_axis(Builder *builder, Value *value, int64_t axis);
// Gives the value so many more axes of size 1, at the end.
Value *build_with_trailing_axes(Builder *builder, Value *value, int count);
// Gives it those that make it broadcast against `target` from `axis` on.
Value *build_aligned(Builder *builder, Value *value, const Value *target, int64_t axis);
// An unknown rank passes.
Error *require_rank(const Value *value, int rank, const char *what);

// ---- Moving elements ----

Value *build_joined(Builder *builder, int64_t axis, ValueList parts);
Value *build_permuted(Builder *builder, Value *value, Ints order);
Value *build_taken(Builder *builder, Value *value, int64_t axis, Value *indices);
// Along one axis. A NULL start or end is that end of the axis.
Value *build_stretch(Builder *builder, Value *value, int64_t axis, Value *start, Value *end);
Value *build_backwards(Builder *builder, Value *value, int64_t axis);
// Adds zeros to the last axis until it has that size.
Value *build_padded_to(Builder *builder, Value *value, Value *size);

// ---- Arithmetic ----

// A binary op on the value and a number of its type, in one order or the other.
Value *build_with_number(Builder *builder, const char *op_name, Value *value, double number);
Value *build_from_number(Builder *builder, const char *op_name, double number, Value *value);
// The bias may be NULL.
Value *build_biased(Builder *builder, Value *value, Value *bias);
Value *build_clamped(Builder *builder, Value *value, double lowest, double highest);
// These drop the axis. One is for the Reduce ops, and the other for ArgMax and ArgMin.
Value *build_reduced_along(Builder *builder, const char *op_name, Value *value, int64_t axis);
Value *build_extreme_along(Builder *builder, const char *op_name, Value *value, int64_t axis);
// Softmax or its like, over all the axes from `axis` on as if they were one.
Value *build_over_trailing_axes(Builder *builder, const char *op_name, Value *x, int64_t axis);
