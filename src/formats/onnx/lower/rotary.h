// Rotary position embedding as a formula, for the ops of any domain that apply it.
#pragma once

#include "formats/onnx/lower/rule.h"

// From [batch, tokens, all the heads] to [batch, tokens, heads, width].
Value *build_heads(Builder *builder, Value *x, Value *head_count);
// Turns pairs of elements at the front of the last axis, one pair for each element along the last axis of
// the cosines and sines, which broadcast. A pair is adjacent if interleaved, and else half that front apart.
// `width` is the length of the front, or 0 for the whole axis.
Value *build_rotation(Builder *builder, Value *x, Value *cosines, Value *sines, int64_t width,
                      bool is_interleaved);
