// Functions of one operand, and Cast.
#include <math.h>

#include "formats/tflite/raise/families.h"

// LiteRT's CAST goes between any two of these.
#define CASTABLE \
    (TFLITE_MOVABLE | DTYPE(UINT16) | DTYPE(UINT32) | DTYPE(FLOAT16) | DTYPE(BFLOAT16) | DTYPE(FLOAT64))

static Error *raise_abs(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    if (x->tensor.dtype == RABBET_INT64)
        return raise_to(raising, build(builder, "Max", x, build(builder, "Neg", x)));
    return tflite_raise_as(raising, "ABS", NO_ATTRIBUTES, VALUES(x));
}

static Error *raise_sign(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    if (x->tensor.dtype == RABBET_INT64)
        return raise_to(raising,
                        build_with_number(builder, "Min", build_with_number(builder, "Max", x, -1), 1));
    return tflite_raise_as(raising, "SIGN", NO_ATTRIBUTES, VALUES(x));
}

static Error *raise_reciprocal(Raising *raising) {
    Value *x = raising->node->inputs[0];
    if (node_is(x->producer, "SQRT"))
        return tflite_raise_as(raising, "RSQRT", NO_ATTRIBUTES, node_inputs(x->producer));
    return raise_to(raising, build_from_number(raising->builder, "Div", 1, x));
}

// Formula 7.1.26 of Abramowitz and Stegun, which errs by no more than float32 does near 1.
static bool expand_erf(Builder *builder, const Node *node, Value **out_results) {
    static const double scale = 0.3275911;
    static const double terms[] = {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592};
    Value *x = node->inputs[0];
    Value *scaled = build_with_number(builder, "Mul", build(builder, "Abs", x), scale);
    Value *t = build(builder, "Reciprocal", build_with_number(builder, "Add", scaled, 1));
    Value *sum = build_with_number(builder, "Mul", t, terms[0]);
    for (int i = 1; i < COUNT_OF(terms); i++)
        sum = build(builder, "Mul", build_with_number(builder, "Add", sum, terms[i]), t);
    Value *bell = build(builder, "Exp", build(builder, "Neg", build(builder, "Mul", x, x)));
    Value *magnitude = build_from_number(builder, "Sub", 1, build(builder, "Mul", sum, bell));
    return expand_to(out_results, build(builder, "Mul", build(builder, "Sign", x), magnitude));
}

// ---- Circular and hyperbolic functions ----

static bool expand_tan(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    return expand_to(out_results, build(builder, "Div", build(builder, "Sin", x), build(builder, "Cos", x)));
}

// ATAN2 does not broadcast.
static Error *raise_atan(Raising *raising) {
    Value *x = raising->node->inputs[0];
    Value *zeros = tflite_emit_like(raising->builder, "ZEROS_LIKE", NO_ATTRIBUTES, VALUES(x));
    Value *ones = build_with_number(raising->builder, "Add", zeros, 1);
    return tflite_raise_as(raising, "ATAN2", NO_ATTRIBUTES, VALUES(x, ones));
}

static Error *raise_asin_or_acos(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *square = build(builder, "Mul", build_from_number(builder, "Sub", 1, x),
                          build_with_number(builder, "Add", x, 1));
    Value *other_side = build(builder, "Sqrt", square);
    return tflite_raise_as(raising, "ATAN2", NO_ATTRIBUTES,
                           node_is(raising->node, "Asin") ? VALUES(x, other_side) : VALUES(other_side, x));
}

static bool expand_cosh(Builder *builder, const Node *node, Value **out_results) {
    Value *power = build(builder, "Exp", build(builder, "Abs", node->inputs[0]));
    Value *sum = build(builder, "Add", power, build(builder, "Reciprocal", power));
    return expand_to(out_results, build_with_number(builder, "Mul", sum, 0.5));
}

// The difference of two powers would cancel near zero.
static bool expand_sinh(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    return expand_to(out_results,
                     build(builder, "Mul", build(builder, "Tanh", x), build(builder, "Cosh", x)));
}

// log(x + sqrt(x * x + offset))
static Value *build_area(Builder *builder, Value *x, double offset) {
    Value *root =
        build(builder, "Sqrt", build_with_number(builder, "Add", build(builder, "Mul", x, x), offset));
    return build(builder, "Log", build(builder, "Add", x, root));
}

static bool expand_asinh(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *magnitude = build_area(builder, build(builder, "Abs", x), 1);
    return expand_to(out_results, build(builder, "Mul", build(builder, "Sign", x), magnitude));
}

static bool expand_acosh(Builder *builder, const Node *node, Value **out_results) {
    return expand_to(out_results, build_area(builder, node->inputs[0], -1));
}

static bool expand_atanh(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *ratio = build(builder, "Div", build_with_number(builder, "Add", x, 1),
                         build_from_number(builder, "Sub", 1, x));
    return expand_to(out_results, build_with_number(builder, "Mul", build(builder, "Log", ratio), 0.5));
}

// ---- Tests, bits and types ----

static Error *raise_not(Raising *raising) {
    Value *x = raising->node->inputs[0];
    if (node_is(x->producer, "EQUAL"))
        return tflite_raise_as(raising, "NOT_EQUAL", NO_ATTRIBUTES, node_inputs(x->producer));
    return tflite_raise_as(raising, "LOGICAL_NOT", NO_ATTRIBUTES, VALUES(x));
}

static Error *raise_is_nan(Raising *raising) {
    Value *x = raising->node->inputs[0];
    return tflite_raise_as(raising, "NOT_EQUAL", NO_ATTRIBUTES, VALUES(x, x));
}

// Nothing equals NaN.
static bool expand_is_inf(Builder *builder, const Node *node, Value **out_results) {
    bool wants_negative = node_int(node, "detect_negative");
    bool wants_positive = node_int(node, "detect_positive");
    Value *x = wants_negative && wants_positive ? build(builder, "Abs", node->inputs[0]) : node->inputs[0];
    double sought = wants_positive ? INFINITY : wants_negative ? -INFINITY : NAN;
    return expand_to(out_results, build_with_number(builder, "Equal", x, sought));
}

static bool expand_bitwise_not(Builder *builder, const Node *node, Value **out_results) {
    return expand_to(out_results, build_from_number(builder, "Sub", -1, node->inputs[0]));
}

static Error *raise_cast(Raising *raising) {
    Value *x = raising->node->inputs[0];
    DType from = x->tensor.dtype;
    DType to = raising->node->outputs[0]->tensor.dtype;
    if (from == to)
        return raise_to(raising, x);
    if (!dtype_in(from, CASTABLE) || !dtype_in(to, CASTABLE))
        return tflite_refuse(raising,
                             arena_format(raising->scratch, "%s %s", dtype_in(to, CASTABLE) ? "from" : "to",
                                          dtype_name(dtype_in(to, CASTABLE) ? from : to)));
    if (from == RABBET_INT64 && to == RABBET_INT32 && node_is(x->producer, "CAST") &&
        x->producer->inputs[0]->tensor.dtype == to)
        return raise_to(raising, x->producer->inputs[0]);
    // Delegates know float16 weights by their DEQUANTIZE.
    bool is_of_weights = value_is_constant(x) && from == RABBET_FLOAT16 && to == RABBET_FLOAT32;
    return tflite_raise_as(raising, is_of_weights ? "DEQUANTIZE" : "CAST", NO_ATTRIBUTES, VALUES(x));
}

static Error *raise_bit_cast(Raising *raising) {
    DType to = raising->node->outputs[0]->tensor.dtype;
    if (!dtype_in(raising->node->inputs[0]->tensor.dtype, DTYPES_NUMBER) || !dtype_in(to, DTYPES_NUMBER))
        return tflite_refuse(raising, "of other than numbers");
    return tflite_raise_as(raising, "BITCAST", NO_ATTRIBUTES, node_inputs(raising->node));
}

static Error *raise_identity(Raising *raising) {
    Value *x = raising->node->inputs[0];
    if (x->tensor.dtype == RABBET_LIST)
        return tflite_refuse(raising, "of a list");
    return raise_to(raising, tflite_emit_copy(raising->builder, x));
}

static const TfliteRaisingRule rules[] = {
    {"Abs", TFLITE_NUMBERS, raise_abs},
    {"Acos", TFLITE_REALS, raise_asin_or_acos},
    {"Acosh", TFLITE_REALS, .expand = expand_acosh},
    {"Asin", TFLITE_REALS, raise_asin_or_acos},
    {"Asinh", TFLITE_REALS, .expand = expand_asinh},
    {"Atan", TFLITE_REALS, raise_atan},
    {"Atanh", TFLITE_REALS, .expand = expand_atanh},
    {"BitCast", .raise = raise_bit_cast},
    {"BitwiseNot", DTYPES_INDEX, .expand = expand_bitwise_not},
    {"Cast", .raise = raise_cast},
    {"Ceil", TFLITE_REALS, .tflite_op = "CEIL"},
    {"Cos", TFLITE_REALS, .tflite_op = "COS"},
    {"Cosh", TFLITE_REALS, .expand = expand_cosh},
    {"Erf", TFLITE_REALS, .expand = expand_erf},
    {"Exp", TFLITE_REALS, .tflite_op = "EXP"},
    {"Floor", TFLITE_REALS, .tflite_op = "FLOOR"},
    {"Identity", .raise = raise_identity},
    {"IsInf", TFLITE_REALS, .expand = expand_is_inf},
    {"IsNaN", TFLITE_REALS, raise_is_nan},
    {"Log", TFLITE_REALS, .tflite_op = "LOG"},
    {"Neg", TFLITE_NUMBERS, .tflite_op = "NEG"},
    {"Not", DTYPE(BOOL), raise_not},
    {"Reciprocal", TFLITE_REALS, raise_reciprocal},
    {"Round", TFLITE_REALS, .tflite_op = "ROUND"},
    {"Sign", TFLITE_NUMBERS, raise_sign},
    {"Sin", TFLITE_REALS, .tflite_op = "SIN"},
    {"Sinh", TFLITE_REALS, .expand = expand_sinh},
    {"Sqrt", TFLITE_REALS, .tflite_op = "SQRT"},
    {"Tan", TFLITE_REALS, .expand = expand_tan},
};

const TfliteRaisingFamily tflite_unary_raisings = {rules, COUNT_OF(rules)};
