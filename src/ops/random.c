// Ops that draw random numbers. A program has no state, so a node with a seed draws the same ones on every
// run. They come from the Mersenne Twister as NumPy reads it, and so agree with ONNX's reference evaluator.
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/random.h>

#include "ops/families.h"
#include "ops/reals.h"

enum { TWISTER_WORDS = 624, TWISTER_SHIFT = 397 };

typedef struct Twister {
    uint32_t words[TWISTER_WORDS];
    int next;
} Twister;

static Error *seed_twister(const Node *node, Twister *out_twister) {
    const Attribute *given = attribute_find(node_attributes(node), "seed");
    uint32_t seed = 0;
    if (!given && getentropy(&seed, sizeof seed) != 0)
        return error_internal("the system gives no random seed: %s", strerror(errno));
    if (given && given->real == truncf(given->real) && fabsf(given->real) < 0x1p32F)
        seed = (uint32_t)(int64_t)given->real;
    else if (given)
        memcpy(&seed, &given->real, sizeof seed);
    for (uint32_t i = 0; i < TWISTER_WORDS; i++) {
        out_twister->words[i] = seed;
        seed = 1812433253U * (seed ^ seed >> 30) + i + 1;
    }
    out_twister->next = 0;
    return NULL;
}

static uint32_t draw_word(Twister *twister) {
    uint32_t *words = twister->words;
    int at = twister->next;
    twister->next = (at + 1) % TWISTER_WORDS;
    uint32_t joined = (words[at] & 0x80000000U) | (words[twister->next] & 0x7FFFFFFFU);
    words[at] = words[(at + TWISTER_SHIFT) % TWISTER_WORDS] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DFU;
    uint32_t word = words[at] ^ words[at] >> 11;
    word ^= word << 7 & 0x9D2C5680U;
    word ^= word << 15 & 0xEFC60000U;
    return word ^ word >> 18;
}

// From 0 up to 1.
static double draw_fraction(Twister *twister) {
    double high = draw_word(twister) >> 5;
    return (high * 0x1p26 + (draw_word(twister) >> 6)) * 0x1p-53;
}

// By Marsaglia's polar method.
static void draw_normal_pair(Twister *twister, double out_pair[2]) {
    double square = 0;
    while (square == 0 || square >= 1) {
        out_pair[1] = 2 * draw_fraction(twister) - 1;
        out_pair[0] = 2 * draw_fraction(twister) - 1;
        square = out_pair[0] * out_pair[0] + out_pair[1] * out_pair[1];
    }
    double factor = sqrt(-2 * log(square) / square);
    out_pair[0] *= factor;
    out_pair[1] *= factor;
}

static Error *read_dtype(const OpCall *call, DTypeSet allowed) {
    int64_t given = node_int_or(call->node, "dtype", call->outputs[0]->dtype);
    DType dtype = (DType)CLAMP(given, 0, INT32_MAX);
    REQUIRE(dtype_in(dtype, allowed), "%s cannot give %s", call->node->op_name, dtype_name(dtype));
    call->outputs[0]->dtype = dtype;
    return NULL;
}

static Error *infer_drawn(const OpCall *call) {
    TRY(read_dtype(call, DTYPES_FLOAT));
    Ints sizes = node_ints(call->node, "shape");
    if (call->input_count == 0)
        return shape_from_dims(sizes.items, sizes.count, &call->outputs[0]->shape);
    call->outputs[0]->shape = call->inputs[0]->shape;
    return NULL;
}

static Error *run_drawn(const OpCall *call) {
    const Node *node = call->node;
    bool is_normal = node_is(node, "RandomNormal") || node_is(node, "RandomNormalLike");
    double offset = node_float(node, is_normal ? "mean" : "low");
    double scale = is_normal ? node_float(node, "scale") : node_float(node, "high") - offset;
    int64_t count = tensor_count(call->outputs[0]);
    double *numbers = arena_buffer(call->scratch, (count + 1) * sizeof(double));
    Twister twister;
    TRY(seed_twister(node, &twister));
    for (int64_t i = 0; i < count; i++) {
        if (!is_normal)
            numbers[i] = draw_fraction(&twister);
        else if (i % 2 == 0)
            draw_normal_pair(&twister, numbers + i);
        numbers[i] = offset + scale * numbers[i];
    }
    reals_store(call->outputs[0], 0, numbers, count);
    return NULL;
}

static Error *infer_multinomial(const OpCall *call) {
    int64_t samples = node_int(call->node, "sample_size");
    REQUIRE(samples >= 0, "sample_size cannot be %" PRId64, samples);
    TRY(op_check_shape(call, 0, &SHAPE(DIM_UNKNOWN, DIM_UNKNOWN)));
    call->outputs[0]->shape = SHAPE(shape_dim(&call->inputs[0]->shape, 0), samples);
    return read_dtype(call, DTYPES_INDEX);
}

// The first class whose running sum of probabilities exceeds the number.
static int64_t find_class(const double *sums, int64_t count, double number) {
    int64_t low = 0;
    for (int64_t high = count - 1; low < high;) {
        int64_t middle = (low + high) / 2;
        if (sums[middle] > number)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static Error *run_multinomial(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    int64_t classes = call->inputs[0]->shape.dims[1];
    int64_t samples = output->shape.dims[1];
    REQUIRE(classes > 0, "there are no classes to draw from");
    double *sums = arena_buffer(call->scratch, classes * sizeof(double));
    double *drawn = arena_buffer(call->scratch, samples * sizeof(double));
    Twister twister;
    TRY(seed_twister(call->node, &twister));
    for (int64_t row = 0; row < output->shape.dims[0]; row++) {
        reals_load(sums, call->inputs[0], row * classes, classes);
        reals_softmax(sums, classes);
        for (int64_t i = 1; i < classes; i++)
            sums[i] += sums[i - 1];
        for (int64_t i = 0; i < samples; i++)
            drawn[i] = (double)find_class(sums, classes, draw_fraction(&twister) * sums[classes - 1]);
        reals_store(output, row * samples, drawn, samples);
    }
    return NULL;
}

#define SEED_RULE OPTIONAL_RULE("seed", FLOAT)
#define SHAPED_RULES REQUIRED_RULE("shape", INTS), INT_RULE("dtype", RABBET_FLOAT32), SEED_RULE
#define LIKE_RULES OPTIONAL_RULE("dtype", INT), SEED_RULE
#define UNIFORM_RULES FLOAT_RULE("low", 0), FLOAT_RULE("high", 1)
#define NORMAL_RULES FLOAT_RULE("mean", 0), FLOAT_RULE("scale", 1)
#define DRAWS .traits = OP_RANDOM, .accepts = DTYPES_ALL, .infer = infer_drawn, .run = run_drawn

static const Op ops[] = {
    {"RandomUniform", 0, 0, .attributes = RULES(SHAPED_RULES, UNIFORM_RULES), DRAWS},
    {"RandomNormal", 0, 0, .attributes = RULES(SHAPED_RULES, NORMAL_RULES), DRAWS},
    {"RandomUniformLike", 1, 1, .attributes = RULES(LIKE_RULES, UNIFORM_RULES), DRAWS},
    {"RandomNormalLike", 1, 1, .attributes = RULES(LIKE_RULES, NORMAL_RULES), DRAWS},
    {"Multinomial", 1, 1,
     .attributes = RULES(INT_RULE("sample_size", 1), INT_RULE("dtype", RABBET_INT32), SEED_RULE),
     .traits = OP_RANDOM, .accepts = DTYPES_FLOAT, .infer = infer_multinomial, .run = run_multinomial},
};

const OpFamily random_ops = {ops, COUNT_OF(ops)};
