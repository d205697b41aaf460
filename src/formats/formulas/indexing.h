// TensorFlow's ways to read and write elements by index. Indices are integers of any type.
#pragma once

#include "formats/formulas/extents.h"

// The first `batch_rank` axes are common to both operands. If negative, it counts from the indices' end.
Value *build_batched_gather(Builder *builder, Value *x, Value *indices, int64_t axis, int64_t batch_rank);
// The axis is an int64 list of one, which may be computed.
Value *build_gather_along(Builder *builder, Value *x, Value *indices, Value *axis);
Value *build_gather_tuples(Builder *builder, Value *x, Value *tuples);
// `reduction` is one of ScatterND's.
Value *build_scatter_tuples(Builder *builder, Value *x, Value *tuples, Value *updates, const char *reduction);
// `indices` has a row for each element, or is plain for a list. One value may serve them all.
Value *build_sparse_to_dense(Builder *builder, Value *indices, Value *shape, Value *values, Value *fill);
// An index that is out of range, or negative, switches nothing on.
Value *build_one_hot(Builder *builder, Value *indices, Value *depth, Value *on, Value *off, int64_t axis);
// Writes a block at the starts, which are clamped so that it fits.
Value *build_updated_block(Builder *builder, Value *x, Value *block, Value *starts);
