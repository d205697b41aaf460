// Elementwise ops, which are formulas in the language of kernels/common.cuh and launch nothing themselves.
#include "ops/operators.h"

// The operands are a, b and c: the node's inputs, and then the attributes that are listed.
typedef struct Formula {
    const char *op;
    const char *on_floats;
    const char *on_integers; // and on bools; by the type of the first input
    const char *attributes[2];
} Formula;

#define ON_ALL(formula) formula, formula

// Integers wrap, and a division by zero gives zero, as in the portable kernels.
static const Formula formulas[] = {
    {"Abs", "fabsf(a)", "a < 0 ? 0 - (Wrapping)a : a"},
    {"Acos", "acosf(a)"},
    {"Acosh", "acoshf(a)"},
    {"Add", "a + b", "(Wrapping)a + (Wrapping)b"},
    {"And", NULL, "a && b"},
    {"Asin", "asinf(a)"},
    {"Asinh", "asinhf(a)"},
    {"Atan", "atanf(a)"},
    {"Atanh", "atanhf(a)"},
    {"BitwiseAnd", NULL, "a & b"},
    {"BitwiseNot", NULL, "~a"},
    {"BitwiseOr", NULL, "a | b"},
    {"BitwiseXor", NULL, "a ^ b"},
    {"Ceil", "ceilf(a)"},
    {"Celu", "a > 0 ? a : b * expm1f(a / b)", .attributes = {"alpha"}},
    {"Cos", "cosf(a)"},
    {"Cosh", "coshf(a)"},
    {"Div", "a / b", "b == -1 ? 0 - (Wrapping)a : b ? a / b : 0"},
    {"Elu", "a < 0 ? b * expm1f(a) : a", .attributes = {"alpha"}},
    {"Equal", ON_ALL("a == b")},
    {"Erf", "erff(a)"},
    {"Exp", "expf(a)"},
    {"Floor", "floorf(a)"},
    {"Gelu", "0.5F * a * (1 + erff(0.70710678F * a))"},
    {"Greater", ON_ALL("a > b")},
    {"GreaterOrEqual", ON_ALL("a >= b")},
    {"HardSigmoid", "unit_clamp(b * a + c)", .attributes = {"alpha", "beta"}},
    {"HardSwish", "a * unit_clamp(a * (1.0F / 6) + 0.5F)"},
    {"IsNaN", "a != a"},
    {"LeakyRelu", "a < 0 ? b * a : a", .attributes = {"alpha"}},
    {"Less", ON_ALL("a < b")},
    {"LessOrEqual", ON_ALL("a <= b")},
    {"Log", "logf(a)"},
    {"Max", ON_ALL("larger(a, b)")},
    {"Min", ON_ALL("smaller(a, b)")},
    {"Mish", "a * tanhf(softplus(a))"},
    {"Mul", "a * b", "(Wrapping)a * (Wrapping)b"},
    {"Neg", "-a", "0 - (Wrapping)a"},
    {"Not", NULL, "!a"},
    {"Or", NULL, "a || b"},
    {"PRelu", "a < 0 ? a * b : a"},
    {"Pow", "b == 2 ? a * a : powf(a, (float)b)"},
    {"Reciprocal", "1 / a"},
    {"Relu", ON_ALL("a < 0 ? 0 : a")},
    {"Round", "rintf(a)"},
    {"Selu", "c * (a > 0 ? a : b * expm1f(a))", .attributes = {"alpha", "gamma"}},
    {"Sigmoid", "sigmoid(a)"},
    {"Sign", ON_ALL("a > 0 ? 1 : a < 0 ? -1 : a")},
    {"Sin", "sinf(a)"},
    {"Sinh", "sinhf(a)"},
    {"Softplus", "softplus(a)"},
    {"Softsign", "a / (1 + fabsf(a))"},
    {"Sqrt", "sqrtf(a)"},
    {"Sub", "a - b", "(Wrapping)a - (Wrapping)b"},
    {"Swish", "a * sigmoid(b * a)", .attributes = {"alpha"}},
    {"Tan", "tanf(a)"},
    {"Tanh", "tanhf(a)"},
    {"ThresholdedRelu", "a > b ? a : 0", .attributes = {"alpha"}},
    {"Where", NULL, "a ? b : c"},
    {"Xor", NULL, "a != b"},
    // These are not ops, but parts of them.
    {"at least", ON_ALL("a < b ? b : a")},
    {"at most", ON_ALL("a > b ? b : a")},
    {"copy", ON_ALL("a")},
    {"Gelu by tanh", "a * sigmoid(1.59576912F * (a + 0.044715F * a * a * a))"},
    {"square", "a * a", "(Wrapping)a * (Wrapping)a"},
};

static const Formula *find_formula(const char *op) {
    for (int i = 0; i < COUNT_OF(formulas); i++) {
        if (text_equal(formulas[i].op, op))
            return &formulas[i];
    }
    return NULL;
}

static const char *formula_text(const Formula *formula, DType dtype) {
    return dtype_is_float(dtype) ? formula->on_floats : formula->on_integers;
}

static Term *apply_as(Planner *planner, const char *op, DType dtype, Term *const *operands) {
    const Formula *formula = find_formula(op);
    return apply_formula(planner, (Term){.dtype = dtype,
                                         .op = formula->op,
                                         .formula = formula_text(formula, operands[0]->dtype),
                                         .operands = {operands[0], operands[1], operands[2]}});
}

Term *apply_op(Planner *planner, const char *op, Term *const *operands) {
    return apply_as(planner, op, operands[text_equal(op, "Where") ? 1 : 0]->dtype, operands);
}

Term *copy_of(Planner *planner, Term *term) {
    return APPLY(planner, "copy", term);
}

// A constant number goes into the kernel's text.
static Term *operand_term(Planner *planner, int slot) {
    Term *term = input_term(planner, slot);
    const void *data = term ? host->value_data(host->node_input(planner->node, slot)) : NULL;
    if (!data || term->dtype != RABBET_FLOAT32 || shape_count(&term->shape) != 1)
        return term;
    Term *number = literal(planner, 0);
    memcpy(&number->literal, data, sizeof number->literal);
    number->shape = term->shape;
    return number;
}

static void plan_formula(Planner *planner) {
    const Node *node = planner->node;
    const Formula *formula =
        find_formula(node_says(node, "approximate", "tanh") ? "Gelu by tanh" : host->node_op(node));
    Term *operands[MOST_OPERANDS] = {0};
    int count = 0;
    for (; count < host->node_input_count(node); count++)
        operands[count] = operand_term(planner, count);
    for (int i = 0; i < COUNT_OF(formula->attributes) && formula->attributes[i]; i++)
        operands[count++] = literal(planner, node_float(node, formula->attributes[i], 0));
    define_result(planner, 0, apply_as(planner, formula->op, result_dtype(planner), operands));
}

static const char *refuse_formula(const Node *node) {
    const Formula *formula = find_formula(host->node_op(node));
    return formula_text(formula, node_input_dtype(node, 0)) ? NULL : "the GPU has this op only for floats";
}

static void plan_clip(Planner *planner) {
    Term *term = copy_of(planner, input_term(planner, 0));
    for (int slot = 1; slot <= 2; slot++) {
        Term *bound = operand_term(planner, slot);
        if (bound && bound->kind != TERM_LITERAL)
            bound = leaf(planner, settle_reshaped(planner, bound, (Shape){0}));
        else if (bound)
            bound->shape.rank = 0;
        term = bound ? APPLY(planner, slot == 1 ? "at least" : "at most", term, bound) : term;
    }
    define_result(planner, 0, term);
}

static void plan_cast(Planner *planner) {
    Term *input = input_term(planner, 0);
    DType dtype = result_dtype(planner);
    bool truncates = dtype_is_float(input->dtype) && !dtype_is_float(dtype) && dtype != RABBET_BOOL;
    const char *formula = dtype == RABBET_FLOAT16    ? "rounded_to<Half>((float)a)"
                          : dtype == RABBET_BFLOAT16 ? "rounded_to<Brain>((float)a)"
                          : truncates                ? "truncated(a)"
                                                     : "a";
    define_result(
        planner, 0,
        apply_formula(planner,
                      (Term){.dtype = dtype, .op = "Cast", .formula = formula, .operands = {input}}));
}

const Operator *elementwise_operator(const Node *node) {
    static const Operator cast = {"Cast", plan_cast};
    static const Operator clip = {"Clip", plan_clip};
    static const Operator any = {"", plan_formula, refuse_formula};
    if (node_is(node, cast.name) || node_is(node, clip.name))
        return node_is(node, cast.name) ? &cast : &clip;
    return find_formula(host->node_op(node)) ? &any : NULL;
}
