// Ops that draw random numbers. One with a seed goes on through its stream from run to run, so its place
// there is a variable.
#include "formats/formulas/random.h"

#include "formats/lowering/variables.h"
#include "formats/tflite/lower/families.h"

// LiteRT keeps 32 bits of each seed.
static RandomStream stream_of(const Node *node) {
    return (RandomStream){{(int32_t)node_int(node, "seed"), (int32_t)node_int(node, "seed2")}};
}

bool tflite_draws_from_seed(const Node *node) {
    RandomStream stream = stream_of(node);
    return random_is_seeded(&stream) && node->output_count > 0 && node->outputs[0];
}

static Value *build_draw(Lowering *lowering, RandomStream *stream) {
    Builder *builder = lowering->builder;
    Value *first = lowering_input(lowering, 0);
    if (node_is(lowering->node, "RANDOM_UNIFORM"))
        return build_random_uniform(builder, stream, first);
    if (node_is(lowering->node, "RANDOM_STANDARD_NORMAL"))
        return build_random_normal(builder, stream, first);
    return build_random_classes(builder, stream, first, lowering_input(lowering, 1));
}

static Error *lower_draw(Lowering *lowering) {
    const Node *node = lowering->node;
    TRY(require_rank(lowering_input(lowering, 0), node_is(node, "MULTINOMIAL") ? 2 : 1, "the first input"));
    RandomStream stream = stream_of(node);
    Variable *position = tflite_draws_from_seed(node) ? tflite_stream_position(lowering->scope, node) : NULL;
    if (position)
        stream.position = build_read(lowering->builder, position);
    Value *drawn = build_draw(lowering, &stream);
    if (position)
        position->current = stream.position;
    return lower_to(lowering, build_cast(lowering->builder, drawn, tflite_output_dtype(lowering, 0)));
}

static const TfliteRule rules[] = {
    {"MULTINOMIAL", lower_draw},
    {"RANDOM_STANDARD_NORMAL", lower_draw},
    {"RANDOM_UNIFORM", lower_draw},
};

const TfliteFamily tflite_random_lowerings = {"", rules, COUNT_OF(rules)};
