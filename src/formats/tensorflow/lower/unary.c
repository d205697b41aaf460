// Elementwise ops of one operand: functions, roundings, tests and activations.
#include "formats/formulas/elementwise.h"
#include "formats/formulas/functions.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

typedef struct Unary {
    Value *(*on_real)(Builder *builder, Value *x);    // NULL if it is the core op
    Value *(*on_complex)(Builder *builder, Value *x); // NULL if there is none
} Unary;

// ---- Real numbers ----

static Value *build_negative(Builder *builder, Value *x) {
    return build(builder, "Neg", x);
}

static Value *build_square(Builder *builder, Value *x) {
    return build(builder, "Mul", x, x);
}

static Value *build_reciprocal(Builder *builder, Value *x) {
    if (dtype_is_float(x->tensor.dtype))
        return build(builder, "Reciprocal", x);
    return build(builder, "Div", build_scalar(builder, x->tensor.dtype, 1), x);
}

static Value *build_rsqrt(Builder *builder, Value *x) {
    return build(builder, "Reciprocal", build(builder, "Sqrt", x));
}

static Value *build_round(Builder *builder, Value *x) {
    return dtype_in(x->tensor.dtype, DTYPES_INTEGER) ? x : build(builder, "Round", x);
}

static Value *build_relu(Builder *builder, Value *x) {
    return dtype_in(x->tensor.dtype, DTYPES_UNSIGNED) ? x : build(builder, "Relu", x);
}

static Value *build_relu6(Builder *builder, Value *x) {
    Value *low = build_scalar(builder, x->tensor.dtype, 0);
    return build(builder, "Clip", x, low, build_scalar(builder, x->tensor.dtype, 6));
}

// ---- Complex numbers ----

static Value *build_complex_square(Builder *builder, Value *x) {
    return build_complex_product(builder, x, x);
}

static Value *build_complex_reciprocal(Builder *builder, Value *x) {
    Value *one = build_cast(builder, build_ints(builder, INTS(1, 0)), x->tensor.dtype);
    return build_complex_quotient(builder, one, x);
}

static Value *build_complex_rsqrt(Builder *builder, Value *x) {
    return build_complex_reciprocal(builder, build_complex_sqrt(builder, x));
}

static Value *build_complex_sign(Builder *builder, Value *x) {
    Value *magnitude = build_unsqueezed(builder, build_complex_magnitude(builder, x), -1);
    Value *is_zero = build_with_number(builder, "Equal", magnitude, 0);
    return build(builder, "Where", is_zero, x, build(builder, "Div", x, magnitude));
}

// ---- Rules ----

static Value *build_unary(Lowering *lowering, const char *core_op, const Unary *unary, Value *x) {
    Builder *builder = lowering->builder;
    if (tensorflow_is_complex(lowering))
        return unary->on_complex ? unary->on_complex(builder, x) : builder_fail(builder, refuse_complex());
    return unary->on_real ? unary->on_real(builder, x) : build(builder, core_op, x);
}

static Error *lower_unary(Lowering *lowering) {
    return lower_to(lowering, build_unary(lowering, tensorflow_core_op(lowering),
                                          tensorflow_rule_detail(lowering), lowering_input(lowering, 0)));
}

// Where it only gates another tensor, as in Gelu, the precision of its tail counts for nothing.
static Error *lower_erfc(Lowering *lowering) {
    const Node *reader = lowering->output_count > 0 ? value_sole_reader(lowering->node->outputs[0]) : NULL;
    bool is_gate = node_is(reader, "Mul");
    for (int slot = 0; is_gate && slot < reader->input_count; slot++)
        is_gate = reader->inputs[slot] && !node_is(reader->inputs[slot]->producer, "Const");
    Value *x = lowering_input(lowering, 0);
    return lower_to(lowering,
                    is_gate ? build_coarse_erfc(lowering->builder, x) : build_erfc(lowering->builder, x));
}

static Error *lower_leaky_relu(Lowering *lowering) {
    Attribute alpha = float_attribute("alpha", lowering_take_float(lowering, "alpha", 0.2F));
    return lower_to(
        lowering, build_with(lowering->builder, "LeakyRelu", ATTRIBUTES(alpha), lowering_input(lowering, 0)));
}

static const TensorflowRule *find_unary(const char *op_name) {
    for (int i = 0; i < tensorflow_unary_lowerings.count; i++) {
        const TensorflowRule *rule = &tensorflow_unary_lowerings.rules[i];
        if (rule->lower == lower_unary && text_equal(rule->op_name, op_name))
            return rule;
    }
    return NULL;
}

static Error *lower_composition(Lowering *lowering) {
    const Attribute *names = lowering_take(lowering, "op_names", ATTRIBUTE_STRINGS);
    REQUIRE(names, "it lacks the attribute op_names");
    Value *x = lowering_input(lowering, 0);
    for (int i = 0; i < names->count; i++) {
        const TensorflowRule *rule = find_unary(names->strings[i]);
        if (!rule)
            return error_unsupported("%s is not supported in a composition", names->strings[i]);
        x = build_unary(lowering, rule->core_op, rule->detail, x);
    }
    return lower_to(lowering, x);
}

#define UNARY(core_op, ...)                                                 \
    lower_unary, core_op, .takes_complex = true, .detail = &(const Unary) { \
        __VA_ARGS__                                                         \
    }
#define CORE(core_op) UNARY(core_op, NULL)
#define FORMULAS(...) UNARY(NULL, __VA_ARGS__)

static const TensorflowRule rules[] = {
    {"Abs", CORE("Abs")},
    {"Acos", CORE("Acos")},
    {"Acosh", CORE("Acosh")},
    {"Asin", CORE("Asin")},
    {"Asinh", CORE("Asinh")},
    {"Atan", CORE("Atan")},
    {"Atanh", CORE("Atanh")},
    {"Ceil", CORE("Ceil")},
    {"Cos", CORE("Cos")},
    {"Cosh", CORE("Cosh")},
    {"Elu", CORE("Elu")},
    {"Erf", CORE("Erf")},
    {"Erfc", lower_erfc},
    {"Exp", UNARY("Exp", .on_complex = build_complex_exp)},
    {"Expm1", FORMULAS(build_expm1)},
    {"Floor", CORE("Floor")},
    {"Inv", FORMULAS(build_reciprocal, build_complex_reciprocal)},
    {"Invert", CORE("BitwiseNot")},
    {"IsFinite", FORMULAS(build_is_finite)},
    {"IsInf", CORE("IsInf")},
    {"IsNan", CORE("IsNaN")},
    {"LeakyRelu", lower_leaky_relu},
    {"Log", UNARY("Log", .on_complex = build_complex_log)},
    {"Log1p", FORMULAS(build_log1p)},
    {"LogicalNot", CORE("Not")},
    {"Neg", FORMULAS(build_negative, build_negative)},
    {"Reciprocal", FORMULAS(build_reciprocal, build_complex_reciprocal)},
    {"Relu", FORMULAS(build_relu)},
    {"Relu6", FORMULAS(build_relu6)},
    {"Rint", CORE("Round")},
    {"Round", FORMULAS(build_round)},
    {"Rsqrt", FORMULAS(build_rsqrt, build_complex_rsqrt)},
    {"Selu", CORE("Selu")},
    {"Sigmoid", CORE("Sigmoid")},
    {"Sign", UNARY("Sign", .on_complex = build_complex_sign)},
    {"Sin", CORE("Sin")},
    {"Sinh", CORE("Sinh")},
    {"Softplus", CORE("Softplus")},
    {"Softsign", CORE("Softsign")},
    {"Sqrt", UNARY("Sqrt", .on_complex = build_complex_sqrt)},
    {"Square", FORMULAS(build_square, build_complex_square)},
    {"Tan", CORE("Tan")},
    {"Tanh", CORE("Tanh")},
    {"_UnaryOpsComposition", lower_composition},
};

const TensorflowFamily tensorflow_unary_lowerings = {rules, COUNT_OF(rules)};
