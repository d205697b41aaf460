// Random numbers as TensorFlow and TFLite draw them. With a seed they are the very same numbers: those come
// from Philox 4x32, which makes a block of four words from the seed and the block's position alone.
#pragma once

#include "ops/builder.h"

typedef struct RandomStream {
    int64_t seeds[2]; // if both are 0, every run draws afresh
    Value *position;  // of the next block, as an int64 scalar, which a draw advances; unused without a seed
} RandomStream;

static inline bool random_is_seeded(const RandomStream *stream) {
    return stream->seeds[0] != 0 || stream->seeds[1] != 0;
}

// These give float32, and the shape is an integer list. The uniform numbers are from 0 up to 1.
Value *build_random_uniform(Builder *builder, RandomStream *stream, Value *shape);
Value *build_random_normal(Builder *builder, RandomStream *stream, Value *shape);
// Within two deviations. These are not TensorFlow's very numbers, since its draws vary in length.
Value *build_random_truncated_normal(Builder *builder, RandomStream *stream, Value *shape);
// Words of 32 bits, held as uint64.
Value *build_random_words(Builder *builder, RandomStream *stream, Value *shape);
// So many int64 classes for each row of logits. A class whose logit is not finite is never drawn.
Value *build_random_classes(Builder *builder, RandomStream *stream, Value *logits, Value *count);
