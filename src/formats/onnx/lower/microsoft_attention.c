// ONNX Runtime's Attention, QAttention and MultiHeadAttention, which all become the core's Attention.
#include <inttypes.h>

#include "formats/formulas/arranging.h"
#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/microsoft.h"
#include "formats/onnx/lower/quantized.h"

enum { TOKEN_AXIS = 2 };

// Any but the first three may be NULL.
typedef struct Attention {
    Value *query;
    Value *memory[2]; // keys and values
    Value *past[2];
    Value *past_length; // if the past is a buffer that is only partly filled
    Value *padding;
    Value *bias;
    int64_t heads;
} Attention;

// Each is an int64 list of one.
typedef struct Lengths {
    Value *batch;
    Value *past;
    Value *keys; // with the past
} Lengths;

// ---- Masks. These are true for the keys that count, and broadcast to [batch, heads, queries, keys]. ----

// The list has where each sequence ends and then, if it is twice the batch's size, where each begins.
static Value *build_mask_from_ends(Builder *builder, Value *list, const Lengths *lengths) {
    Value *as_column = build_ints(builder, INTS(1, 2, 3));
    Value *keys = build_counting(builder, lengths->keys);
    Value *twice = build(builder, "Add", lengths->batch, lengths->batch);
    Value *bounds = build_padded_to(builder, build_cast(builder, list, RABBET_INT64), twice);
    Value *ends = build_stretch(builder, bounds, 0, NULL, lengths->batch);
    Value *has_starts =
        build_cast(builder, build(builder, "Equal", build_dim(builder, list, 0), twice), RABBET_INT64);
    Value *starts =
        build(builder, "Mul", build_stretch(builder, bounds, 0, lengths->batch, NULL), has_starts);
    Value *is_before_end = build(builder, "Less", keys, build(builder, "Unsqueeze", ends, as_column));
    Value *is_after_start =
        build(builder, "GreaterOrEqual", keys, build(builder, "Unsqueeze", starts, as_column));
    return build(builder, "And", is_before_end, is_after_start);
}

static Value *build_padding_mask(Builder *builder, Value *padding, const Lengths *lengths) {
    int rank = value_rank(padding);
    if (rank == RANK_UNKNOWN)
        return builder_fail(builder, error_unsupported("the mask needs a known rank"));
    if (rank < 1 || rank > 4)
        return builder_fail(builder, error_invalid("the mask cannot have the shape %s",
                                                   shape_text(value_shape(padding)).text));
    if (rank == 1)
        return build_mask_from_ends(builder, padding, lengths);
    if (rank == 4) {
        // It is made for the longest sequence that there can be.
        padding = build_stretch(builder, padding, 2, lengths->past, lengths->keys);
        padding = build_stretch(builder, padding, 3, NULL, lengths->keys);
    } else {
        padding = build(builder, "Unsqueeze", padding, build_ints(builder, rank == 2 ? INTS(1, 2) : INTS(1)));
    }
    return build_with_number(builder, "Greater", padding, 0);
}

// Padding is not hidden outright: a large negative number is added to its scores.
static Value *build_added_mask(Lowering *lowering, const Attention *attention, Value *past_length) {
    Builder *builder = lowering->builder;
    if (!attention->padding)
        return attention->bias;
    Value *recent = build_dim(builder, attention->memory[0], -2);
    Lengths lengths = {build_dim(builder, attention->query, 0), past_length,
                       build(builder, "Add", past_length, recent)};
    DType dtype = attention->query->tensor.dtype;
    Value *counts = build_padding_mask(builder, attention->padding, &lengths);
    Value *zero = build_scalar(builder, dtype, 0);
    Value *penalty = build_scalar(builder, dtype, lowering_take_float(lowering, "mask_filter_value", -10000));
    return build_biased(builder, build(builder, "Where", counts, zero, penalty), attention->bias);
}

// ---- What the three share ----

void build_scaled_attention(Lowering *lowering, AttributeList attributes, ValueList inputs, int output_count,
                            Value **out_outputs) {
    float scale = lowering_take_float(lowering, "scale", 0);
    Attribute *all = ARENA_ARRAY(lowering->scratch, Attribute, attributes.count + 1);
    memcpy(all, attributes.items, attributes.count * sizeof *all);
    all[attributes.count] = float_attribute("scale", scale);
    build_node(lowering->builder, "Attention", (AttributeList){all, attributes.count + (scale != 0)}, inputs,
               output_count, out_outputs);
}

static Value *build_past_length(Builder *builder, const Attention *attention) {
    if (!attention->past[0])
        return build_size(builder, 0);
    if (!attention->past_length)
        return build_dim(builder, attention->past[0], TOKEN_AXIS);
    return build_size_from(builder, attention->past_length);
}

// The results are the output, the present keys and values, and the masked scores.
static void build_attention(Lowering *lowering, const Attention *attention, int count, Value **out_results) {
    Builder *builder = lowering->builder;
    Value *past_length = build_past_length(builder, attention);
    bool is_buffered = attention->past_length && attention->past[0] && attention->past[1];
    Value *inputs[6] = {attention->query, attention->memory[0], attention->memory[1],
                        build_added_mask(lowering, attention, past_length)};
    for (int i = 0; i < 2; i++) {
        Value *past = attention->past[i];
        inputs[4 + i] = is_buffered ? build_stretch(builder, past, TOKEN_AXIS, NULL, past_length) : past;
    }
    AttributeList attributes = ATTRIBUTES(
        int_attribute("q_num_heads", attention->heads), int_attribute("kv_num_heads", attention->heads),
        int_attribute("is_causal", lowering_take_int(lowering, "unidirectional", 0) != 0),
        int_attribute("qk_matmul_output_mode", count > 3));
    build_scaled_attention(lowering, attributes, (ValueList){inputs, COUNT_OF(inputs)}, count, out_results);
    for (int i = 0; is_buffered && i < MIN(2, count - 1); i++) {
        Value *filled = out_results[1 + i];
        Value *rest = build_stretch(builder, attention->past[i], TOKEN_AXIS,
                                    build_dim(builder, filled, TOKEN_AXIS), NULL);
        out_results[1 + i] = build_joined(builder, TOKEN_AXIS, VALUES(filled, rest));
    }
}

// ---- Attention and QAttention, which project their own input ----

static Error *split_projection(Lowering *lowering, Value *projected, Attention *attention) {
    Builder *builder = lowering->builder;
    const Attribute *sizes = lowering_take(lowering, "qkv_hidden_sizes", ATTRIBUTE_INTS);
    REQUIRE(!sizes || sizes->count == 3, "qkv_hidden_sizes must have 3 elements, but has %d", sizes->count);
    Attribute attributes[] = {int_attribute("axis", 2), int_attribute("num_outputs", 3)};
    Value *parts[3];
    build_node(builder, "Split", (AttributeList){attributes, sizes ? 1 : 2},
               VALUES(projected, sizes ? build_ints(builder, (Ints){sizes->integers, 3}) : NULL), 3, parts);
    attention->query = parts[0];
    attention->memory[0] = parts[1];
    attention->memory[1] = parts[2];
    return NULL;
}

// GPT-NeoX's embedding: pair i of a token's `width` features turns by position / 10000^(2i / width).
static Error *rotate_by_position(Lowering *lowering, Attention *attention) {
    Builder *builder = lowering->builder;
    Dim hidden = shape_dim(value_shape(attention->query), -1);
    int64_t width = lowering_take_int(lowering, "rotary_embedding_dim", 0);
    if (width == 0 && !dim_is_known(hidden))
        return error_unsupported("do_rotary needs a known hidden size");
    width = width == 0 ? hidden / attention->heads : width;
    REQUIRE(width >= 2 && width % 2 == 0, "%" PRId64 " features cannot be rotated in pairs", width);
    Value *pairs =
        build_cast(builder, build_counting(builder, build_size(builder, width / 2)), RABBET_FLOAT32);
    Value *exponents =
        build(builder, "Mul", pairs, build_scalar(builder, RABBET_FLOAT32, -2 / (double)width));
    Value *rates = build(builder, "Pow", build_scalar(builder, RABBET_FLOAT32, 10000), exponents);
    Value *tokens = build_counting(builder, build_dim(builder, attention->query, 1));
    Value *positions = build_cast(
        builder, build(builder, "Add", tokens, build_past_length(builder, attention)), RABBET_FLOAT32);
    Value *angles =
        build(builder, "Mul", build(builder, "Unsqueeze", positions, build_ints(builder, INTS(0, 2))), rates);
    Rotation rotation = {build(builder, "Cos", angles), build(builder, "Sin", angles), width};
    Value *head_count = build_size(builder, attention->heads);
    attention->query = build_rotated_heads(builder, attention->query, head_count, rotation);
    attention->memory[0] = build_rotated_heads(builder, attention->memory[0], head_count, rotation);
    return NULL;
}

// Keys and values are stacked in the past and in the present.
static Error *lower_projected(Lowering *lowering, Value *product, Value *past, Attention attention) {
    Builder *builder = lowering->builder;
    TRY(lowering_take_count(lowering, "num_heads", 0, &attention.heads));
    TRY(split_projection(lowering, build_biased(builder, product, lowering_optional_input(lowering, 2)),
                         &attention));
    for (int i = 0; past && i < 2; i++)
        attention.past[i] = build_taken(builder, past, 0, build_int(builder, i));
    if (!lowering_take_int(lowering, "past_present_share_buffer", 0))
        attention.past_length = NULL;
    if (lowering_take_int(lowering, "do_rotary", 0))
        TRY(rotate_by_position(lowering, &attention));
    Value *results[3];
    build_attention(lowering, &attention, lowering->output_count > 1 ? 3 : 1, results);
    if (lowering->output_count > 1)
        lowering->outputs[1] = build_pack(builder, VALUES(results[1], results[2]), 0);
    return lower_to(lowering, results[0]);
}

static Error *lower_attention(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    Attention attention = {.padding = lowering_optional_input(lowering, 3),
                           .bias = lowering_optional_input(lowering, 5),
                           .past_length = lowering_optional_input(lowering, 6)};
    return lower_projected(lowering, build(lowering->builder, "MatMul", x, lowering_input(lowering, 1)),
                           lowering_optional_input(lowering, 4), attention);
}

static Error *lower_quantized_attention(Lowering *lowering) {
    Quantized x = lowering_scattered_input(lowering, 0, 3, 6, ROW_AXIS);
    Quantized weights = lowering_scattered_input(lowering, 1, 4, 7, COLUMN_AXIS);
    Value *product = build_quantized_product(lowering->builder, x, weights);
    return lower_projected(lowering, build_cast(lowering->builder, product, x.scale->tensor.dtype),
                           lowering_optional_input(lowering, 8),
                           (Attention){.padding = lowering_optional_input(lowering, 5)});
}

// ---- MultiHeadAttention ----

// From [batch, tokens, heads, parts, width] to [batch, tokens, hidden].
static Value *build_part(Builder *builder, Value *packed, int part) {
    return build(builder, "Reshape", build_taken(builder, packed, 3, build_int(builder, part)),
                 build_ints(builder, INTS(0, 0, -1)));
}

static void unpack_operands(Lowering *lowering, Attention *attention) {
    Builder *builder = lowering->builder;
    Value *query = lowering_input(lowering, 0);
    Value *key = lowering_optional_input(lowering, 1);
    Value *value = lowering_optional_input(lowering, 2);
    attention->query = key ? query : build_part(builder, query, 0);
    for (int i = 0; i < 2; i++) {
        if (key && value)
            attention->memory[i] = i == 0 ? key : value;
        else
            attention->memory[i] = key ? build_part(builder, key, i) : build_part(builder, query, 1 + i);
    }
}

// Keys and values that come split into heads have had their bias already.
static void add_biases(Builder *builder, Attention *attention, Value *biases) {
    Value *hidden = build_dim(builder, attention->query, -1);
    Value *twice = build(builder, "Add", hidden, hidden);
    attention->query =
        build(builder, "Add", attention->query, build_stretch(builder, biases, 0, NULL, hidden));
    if (value_rank(attention->memory[0]) == 4)
        return;
    attention->memory[0] =
        build(builder, "Add", attention->memory[0], build_stretch(builder, biases, 0, hidden, twice));
    attention->memory[1] =
        build(builder, "Add", attention->memory[1], build_stretch(builder, biases, 0, twice, NULL));
}

static Error *lower_multi_head_attention(Lowering *lowering) {
    enum { BIASES = 3, PADDING, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAM_SOURCES };
    if (lowering_optional_input(lowering, BEAM_SOURCES))
        return error_unsupported("cache_indirection is not supported");
    Attention attention = {
        .past = {lowering_optional_input(lowering, PAST_KEY), lowering_optional_input(lowering, PAST_VALUE)},
        .past_length = lowering_optional_input(lowering, PAST_LENGTH),
        .padding = lowering_optional_input(lowering, PADDING),
        .bias = lowering_optional_input(lowering, SCORE_BIAS),
    };
    TRY(lowering_take_count(lowering, "num_heads", 0, &attention.heads));
    unpack_operands(lowering, &attention);
    if (lowering_optional_input(lowering, BIASES))
        add_biases(lowering->builder, &attention, lowering_input(lowering, BIASES));
    build_attention(lowering, &attention, lowering->output_count, lowering->outputs);
    return NULL;
}

static const LoweringRule rules[] = {
    {"Attention", 0, 1, lower_attention},
    {"QAttention", 0, 1, lower_quantized_attention},
    {"MultiHeadAttention", 0, 1, lower_multi_head_attention},
};

const LoweringFamily microsoft_attention_lowerings = {MICROSOFT_DOMAIN, rules, COUNT_OF(rules)};
