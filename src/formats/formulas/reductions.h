// Reductions and searches as TensorFlow and TFLite define them. Axes and counts are integer tensors, which
// may be computed, and indices come out as int64.
#pragma once

#include "ops/builder.h"

// One of the core's Reduce ops. The axes may have any shape and may repeat, and none means none.
Value *build_reduction(Builder *builder, const char *op_name, Value *value, Value *axes, bool keeps_dims);
// ArgMax or ArgMin, which drops the axis.
Value *build_index_of_extreme(Builder *builder, const char *op_name, Value *value, Value *axis);
// The largest elements along the last axis, and their indices.
void build_top(Builder *builder, Value *value, Value *count, Value *out_results[2]);
// The distinct elements in the order of their first appearance, each element's index among them, and how
// often each occurs.
void build_distinct(Builder *builder, Value *list, Value *out_results[3]);
// A row of coordinates for each element that is not zero.
Value *build_coordinates(Builder *builder, Value *value);

// For each of the values, how many elements of its row of `sorted` pass the comparison with it: "Less" or
// "LessOrEqual". Both are matrices.
Value *build_sorted_search(Builder *builder, const char *comparison, Value *sorted, Value *values);

// Combines the slices that have the same id, by "add", "mul", "max" or "min". The ids' shape begins the
// data's. A slice with a negative id is dropped, and a segment with no slices holds 0, 1 or the type's finite
// limit. Without a count, the largest id is the last.
Value *build_segment_reduction(Builder *builder, const char *reduction, Value *data, Value *ids,
                               Value *count);
