#include "formats/formulas/random.h"

#include <math.h>

#include "formats/formulas/elementwise.h"
#include "formats/lowering/shaping.h"

enum { BLOCK_WORDS = 4, PHILOX_ROUNDS = 10 };

static Value *build_unseeded(Builder *builder, const char *op_name, DType dtype, Value *shape) {
    return build(builder, op_name, build_zeros(builder, dtype, shape));
}

// ---- Philox. Words are held as uint64, so that a product keeps its high half. ----

static Value *build_low_bits(Builder *builder, Value *words, int bits) {
    return build_with_number(builder, "BitwiseAnd", words, ldexp(1, bits) - 1);
}

static Value *build_high_half(Builder *builder, Value *products) {
    return build_clamped_shift(builder, "RIGHT", products, build_scalar(builder, RABBET_UINT64, 32));
}

static Value *build_mixed(Builder *builder, Value *products, Value *words, uint32_t key) {
    Value *mixed = build(builder, "BitwiseXor", build_high_half(builder, products), words);
    return build_with_number(builder, "BitwiseXor", mixed, key);
}

// So many blocks from the stream's position on, a row for each.
static Value *build_blocks(Builder *builder, const RandomStream *stream, Value *count) {
    Value *positions = build(builder, "Add", build_counting(builder, count), stream->position);
    positions = build_unsqueezed(builder, build_cast(builder, positions, RABBET_UINT64), 1);
    Value *words[BLOCK_WORDS];
    words[0] = build_low_bits(builder, positions, 32);
    words[1] = build_high_half(builder, positions);
    words[2] = build_scalar(builder, RABBET_UINT64, (uint32_t)stream->seeds[1]);
    words[3] = build_scalar(builder, RABBET_UINT64, (uint32_t)((uint64_t)stream->seeds[1] >> 32));
    uint32_t key[] = {(uint32_t)stream->seeds[0], (uint32_t)((uint64_t)stream->seeds[0] >> 32)};
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        Value *first = build_with_number(builder, "Mul", words[0], 0xD2511F53U);
        Value *second = build_with_number(builder, "Mul", words[2], 0xCD9E8D57U);
        words[0] = build_mixed(builder, second, words[1], key[0]);
        words[1] = build_low_bits(builder, second, 32);
        words[2] = build_mixed(builder, first, words[3], key[1]);
        words[3] = build_low_bits(builder, first, 32);
        key[0] += 0x9E3779B9U;
        key[1] += 0xBB67AE85U;
    }
    return build_joined(builder, 1, (ValueList){words, BLOCK_WORDS});
}

static Value *build_divided_up(Builder *builder, Value *count, int divisor) {
    return build_with_number(builder, "Div", build_with_number(builder, "Add", count, divisor - 1), divisor);
}

static void advance(Builder *builder, RandomStream *stream, Value *block_count) {
    stream->position = build(builder, "Add", stream->position, build(builder, "Squeeze", block_count));
}

// The words at even or at odd places in each block.
static Value *build_alternate(Builder *builder, Value *blocks, int first) {
    return build_taken(builder, blocks, 1, build_ints(builder, INTS(first, first + 2)));
}

// The last block may hold more numbers than the shape does.
static Value *build_trimmed(Builder *builder, Value *numbers, Value *shape) {
    Value *list = build_flat(builder, numbers);
    Value *needed = build_stretch(builder, list, 0, NULL, build(builder, "ReduceProd", shape));
    return build_reshaped(builder, needed, VALUES(shape));
}

// ---- Distributions ----

// Enough for the shape.
static Value *draw_blocks(Builder *builder, RandomStream *stream, Value *shape) {
    Value *block_count = build_divided_up(builder, build(builder, "ReduceProd", shape), BLOCK_WORDS);
    Value *blocks = build_blocks(builder, stream, block_count);
    advance(builder, stream, block_count);
    return blocks;
}

// Whole blocks of float32 fractions.
static Value *draw_fractions(Builder *builder, RandomStream *stream, Value *shape) {
    Value *mantissas = build_low_bits(builder, draw_blocks(builder, stream, shape), 23);
    return build_with_number(builder, "Mul", build_cast(builder, mantissas, RABBET_FLOAT32), 0x1p-23);
}

Value *build_random_uniform(Builder *builder, RandomStream *stream, Value *shape) {
    shape = build_cast(builder, shape, RABBET_INT64);
    if (!random_is_seeded(stream))
        return build_unseeded(builder, "RandomUniformLike", RABBET_FLOAT32, shape);
    return build_trimmed(builder, draw_fractions(builder, stream, shape), shape);
}

// By Box and Muller's method, which makes two numbers from two fractions.
Value *build_random_normal(Builder *builder, RandomStream *stream, Value *shape) {
    shape = build_cast(builder, shape, RABBET_INT64);
    if (!random_is_seeded(stream))
        return build_unseeded(builder, "RandomNormalLike", RABBET_FLOAT32, shape);
    Value *fractions = build_unsqueezed(builder, draw_fractions(builder, stream, shape), 2);
    Value *positive = build_with_number(builder, "Max", build_alternate(builder, fractions, 0), 1e-7);
    Value *radius =
        build(builder, "Sqrt", build_with_number(builder, "Mul", build(builder, "Log", positive), -2));
    Value *angle = build_with_number(builder, "Mul", build_alternate(builder, fractions, 1), 2 * M_PI);
    Value *sine = build(builder, "Sin", angle);
    Value *directions = build_joined(builder, 2, VALUES(sine, build(builder, "Cos", angle)));
    return build_trimmed(builder, build(builder, "Mul", directions, radius), shape);
}

// The first of several tries that is in range. All fail for 2 numbers in 10^11, which are then clamped.
Value *build_random_truncated_normal(Builder *builder, RandomStream *stream, Value *shape) {
    enum { TRIES = 8 };
    shape = build_cast(builder, shape, RABBET_INT64);
    Value *tries = build_random_normal(builder, stream,
                                       build_joined(builder, 0, VALUES(build_size(builder, TRIES), shape)));
    Value *is_far = build_with_number(builder, "GreaterOrEqual", build(builder, "Abs", tries), 2);
    Value *first = build(builder, "ArgMin", build_cast(builder, is_far, RABBET_INT32));
    Value *numbers = build_without_axis(builder, build(builder, "GatherElements", tries, first), 0);
    return build_with_number(builder, "Min", build_with_number(builder, "Max", numbers, -2), 2);
}

Value *build_random_words(Builder *builder, RandomStream *stream, Value *shape) {
    shape = build_cast(builder, shape, RABBET_INT64);
    if (!random_is_seeded(stream)) {
        Value *fractions = build_unseeded(builder, "RandomUniformLike", RABBET_FLOAT64, shape);
        return build_cast(builder, build_with_number(builder, "Mul", fractions, 0x1p32), RABBET_UINT64);
    }
    return build_trimmed(builder, draw_blocks(builder, stream, shape), shape);
}

// Float64 fractions of two words each. The stream moves on by far more blocks than they take.
static Value *draw_fine_fractions(Builder *builder, RandomStream *stream, Value *rows, Value *columns) {
    Value *shape = build_joined(builder, 0, VALUES(rows, columns));
    if (!random_is_seeded(stream))
        return build_unseeded(builder, "RandomUniformLike", RABBET_FLOAT64, shape);
    Value *blocks =
        build_blocks(builder, stream, build_divided_up(builder, build(builder, "Mul", rows, columns), 2));
    Value *reserved = build(builder, "Mul", rows, build_divided_up(builder, columns, BLOCK_WORDS));
    advance(builder, stream, build_with_number(builder, "Mul", reserved, 2048));
    Value *high = build_low_bits(builder, build_alternate(builder, blocks, 0), 20);
    high = build_with_number(builder, "Mul", high, 0x1p32);
    Value *mantissas = build(builder, "Add", high, build_alternate(builder, blocks, 1));
    Value *fractions =
        build_with_number(builder, "Mul", build_cast(builder, mantissas, RABBET_FLOAT64), 0x1p-52);
    return build_trimmed(builder, fractions, shape);
}

// A class is the number of running sums of the weights that a fraction of their total reaches.
Value *build_random_classes(Builder *builder, RandomStream *stream, Value *logits, Value *count) {
    Value *last_axis = build_size(builder, -1);
    logits = build_cast(builder, logits, RABBET_FLOAT64);
    Value *is_finite = build_with_number(builder, "Less", logits, INFINITY);
    logits = build(builder, "Where", is_finite, logits, build_scalar(builder, RABBET_FLOAT64, -INFINITY));
    Value *weights =
        build(builder, "Exp", build(builder, "Sub", logits, build(builder, "ReduceMax", logits, last_axis)));
    Value *sums = build(builder, "CumSum", weights, build_int(builder, 1));

    count = build_size_from(builder, count);
    Value *fractions = draw_fine_fractions(builder, stream, build_dim(builder, logits, 0), count);
    Value *targets = build(builder, "Mul", fractions, build_stretch(builder, sums, 1, last_axis, NULL));
    targets = build_unsqueezed(builder, targets, 2);
    Value *is_reached = build(builder, "LessOrEqual", build_unsqueezed(builder, sums, 1), targets);
    return build_with(builder, "ReduceSum", ATTRIBUTES(int_attribute("keepdims", 0)),
                      build_cast(builder, is_reached, RABBET_INT64), last_axis);
}
