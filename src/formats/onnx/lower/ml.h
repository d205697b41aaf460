// What the lowerings of ai.onnx.ml share.
#pragma once

#include "formats/onnx/lower/rule.h"

// In the order in which TreeEnsemble numbers them.
typedef enum PostTransform {
    POST_NONE,
    POST_SOFTMAX,
    POST_LOGISTIC,
    POST_SOFTMAX_ZERO,
    POST_PROBIT
} PostTransform;

PostTransform ml_take_post_transform(Lowering *lowering);

// An attribute as a float32 list, which is empty if it is absent.
Value *ml_floats(Lowering *lowering, const char *name);
// The first input as [rows, features] of the given type. A list of features is one row.
Value *ml_rows(Lowering *lowering, DType dtype);
Value *ml_transform(Builder *builder, Value *scores, PostTransform transform);

// Sets a classifier's first output from each row's index among the integer labels in the attribute.
Error *ml_lower_labels(Lowering *lowering, const char *attribute, Value *indices);
// For two classes and one column of scores: 1 where a row's score is above the threshold, and otherwise 0.
Value *ml_class_by_threshold(Builder *builder, Value *score, double threshold);
// [whole - score, score]
Value *ml_both_classes(Builder *builder, Value *score, double whole);
