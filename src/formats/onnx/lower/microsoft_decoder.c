// RotaryEmbedding and GroupQueryAttention, of which ONNX Runtime's tools build language models.
#include <inttypes.h>
#include <math.h>

#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/microsoft.h"
#include "formats/onnx/lower/rotary.h"

// To [batch, heads, tokens, width].
static Value *build_heads_first(Builder *builder, Value *x, int64_t heads) {
    return build_permuted(builder, build_heads(builder, x, build_size(builder, heads)), INTS(0, 2, 1, 3));
}

// ---- Rotation ----

static Value *rotate(Builder *builder, Value *heads, int head_axis, Rotation rotation) {
    Value *cosines =
        build_unsqueezed(builder, build_cast(builder, rotation.cosines, heads->tensor.dtype), head_axis);
    Value *sines =
        build_unsqueezed(builder, build_cast(builder, rotation.sines, heads->tensor.dtype), head_axis);
    return build_rotation(builder, heads, cosines, sines, rotation.width, rotation.is_interleaved);
}

Value *build_rotated_heads(Builder *builder, Value *x, Value *head_count, Rotation rotation) {
    Value *rotated = rotate(builder, build_heads(builder, x, head_count), 2, rotation);
    return build_reshaped(builder, rotated, VALUES(build(builder, "Shape", x)));
}

// Positions count up from each sequence's first.
static Value *build_positions_from(Builder *builder, Value *firsts, Value *token_count) {
    Value *column = build(builder, "Reshape", firsts, build_ints(builder, INTS(-1, 1)));
    return build(builder, "Add", build_cast(builder, column, RABBET_INT64),
                 build_counting(builder, token_count));
}

// The cosines are the input at `slot`, and the sines follow.
static Rotation look_up_rotation(Lowering *lowering, int slot, Value *positions, const char *interleaved) {
    Value *cosines = lowering_input(lowering, slot);
    Dim pairs = shape_dim(value_shape(cosines), 1);
    Rotation rotation = {.width = dim_is_known(pairs) ? 2 * pairs : 0,
                         .is_interleaved = lowering_take_int(lowering, interleaved, 0) != 0};
    rotation.cosines = build(lowering->builder, "Gather", cosines, positions);
    rotation.sines = build(lowering->builder, "Gather", lowering_input(lowering, slot + 1), positions);
    return rotation;
}

static Error *lower_rotary_embedding(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *positions = lowering_input(lowering, 1);
    if (lowering_take_int(lowering, "is_packed_batching", 0))
        return error_unsupported("is_packed_batching is not supported");
    if (value_rank(positions) == 0 || value_rank(positions) == 1)
        positions = build_positions_from(builder, positions, build_dim(builder, x, -2));
    TRY(require_rank(positions, 2, "position_ids"));
    Rotation rotation = look_up_rotation(lowering, 2, positions, "interleaved");
    int64_t width = lowering_take_int(lowering, "rotary_embedding_dim", 0);
    if (width != 0) {
        rotation.width = width;
        rotation.cosines = build_stretch(builder, rotation.cosines, -1, NULL, build_size(builder, width / 2));
        rotation.sines = build_stretch(builder, rotation.sines, -1, NULL, build_size(builder, width / 2));
    }
    if (value_rank(x) == 4)
        return lower_to(lowering, rotate(builder, x, 1, rotation));
    TRY(require_rank(x, 3, "the input"));
    // Where the whole of each head turns, the tables tell how wide one is.
    Value *head_count = build_size(builder, lowering_take_int(lowering, "num_heads", 0));
    if (width == 0) {
        Value *pairs = build_dim(builder, rotation.cosines, -1);
        head_count = build(builder, "Div", build_dim(builder, x, 2), build(builder, "Add", pairs, pairs));
    } else {
        REQUIRE(node_int(lowering->node, "num_heads") > 0, "rotary_embedding_dim needs a positive num_heads");
    }
    return lower_to(lowering, build_rotated_heads(builder, x, head_count, rotation));
}

// ---- GroupQueryAttention ----
//
// Each sequence of the batch has a past of its own length, in a buffer that may be longer.

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_KEYS,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    BIAS,
    SINKS
};
enum { SCORES = 3, TOKEN_AXIS = 2 };

typedef struct Decoder {
    int64_t heads;
    int64_t key_heads;
    Value *operands[3];
    Value *token_count;
    Value *total_length; // of the longest sequence
    Value *capacity;     // of the present
    // These two are [batch, 1, 1].
    Value *past_lengths;
    Value *lengths;
} Decoder;

static void take_operands(Lowering *lowering, Decoder *decoder) {
    Builder *builder = lowering->builder;
    if (lowering_optional_input(lowering, KEY)) {
        for (int slot = QUERY; slot <= VALUE; slot++)
            decoder->operands[slot] = lowering_input(lowering, slot);
        return;
    }
    Value *packed = lowering_input(lowering, QUERY);
    Value *all_heads = build_size(builder, decoder->heads + 2 * decoder->key_heads);
    Value *width = build(builder, "Div", build_dim(builder, packed, 2), all_heads);
    Value *counts = build_ints(builder, INTS(decoder->heads, decoder->key_heads, decoder->key_heads));
    build_node(builder, "Split", ATTRIBUTES(int_attribute("axis", 2)),
               VALUES(packed, build(builder, "Mul", counts, width)), 3, decoder->operands);
}

// In a first prompt no sequence has a past, and the shorter ones are padded at the end.
static void find_lengths(Lowering *lowering, Decoder *decoder) {
    Builder *builder = lowering->builder;
    Value *last_keys = build_cast(builder, lowering_input(lowering, LAST_KEYS), RABBET_INT64);
    Value *past = lowering_optional_input(lowering, PAST_KEY);
    decoder->token_count = build_dim(builder, decoder->operands[QUERY], 1);
    decoder->total_length = build_size_from(builder, lowering_input(lowering, TOTAL_LENGTH));
    decoder->capacity = decoder->total_length;
    if (past)
        decoder->capacity = build(builder, "Max", decoder->capacity, build_dim(builder, past, TOKEN_AXIS));
    last_keys = build(builder, "Reshape", last_keys, build_ints(builder, INTS(-1, 1, 1)));
    decoder->lengths = build(builder, "Add", last_keys, build_int(builder, 1));
    decoder->past_lengths = build(
        builder, "Max", build(builder, "Sub", decoder->lengths, decoder->token_count), build_int(builder, 0));
}

static void rotate_operands(Lowering *lowering, Decoder *decoder) {
    Builder *builder = lowering->builder;
    Value *positions = lowering_optional_input(lowering, POSITIONS);
    if (!positions)
        positions = build_positions_from(builder, decoder->past_lengths, decoder->token_count);
    Rotation rotation = look_up_rotation(lowering, COSINES, positions, "rotary_interleaved");
    for (int slot = QUERY; slot <= KEY; slot++) {
        Value *head_count = build_size(builder, slot == QUERY ? decoder->heads : decoder->key_heads);
        decoder->operands[slot] = build_rotated_heads(builder, decoder->operands[slot], head_count, rotation);
    }
}

// Each sequence's past, then its new tokens, then zeros. They are picked as rows from all three joined.
static Value *build_present(Builder *builder, const Decoder *decoder, Value *past, Value *operand) {
    Value *recent = build_heads_first(builder, operand, decoder->key_heads);
    Value *leading = build_dims(builder, recent, 0, 2);
    Value *width = build_dim(builder, recent, 3);
    Value *one = build_size(builder, 1);
    Value *zeros =
        build_zeros(builder, recent->tensor.dtype, build_joined(builder, 0, VALUES(leading, one, width)));
    Value *joined =
        build_joined(builder, TOKEN_AXIS, past ? VALUES(past, recent, zeros) : VALUES(recent, zeros));
    Value *joined_length = build_dim(builder, joined, TOKEN_AXIS);

    Value *places = build_counting(builder, decoder->capacity);
    Value *first_recent = past ? build_dim(builder, past, TOKEN_AXIS) : build_size(builder, 0);
    Value *later = build(builder, "Add", build(builder, "Sub", places, decoder->past_lengths), first_recent);
    Value *picks =
        build(builder, "Where", build(builder, "Less", places, decoder->past_lengths), places, later);
    picks = build(builder, "Min", picks, build(builder, "Sub", joined_length, one));

    Value *head_count =
        build(builder, "Mul", build_dim(builder, recent, 0), build_size(builder, decoder->key_heads));
    Value *heads = build_reshaped(builder, build_counting(builder, head_count), VALUES(leading, one));
    Value *rows = build_with(builder, "Flatten", ATTRIBUTES(int_attribute("axis", 3)), joined);
    return build(builder, "Gather", rows,
                 build(builder, "Add", picks, build(builder, "Mul", heads, joined_length)));
}

// To be added to the scores.
static Value *build_mask(Lowering *lowering, const Decoder *decoder) {
    Builder *builder = lowering->builder;
    DType dtype = decoder->operands[QUERY]->tensor.dtype;
    Value *keys = build_counting(builder, decoder->capacity);
    Value *tokens = build_unsqueezed(builder, build_counting(builder, decoder->token_count), 1);
    Value *ages = build(builder, "Sub", build(builder, "Add", decoder->past_lengths, tokens), keys);
    Value *is_seen = build(builder, "GreaterOrEqual", ages, build_int(builder, 0));
    int64_t window = lowering_take_int(lowering, "local_window_size", -1);
    if (window > 0)
        is_seen = build(builder, "And", is_seen, build(builder, "Less", ages, build_int(builder, window)));
    Value *bias = lowering_optional_input(lowering, BIAS);
    bias = bias ? build_padded_to(builder, bias, decoder->capacity) : build_scalar(builder, dtype, 0);
    return build(builder, "Where", build_unsqueezed(builder, is_seen, 1), bias,
                 build_scalar(builder, dtype, -INFINITY));
}

// A sink is a score of each head's own, for a key that has no value.
static Value *build_sunk_softmax(Builder *builder, Value *scores, Value *sinks) {
    if (!sinks)
        return build(builder, "Softmax", scores);
    Value *leading = build_dims(builder, scores, 0, -1);
    Value *by_head = build(builder, "Reshape", sinks, build_ints(builder, INTS(-1, 1, 1)));
    Value *column =
        build(builder, "Expand", by_head, build_joined(builder, 0, VALUES(leading, build_size(builder, 1))));
    Value *weights = build(builder, "Softmax", build_joined(builder, -1, VALUES(column, scores)));
    return build_stretch(builder, weights, -1, build_size(builder, 1), NULL);
}

// Multiplies [batch, heads, tokens, depth] by matrices that several heads share.
static Value *build_shared_product(Builder *builder, const Decoder *decoder, Value *left, Value *right) {
    Value *rows =
        build(builder, "Mul", decoder->token_count, build_size(builder, decoder->heads / decoder->key_heads));
    Value *leading = build_dims(builder, right, 0, 2);
    Value *grouped = build_reshaped(builder, left, VALUES(leading, rows, build_dim(builder, left, 3)));
    return build_with_last_dim(builder, build(builder, "MatMul", grouped, right), left,
                               build_dim(builder, right, 3));
}

// The core's Attention has no sinks, and caps scores after masking them rather than before.
static void spell_out_attention(Lowering *lowering, const Decoder *decoder, Value *sinks, Value **results) {
    Builder *builder = lowering->builder;
    Value *query = build_heads_first(builder, decoder->operands[QUERY], decoder->heads);
    DType dtype = query->tensor.dtype;
    float given_scale = lowering_take_float(lowering, "scale", 0);
    Value *width = build_cast(builder, build_dim(builder, query, 3), dtype);
    Value *scale = given_scale != 0 ? build_scalar(builder, dtype, given_scale)
                                    : build(builder, "Reciprocal", build(builder, "Sqrt", width));
    Value *keys = build_permuted(builder, results[KEY], INTS(0, 1, 3, 2));
    Value *scores = build_shared_product(builder, decoder, build(builder, "Mul", query, scale), keys);
    float softcap = lowering_take_float(lowering, "softcap", 0);
    if (softcap > 0) {
        Value *cap = build_scalar(builder, dtype, softcap);
        scores = build(builder, "Mul", build(builder, "Tanh", build(builder, "Div", scores, cap)), cap);
    }
    Value *mask = build_mask(lowering, decoder);
    Value *masked = build(builder, "Add", scores, mask);
    Value *weights = build_sunk_softmax(builder, masked, sinks);
    Value *mixed = build_permuted(builder, build_shared_product(builder, decoder, weights, results[VALUE]),
                                  INTS(0, 2, 1, 3));
    results[0] = build_reshaped(builder, mixed, VALUES(build(builder, "Shape", decoder->operands[QUERY])));
    // Before the softmax, a key that is not seen is reported as 0.
    Value *reported =
        lowering_take_int(lowering, "qk_output", 0) == 2
            ? weights
            : build(builder, "Where", build(builder, "IsInf", mask), build_scalar(builder, dtype, 0), masked);
    results[SCORES] = build_stretch(builder, reported, -1, NULL, decoder->total_length);
}

static Error *lower_group_query_attention(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Decoder decoder = {0};
    TRY(lowering_take_count(lowering, "num_heads", 0, &decoder.heads));
    TRY(lowering_take_count(lowering, "kv_num_heads", 0, &decoder.key_heads));
    REQUIRE(decoder.heads % decoder.key_heads == 0,
            "%" PRId64 " query heads cannot share %" PRId64 " key heads", decoder.heads, decoder.key_heads);
    if (!text_equal(lowering_take_string(lowering, "k_quant_type", "NONE"), "NONE") ||
        !text_equal(lowering_take_string(lowering, "v_quant_type", "NONE"), "NONE"))
        return error_unsupported("quantized keys and values are not supported");
    take_operands(lowering, &decoder);
    find_lengths(lowering, &decoder);
    if (lowering_take_int(lowering, "do_rotary", 0))
        rotate_operands(lowering, &decoder);

    Value *results[SCORES + 1] = {0};
    for (int slot = KEY; slot <= VALUE; slot++)
        results[slot] =
            build_present(builder, &decoder, lowering_optional_input(lowering, PAST_KEY + slot - KEY),
                          decoder.operands[slot]);
    Value *sinks = lowering_optional_input(lowering, SINKS);
    if (!sinks && lowering_take_int(lowering, "smooth_softmax", 0) == 1)
        sinks = build_scalar(builder, decoder.operands[QUERY]->tensor.dtype, 0);
    if (sinks || node_float(lowering->node, "softcap") > 0 || lowering->output_count > SCORES)
        spell_out_attention(lowering, &decoder, sinks, results);
    else
        build_scaled_attention(
            lowering,
            ATTRIBUTES(int_attribute("q_num_heads", decoder.heads),
                       int_attribute("kv_num_heads", decoder.key_heads)),
            VALUES(decoder.operands[QUERY], results[KEY], results[VALUE], build_mask(lowering, &decoder)), 1,
            results);
    lowering_set_outputs(lowering, (ValueList){results, COUNT_OF(results)});
    return NULL;
}

static const LoweringRule rules[] = {
    {"RotaryEmbedding", 0, 1, lower_rotary_embedding},
    {"GroupQueryAttention", 0, 1, lower_group_query_attention},
};

const LoweringFamily microsoft_decoder_lowerings = {MICROSOFT_DOMAIN, rules, COUNT_OF(rules)};
