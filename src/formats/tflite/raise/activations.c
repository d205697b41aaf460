// Activations. Those that the op before them can apply are fused into it.
#include <float.h>
#include <math.h>

#include "formats/tflite/raise/families.h"
#include "passes/match.h"

typedef struct Clamp {
    double low;
    double high;
    const char *op_name;
    int fused;
} Clamp;

static const Clamp clamps[] = {
    {0, INFINITY, "RELU", FUSED_RELU},
    {0, 6, "RELU6", FUSED_RELU6},
    {-1, 1, "RELU_N1_TO_1", FUSED_RELU_N1_TO_1},
    {0, 1, "RELU_0_TO_1", FUSED_NONE},
};

// The views that a rule may have put after its op, such as the Squeeze of a 1-D convolution.
static bool is_reshaping(const Node *node) {
    return node_is(node, "RESHAPE") || node_is(node, "SQUEEZE") || node_is(node, "EXPAND_DIMS");
}

static Node *find_host(const Value *x) {
    while (is_read_once(x) && is_reshaping(x->producer))
        x = x->producer->inputs[0];
    Node *host = is_read_once(x) ? x->producer : NULL;
    bool has_room = host && !host->op && host->output_count == 1 && !host->record &&
                    node_int_or(host, "fused_activation_function", FUSED_TANH) == FUSED_NONE;
    return has_room ? host : NULL;
}

static Error *raise_clamp(Raising *raising, const Clamp *clamp) {
    Value *x = raising->node->inputs[0];
    Node *host = clamp->fused == FUSED_NONE ? NULL : find_host(x);
    if (!host)
        return tflite_raise_as(raising, clamp->op_name, NO_ATTRIBUTES, VALUES(x));
    node_set_attribute(host, int_attribute("fused_activation_function", clamp->fused));
    x->name = "";
    return raise_to(raising, x);
}

static Error *raise_relu(Raising *raising) {
    Value *x = raising->node->inputs[0];
    if (x->tensor.dtype != RABBET_FLOAT32)
        return raise_to(raising, build_with_number(raising->builder, "Max", x, 0));
    return raise_clamp(raising, &clamps[0]);
}

static bool bound_is(const Value *bound, double expected) {
    double number = 0;
    if (!bound)
        return isinf(expected);
    return match_scalar(bound, &number) && (number >= FLT_MAX ? INFINITY : number) == expected;
}

static Error *raise_clip(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *low = node_input(raising->node, 1);
    Value *high = node_input(raising->node, 2);
    for (int i = 0; i < COUNT_OF(clamps) && x->tensor.dtype == RABBET_FLOAT32; i++) {
        if (bound_is(low, clamps[i].low) && bound_is(high, clamps[i].high))
            return raise_clamp(raising, &clamps[i]);
    }
    if (low)
        x = build(builder, "Max", x, value_rank(low) == 0 ? low : build(builder, "Squeeze", low));
    if (high)
        x = build(builder, "Min", x, value_rank(high) == 0 ? high : build(builder, "Squeeze", high));
    return raise_to(raising, x);
}

static Error *raise_leaky_relu(Raising *raising) {
    return tflite_raise_as(raising, "LEAKY_RELU",
                           ATTRIBUTES(float_attribute("alpha", node_float(raising->node, "alpha"))),
                           node_inputs(raising->node));
}

static Error *raise_gelu(Raising *raising) {
    bool is_approximate = text_equal(node_string(raising->node, "approximate"), "tanh");
    return tflite_raise_as(raising, "GELU", ATTRIBUTES(int_attribute("approximate", is_approximate)),
                           node_inputs(raising->node));
}

static Error *raise_elu(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    float alpha = node_float(raising->node, "alpha");
    if (alpha == 1)
        return tflite_raise_as(raising, "ELU", NO_ATTRIBUTES, VALUES(x));
    Value *tail = build(builder, "Elu", build_with_number(builder, "Min", x, 0));
    return raise_to(raising, build(builder, "Add", build(builder, "Relu", x),
                                   build_with_number(builder, "Mul", tail, alpha)));
}

static bool expand_selu(Builder *builder, const Node *node, Value **out_results) {
    Attribute alpha = float_attribute("alpha", node_float(node, "alpha"));
    Value *elu = build_with(builder, "Elu", ATTRIBUTES(alpha), node->inputs[0]);
    return expand_to(out_results, build_with_number(builder, "Mul", elu, node_float(node, "gamma")));
}

static bool expand_celu(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    float alpha = node_float(node, "alpha");
    Value *exponent = build_with_number(builder, "Div", build_with_number(builder, "Min", x, 0), alpha);
    Value *tail = build_with_number(builder, "Sub", build(builder, "Exp", exponent), 1);
    return expand_to(out_results, build(builder, "Add", build(builder, "Relu", x),
                                        build_with_number(builder, "Mul", tail, alpha)));
}

static bool expand_thresholded_relu(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *passes = build_with_number(builder, "Greater", x, node_float(node, "alpha"));
    return expand_to(out_results,
                     build(builder, "Where", passes, x, build_scalar(builder, RABBET_FLOAT32, 0)));
}

// By way of RELU6, which is fused, and which every delegate has.
static bool expand_hard_sigmoid(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    float slope = 6 * node_float(node, "alpha");
    x = slope == 1 ? x : build_with_number(builder, "Mul", x, slope);
    x = build_with_number(builder, "Add", x, 6.0 * node_float(node, "beta"));
    x = build_clamped(builder, x, 0, 6);
    return expand_to(out_results, build_with_number(builder, "Mul", x, 1.0 / 6));
}

// In this form the power cannot overflow.
static bool expand_softplus(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *power = build(builder, "Exp", build(builder, "Neg", build(builder, "Abs", x)));
    Value *rest = build(builder, "Log", build_with_number(builder, "Add", power, 1));
    return expand_to(out_results, build(builder, "Add", build(builder, "Relu", x), rest));
}

static bool expand_softsign(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *divisor = build_with_number(builder, "Add", build(builder, "Abs", x), 1);
    return expand_to(out_results, build(builder, "Div", x, divisor));
}

static bool expand_shrink(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    float bias = node_float(node, "bias");
    float limit = node_float(node, "lambd");
    Value *upper =
        build(builder, "Where", build_with_number(builder, "Greater", x, limit),
              build_with_number(builder, "Sub", x, bias), build_scalar(builder, RABBET_FLOAT32, 0));
    return expand_to(out_results, build(builder, "Where", build_with_number(builder, "Less", x, -limit),
                                        build_with_number(builder, "Add", x, bias), upper));
}

static const TfliteRaisingRule rules[] = {
    {"Celu", TFLITE_REALS, .expand = expand_celu},
    {"Clip", TFLITE_NUMBERS, raise_clip},
    {"Elu", TFLITE_REALS, raise_elu},
    {"Gelu", TFLITE_REALS, raise_gelu},
    {"HardSigmoid", TFLITE_REALS, .expand = expand_hard_sigmoid},
    {"HardSwish", TFLITE_REALS, .tflite_op = "HARD_SWISH"},
    {"LeakyRelu", TFLITE_REALS, raise_leaky_relu},
    {"Mish", TFLITE_REALS, .expand = expand_mish},
    {"Relu", TFLITE_NUMBERS, raise_relu},
    {"Selu", TFLITE_REALS, .expand = expand_selu},
    {"Shrink", TFLITE_REALS, .expand = expand_shrink},
    {"Sigmoid", TFLITE_REALS, .tflite_op = "LOGISTIC"},
    {"Softplus", TFLITE_REALS, .expand = expand_softplus},
    {"Softsign", TFLITE_REALS, .expand = expand_softsign},
    {"Swish", TFLITE_REALS, .expand = expand_swish},
    {"Tanh", TFLITE_REALS, .tflite_op = "TANH"},
    {"ThresholdedRelu", TFLITE_REALS, .expand = expand_thresholded_relu},
};

const TfliteRaisingFamily tflite_activation_raisings = {rules, COUNT_OF(rules)};
