// Functions of one tensor: mathematics, activations and tests. Each is a formula in x, from which UNARY_ROW
// makes one loop for each type that it computes in.
#include <tgmath.h>

#include "ops/families.h"
#include "ops/reals.h"

// `a` and `b` are the values of the op's first two attributes, in the order of its rules.
typedef void (*UnaryRow)(void *out, const void *in, int64_t count, float a, float b);

typedef struct Unary {
    UnaryRow rows[RABBET_UINT64 + 1]; // by the type of the input
} Unary;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define UNARY_ROW(name, In, Out, formula)                                          \
    static void name(void *out, const void *in, int64_t count, float a, float b) { \
        (void)a;                                                                   \
        (void)b;                                                                   \
        for (int64_t i = 0; i < count; i++) {                                      \
            In x = ((const In *)in)[i];                                            \
            ((Out *)out)[i] = (Out)(formula);                                      \
        }                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define REAL_ROWS(name) [RABBET_FLOAT32] = name##_float32, [RABBET_FLOAT64] = name##_float64

#define REAL(name, formula)                            \
    UNARY_ROW(name##_float32, float, float, formula)   \
    UNARY_ROW(name##_float64, double, double, formula) \
    static const Unary name = {{REAL_ROWS(name)}}

#define TEST(name, formula)                          \
    UNARY_ROW(name##_float32, float, bool, formula)  \
    UNARY_ROW(name##_float64, double, bool, formula) \
    static const Unary name = {{REAL_ROWS(name)}}

#define NUMERIC(name, on_floats, on_signed, on_unsigned)      \
    UNARY_ROW(name##_float32, float, float, on_floats)        \
    UNARY_ROW(name##_float64, double, double, on_floats)      \
    UNARY_ROW(name##_int64, int64_t, int64_t, on_signed)      \
    UNARY_ROW(name##_uint64, uint64_t, uint64_t, on_unsigned) \
    static const Unary name = {                               \
        {REAL_ROWS(name), [RABBET_INT64] = name##_int64, [RABBET_UINT64] = name##_uint64}}

// These neither overflow nor swallow a NaN.
#define SIGMOID(x) (1 / (1 + exp(-(x))))
#define SOFTPLUS(x) (((x) > 0 ? (x) : 0) + log1p(exp(-fabs(x))))
#define UNIT_CLAMP(x) ((x) < 0 ? 0 : (x) > 1 ? 1 : (x))

#define SQRT_HALF 0.70710678118654752440
#define SQRT_8_OVER_PI 1.59576912160573071176

// clang-format off
NUMERIC(absolute, fabs(x), x < 0 ? -(uint64_t)x : (uint64_t)x, x);
NUMERIC(negative, -x, -(uint64_t)x, -x);
NUMERIC(sign, x > 0 ? 1 : x < 0 ? -1 : x, (x > 0) - (x < 0), x > 0);
NUMERIC(relu, x < 0 ? 0 : x, MAX(x, 0), x);
REAL(round_down, floor(x));
REAL(round_upwards, ceil(x));
REAL(round_to_even, rint(x));
REAL(reciprocal, 1 / x);
REAL(square_root, sqrt(x));
REAL(exponential, exp(x));
REAL(logarithm, log(x));
REAL(error_function, erf(x));
REAL(sine, sin(x));
REAL(cosine, cos(x));
REAL(tangent, tan(x));
REAL(arc_sine, asin(x));
REAL(arc_cosine, acos(x));
REAL(arc_tangent, atan(x));
REAL(hyperbolic_sine, sinh(x));
REAL(hyperbolic_cosine, cosh(x));
REAL(hyperbolic_tangent, tanh(x));
REAL(area_sine, asinh(x));
REAL(area_cosine, acosh(x));
REAL(area_tangent, atanh(x));
REAL(leaky_relu, x < 0 ? a * x : x);
REAL(elu, x < 0 ? a * expm1(x) : x);
REAL(selu, b * (x > 0 ? x : a * expm1(x)));
REAL(celu, x > 0 ? x : a * expm1(x / a));
REAL(thresholded_relu, x > a ? x : 0);
REAL(sigmoid, SIGMOID(x));
REAL(hard_sigmoid, UNIT_CLAMP(a * x + b));
REAL(hard_swish, x * UNIT_CLAMP(x / 6 + 0.5F));
REAL(swish, x * SIGMOID(a * x));
REAL(gelu, x / 2 * erfc(-x * SQRT_HALF));
REAL(gelu_by_tanh, x * SIGMOID(SQRT_8_OVER_PI * (x + 0.044715 * x * x * x)));
REAL(softplus, SOFTPLUS(x));
REAL(softsign, x / (1 + fabs(x)));
REAL(mish, x * tanh(SOFTPLUS(x)));
REAL(shrink, x < -b ? x + a : x > b ? x - a : 0);
TEST(is_nan, isnan(x));
TEST(is_infinite, isinf(x) && (x < 0 ? a : b) != 0);
UNARY_ROW(not_bool, uint8_t, bool, !x)
UNARY_ROW(complement_int64, int64_t, int64_t, ~x)
// clang-format on

static const Unary logical_not = {{[RABBET_BOOL] = not_bool}};
static const Unary complement = {{[RABBET_INT64] = complement_int64}};

static Error *apply(const OpCall *call, const Unary *unary) {
    float parameters[2] = {0};
    const AttributeRule *rules = call->node->op->attributes;
    for (int i = 0; rules && i < COUNT_OF(parameters) && rules[i].attribute.name; i++) {
        const char *name = rules[i].attribute.name;
        parameters[i] = node_float_or(call->node, name, (float)node_int(call->node, name));
    }
    const Tensor *input = call->inputs[0];
    UnaryRow row = unary->rows[input->dtype];
    row(call->outputs[0]->data, input->data, tensor_count(input), parameters[0], parameters[1]);
    return NULL;
}

static Error *run_unary(const OpCall *call) {
    return apply(call, call->node->op->detail);
}

static Error *infer_test(const OpCall *call) {
    *call->outputs[0] = (Tensor){.dtype = RABBET_BOOL, .shape = call->inputs[0]->shape};
    return NULL;
}

static Error *infer_gelu(const OpCall *call) {
    int choice = 0;
    call->outputs[0]->shape = call->inputs[0]->shape;
    return op_choice(call, "approximate", (const char *[]){"none", "tanh", NULL}, &choice);
}

static Error *run_gelu(const OpCall *call) {
    return apply(call, text_equal(node_string(call->node, "approximate"), "tanh") ? &gelu_by_tanh : &gelu);
}

static Error *infer_clip(const OpCall *call) {
    for (int slot = 1; slot < call->input_count; slot++) {
        TRY(op_check_same_dtype(call, slot, 0));
        TRY(op_check_scalar(call, slot));
    }
    call->outputs[0]->shape = call->inputs[0]->shape;
    return NULL;
}

// The upper bound wins where they cross.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define CLIP_AS(Type, lowest, highest)                                               \
    {                                                                                \
        Type low = op_input(call, 1) ? *(Type *)call->inputs[1]->data : (lowest);    \
        Type high = op_input(call, 2) ? *(Type *)call->inputs[2]->data : (highest);  \
        const Type *x = call->inputs[0]->data;                                       \
        Type *y = call->outputs[0]->data;                                            \
        for (int64_t i = 0, count = tensor_count(call->inputs[0]); i < count; i++) { \
            Type raised = x[i] < low ? low : x[i];                                   \
            y[i] = raised > high ? high : raised;                                    \
        }                                                                            \
        return NULL;                                                                 \
    }
// NOLINTEND(bugprone-macro-parentheses)

static Error *run_clip(const OpCall *call) {
    // clang-format off
    switch (call->inputs[0]->dtype) {
    case RABBET_FLOAT32: CLIP_AS(float, -INFINITY, INFINITY)
    case RABBET_FLOAT64: CLIP_AS(double, -INFINITY, INFINITY)
    case RABBET_INT64:   CLIP_AS(int64_t, INT64_MIN, INT64_MAX)
    default:             CLIP_AS(uint64_t, 0, UINT64_MAX)
    }
    // clang-format on
}

#define UNARY(unary, accepted, computed)                                                             \
    1, 1, .traits = OP_ELEMENTWISE, .accepts = (accepted), .computes = (computed), .run = run_unary, \
          .detail = &(unary)
#define ON_FLOATS(unary) UNARY(unary, DTYPES_FLOAT, REAL_DTYPES)
#define TESTS_FLOATS(unary) UNARY(unary, DTYPES_FLOAT | DTYPES_FLOAT8, REAL_DTYPES), .infer = infer_test

static const Op ops[] = {
    {"Abs", UNARY(absolute, DTYPES_NUMBER, DTYPES_WORKING)},
    {"Neg", UNARY(negative, DTYPES_FLOAT | DTYPES_SIGNED, DTYPES_WORKING)},
    {"Sign", UNARY(sign, DTYPES_NUMBER, DTYPES_WORKING)},
    {"Relu", UNARY(relu, DTYPES_FLOAT | DTYPES_SIGNED, DTYPES_WORKING)},
    {"Floor", ON_FLOATS(round_down)},
    {"Ceil", ON_FLOATS(round_upwards)},
    {"Round", ON_FLOATS(round_to_even)},
    {"Reciprocal", ON_FLOATS(reciprocal)},
    {"Sqrt", ON_FLOATS(square_root)},
    {"Exp", ON_FLOATS(exponential)},
    {"Log", ON_FLOATS(logarithm)},
    {"Erf", ON_FLOATS(error_function)},
    {"Sin", ON_FLOATS(sine)},
    {"Cos", ON_FLOATS(cosine)},
    {"Tan", ON_FLOATS(tangent)},
    {"Asin", ON_FLOATS(arc_sine)},
    {"Acos", ON_FLOATS(arc_cosine)},
    {"Atan", ON_FLOATS(arc_tangent)},
    {"Sinh", ON_FLOATS(hyperbolic_sine)},
    {"Cosh", ON_FLOATS(hyperbolic_cosine)},
    {"Tanh", ON_FLOATS(hyperbolic_tangent)},
    {"Asinh", ON_FLOATS(area_sine)},
    {"Acosh", ON_FLOATS(area_cosine)},
    {"Atanh", ON_FLOATS(area_tangent)},
    {"LeakyRelu", ON_FLOATS(leaky_relu), .attributes = RULES(FLOAT_RULE("alpha", 0.01F))},
    {"Elu", ON_FLOATS(elu), .attributes = RULES(FLOAT_RULE("alpha", 1))},
    {"Selu", ON_FLOATS(selu),
     .attributes = RULES(FLOAT_RULE("alpha", 1.67326319F), FLOAT_RULE("gamma", 1.05070102F))},
    {"Celu", ON_FLOATS(celu), .attributes = RULES(FLOAT_RULE("alpha", 1))},
    {"ThresholdedRelu", ON_FLOATS(thresholded_relu), .attributes = RULES(FLOAT_RULE("alpha", 1))},
    {"Sigmoid", ON_FLOATS(sigmoid)},
    {"HardSigmoid", ON_FLOATS(hard_sigmoid),
     .attributes = RULES(FLOAT_RULE("alpha", 0.2F), FLOAT_RULE("beta", 0.5F))},
    {"HardSwish", ON_FLOATS(hard_swish)},
    {"Swish", ON_FLOATS(swish), .attributes = RULES(FLOAT_RULE("alpha", 1))},
    {"Gelu", 1, 1, .attributes = RULES(STRING_RULE("approximate", "none")), .traits = OP_ELEMENTWISE,
     .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES, .infer = infer_gelu, .run = run_gelu},
    {"Softplus", ON_FLOATS(softplus)},
    {"Softsign", ON_FLOATS(softsign)},
    {"Mish", ON_FLOATS(mish)},
    {"Shrink", UNARY(shrink, DTYPES_NUMBER, REAL_DTYPES),
     .attributes = RULES(FLOAT_RULE("bias", 0), FLOAT_RULE("lambd", 0.5F))},
    {"Not", UNARY(logical_not, DTYPE(BOOL), 0)},
    {"BitwiseNot", UNARY(complement, DTYPES_INTEGER, DTYPE(INT64))},
    {"IsNaN", TESTS_FLOATS(is_nan)},
    {"IsInf", TESTS_FLOATS(is_infinite),
     .attributes = RULES(INT_RULE("detect_negative", 1), INT_RULE("detect_positive", 1))},
    {"Clip", 1, 3, .traits = OP_ELEMENTWISE, .accepts = DTYPES_NUMBER, .computes = DTYPES_WORKING,
     .infer = infer_clip, .run = run_clip},
};

const OpFamily unary_ops = {ops, COUNT_OF(ops)};
