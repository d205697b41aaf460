// Random numbers. LiteRT has a generator of its own, so a seed gives other numbers there.
#include "formats/tflite/raise/families.h"

// Seeds that are both 0 ask for a random one.
static Value *emit_drawn(Raising *raising, ValueList inputs, DType dtype) {
    float seed = node_float(raising->node, "seed");
    uint32_t bits = 0;
    memcpy(&bits, &seed, sizeof bits);
    return tflite_emit(
        raising->builder, tflite_op_of(raising),
        ATTRIBUTES(int_attribute("seed", bits), int_attribute("seed2", raising_has(raising, "seed"))), inputs,
        dtype, *value_shape(raising->node->outputs[0]));
}

static Error *raise_random(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *shape = node->input_count > 0 ? build(builder, "Shape", node->inputs[0])
                                         : build_ints(builder, node_ints(node, "shape"));
    bool is_normal = raising_has(raising, "mean");
    double offset = node_float(node, is_normal ? "mean" : "low");
    double scale = is_normal ? node_float(node, "scale") : node_float(node, "high") - offset;
    Value *drawn = emit_drawn(raising, VALUES(build_int32(builder, shape)), RABBET_FLOAT32);
    if (scale != 1)
        drawn = build_with_number(builder, "Mul", drawn, scale);
    if (offset != 0)
        drawn = build_with_number(builder, "Add", drawn, offset);
    return raise_to(raising, build_cast(builder, drawn, node->outputs[0]->tensor.dtype));
}

static Error *raise_multinomial(Raising *raising) {
    const Node *node = raising->node;
    Value *count = build_int32_scalar(raising->builder, node_int(node, "sample_size"));
    return raise_to(raising,
                    emit_drawn(raising, VALUES(node->inputs[0], count), node->outputs[0]->tensor.dtype));
}

static const TfliteRaisingRule rules[] = {
    {"Multinomial", TFLITE_REALS, raise_multinomial, "MULTINOMIAL"},
    {"RandomNormal", 0, raise_random, "RANDOM_STANDARD_NORMAL"},
    {"RandomNormalLike", 0, raise_random, "RANDOM_STANDARD_NORMAL"},
    {"RandomUniform", 0, raise_random, "RANDOM_UNIFORM"},
    {"RandomUniformLike", 0, raise_random, "RANDOM_UNIFORM"},
};

const TfliteRaisingFamily tflite_random_raisings = {rules, COUNT_OF(rules)};
