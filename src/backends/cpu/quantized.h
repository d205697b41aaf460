// The ends of a quantized group, for the steps that compute it on integers: the DequantizeLinear nodes
// before its op, and the bias, clamp and QuantizeLinear after it.
#pragma once

#include "backends/cpu/conversion.h"
#include "backends/cpu/integer_gemm.h"

typedef struct QuantizedInput {
    const Value *integers;
    float scale;
    Coding coding;
} QuantizedInput;

// Whether the value is dequantized from bytes that the step can read instead.
bool quantized_input_is_at_hand(const Compiler *compiler, const Value *value);
// Has the step do so.
QuantizedInput quantized_input_take(Compiler *compiler, const Value *value);

// So many bytes that stand for 0, to read in the place of padding.
const uint8_t *quantized_input_zeros(Compiler *compiler, const QuantizedInput *input, int64_t count);

typedef struct QuantizedOutput {
    const Value *value;
    bool is_float; // there is no QuantizeLinear: the scale is 1, and the rounder only has bounds
    float scale;
    Rounder rounder;
} QuantizedOutput;

// Whether the value goes to bytes, perhaps through a clamp, and nowhere else.
bool quantized_output_is_at_hand(const Compiler *compiler, const Value *value);
// Claims as much of that as there is.
QuantizedOutput quantized_output_take(Compiler *compiler, const Value *value);

// ---- Sums of products ----

// How the right operand of a MatMul or a Gemm lies, or one group of a Conv's weights. It has no data or sign.
IntegerSource quantized_weights_layout(const Node *node);
// The axis of such weights along which the result's channels lie.
static inline int quantized_weights_axis(const Node *node) {
    return !node_is(node, "Conv") && !node_int(node, "transB");
}

// Whether these are constant bytes, with one scale or with one for each place along the axis.
bool quantized_weights_suit(const Value *weights, int axis);
// Whether such weights are signed bytes once their zero points are subtracted.
bool quantized_weights_are_centred(const Value *weights);
// Stands for the weights from here on, and gives a zero point for each channel, in the compiler's scratch.
const int32_t *quantized_weights_take(Compiler *compiler, const Value *weights, int64_t channels);
// Packs `count` matrices like the source, which lie one after another in the weights. The source needs no
// data and no sign.
const IntegerMatrix *quantized_weights_pack(Compiler *compiler, const Value *weights, IntegerSource source,
                                            int64_t count);

// A Conv, a MatMul or a Gemm, whose operands are both dequantized.
typedef struct QuantizedProduct {
    QuantizedInput input;
    const int32_t *bias; // or NULL
    Rescale rescale;
    const Value *output;
} QuantizedProduct;

// Takes the first operand, the bias and the output. The second operand is only asked for its scales.
QuantizedProduct quantized_product_take(Compiler *compiler, const Node *node, int64_t depth,
                                        int64_t channels);

// ---- Groups from int16 to int16, whose input has no zero point ----

typedef struct WideRescale WideRescale;

typedef struct WideProduct {
    const Value *input;
    const WideRescale *rescales; // for each channel
    Rounder rounder;
    const Value *output;
} WideProduct;

// For a Conv, a MatMul or a Gemm by quantized weights, as above.
bool wide_product_is_at_hand(const Compiler *compiler, const Node *node, int64_t channels);
WideProduct wide_product_take(Compiler *compiler, const Node *node, int64_t channels);
// Both lists begin at the first of the channels.
void wide_product_finish(const WideProduct *product, const int64_t *sums, Range channels, int16_t *output);

// For an average pool as LiteRT has it: the scale stays, padding counts for nothing, and ties go away from 0.
bool wide_average_is_at_hand(const Compiler *compiler, const Node *node);
WideProduct wide_average_take(Compiler *compiler, const Node *node);
void wide_average_finish(const WideProduct *average, const int64_t *sums, int64_t count, int64_t taps,
                         int16_t *output);
