// What the rules for ONNX Runtime's domain share.
#pragma once

#include "formats/lowering/shaping.h"

// Its only opset is 1. Rules begin at 0 since ONNX Runtime also runs the files that fail to import it.
#define MICROSOFT_DOMAIN "com.microsoft"

// Reshapes the value to be like another in all but the size of its last axis.
static inline Value *build_with_last_dim(Builder *builder, Value *value, Value *other, Value *size) {
    Value *leading = build_dims(builder, other, 0, -1);
    return build_reshaped(builder, value, VALUES(leading, size));
}

// Attention for the core's inputs, with the node's scale unless that is absent or 0.
void build_scaled_attention(Lowering *lowering, AttributeList attributes, ValueList inputs, int output_count,
                            Value **out_outputs);

typedef struct Rotation {
    Value *cosines; // [batch or 1, tokens, pairs]
    Value *sines;
    int64_t width; // how many of a head's features turn; 0 for all
    bool is_interleaved;
} Rotation;

// For [batch, tokens, all the heads].
Value *build_rotated_heads(Builder *builder, Value *x, Value *head_count, Rotation rotation);
