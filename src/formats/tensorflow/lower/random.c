// Ops that draw random numbers. One with a seed goes on through its stream from run to run, so its place
// there is a variable. Control flow does not carry that, and so within it the seed is ignored.
#include "formats/formulas/random.h"

#include <inttypes.h>
#include <math.h>

#include "formats/lowering/variables.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

typedef struct Distribution {
    Value *(*draw)(Lowering *lowering, RandomStream *stream);
} Distribution;

static Value *as_drawn_type(Lowering *lowering, Value *numbers) {
    return build_cast(lowering->builder, numbers,
                      tensorflow_type_attribute(lowering, "dtype", RABBET_FLOAT32));
}

// One word for each element, or two for a type of 64 bits, as uint64.
static Value *draw_bits(Lowering *lowering, RandomStream *stream, DType dtype) {
    Builder *builder = lowering->builder;
    Value *shape = list_input(lowering, 0);
    if (dtype_bits(dtype) < 64)
        return build_random_words(builder, stream, shape);
    Value *pairs =
        build_random_words(builder, stream, build_joined(builder, 0, VALUES(shape, build_size(builder, 2))));
    int high_place = dtype_is_float(dtype) ? 0 : 1;
    Value *high = build_with_number(builder, "Mul",
                                    build_taken(builder, pairs, -1, build_int(builder, high_place)), 0x1p32);
    return build(builder, "Add", high, build_taken(builder, pairs, -1, build_int(builder, 1 - high_place)));
}

// Only the fraction's bits are drawn, so that nothing is rounded up to 1.
static Value *draw_uniform(Lowering *lowering, RandomStream *stream) {
    Builder *builder = lowering->builder;
    DType dtype = tensorflow_type_attribute(lowering, "dtype", RABBET_FLOAT32);
    if (dtype == RABBET_FLOAT32)
        return build_random_uniform(builder, stream, list_input(lowering, 0));
    double steps = ldexp(1, count_fraction_bits(dtype));
    Value *fractions =
        build_with_number(builder, "BitwiseAnd", draw_bits(lowering, stream, dtype), steps - 1);
    return build_with_number(builder, "Div", as_drawn_type(lowering, fractions), steps);
}

static Value *draw_integers(Lowering *lowering, RandomStream *stream) {
    Builder *builder = lowering->builder;
    DType dtype = lowering_input(lowering, 1)->tensor.dtype;
    Value *low = build_cast(builder, lowering_input(lowering, 1), RABBET_UINT64);
    Value *span = build(builder, "Sub", build_cast(builder, lowering_input(lowering, 2), RABBET_UINT64), low);
    Value *offsets = build(builder, "Mod", draw_bits(lowering, stream, dtype), span);
    return build_cast(builder, build(builder, "Add", low, offsets), dtype);
}

static Value *draw_normal(Lowering *lowering, RandomStream *stream) {
    return as_drawn_type(lowering, build_random_normal(lowering->builder, stream, list_input(lowering, 0)));
}

static Value *draw_truncated_normal(Lowering *lowering, RandomStream *stream) {
    return as_drawn_type(lowering,
                         build_random_truncated_normal(lowering->builder, stream, list_input(lowering, 0)));
}

static Value *draw_classes(Lowering *lowering, RandomStream *stream) {
    Value *logits = lowering_input(lowering, 0);
    Value *classes = build_random_classes(lowering->builder, stream, logits, lowering_input(lowering, 1));
    return build_cast(lowering->builder, classes,
                      tensorflow_type_attribute(lowering, "output_dtype", RABBET_INT64));
}

static Variable *find_position(Lowering *lowering) {
    const CallScope *scope = lowering->scope;
    const char *name =
        arena_format(lowering->scratch, "%s_position_%" PRIx64, lowering->node->name, scope->identity);
    return variable_of_op(scope->memo, name, build_int(lowering->builder, 0));
}

static Error *lower_draw(Lowering *lowering) {
    enum { BLOCKS_PER_NUMBER = 256 }; // that TensorFlow sets aside, however few it uses
    Builder *builder = lowering->builder;
    const Distribution *distribution = tensorflow_rule_detail(lowering);
    bool draws_classes = distribution->draw == draw_classes;
    TRY(require_rank(lowering_input(lowering, 0), draws_classes ? 2 : 1, "the first input"));
    RandomStream stream = {{node_int(lowering->node, "seed"), node_int(lowering->node, "seed2")}};
    if (!random_is_seeded(&stream) || builder->graph != builder->graph->root)
        return lower_to(lowering, distribution->draw(lowering, &(RandomStream){0}));
    Variable *position = find_position(lowering);
    Value *start = stream.position = build_read(builder, position);
    Value *drawn = distribution->draw(lowering, &stream);
    Value *reserved = build_with_number(builder, "Mul", build(builder, "Size", drawn), BLOCKS_PER_NUMBER);
    position->current = draws_classes ? stream.position : build(builder, "Add", start, reserved);
    return lower_to(lowering, drawn);
}

#define DRAWS(draw)                               \
    lower_draw, .detail = &(const Distribution) { \
        draw                                      \
    }

static const TensorflowRule rules[] = {
    {"Multinomial", DRAWS(draw_classes)},
    {"RandomStandardNormal", DRAWS(draw_normal)},
    {"RandomUniform", DRAWS(draw_uniform)},
    {"RandomUniformInt", DRAWS(draw_integers)},
    {"TruncatedNormal", DRAWS(draw_truncated_normal)},
};

const TensorflowFamily tensorflow_random_lowerings = {rules, COUNT_OF(rules)};
