// Ops whose every result comes from the same place in their inputs: arithmetic, logic and activations.
#include "formats/formulas/elementwise.h"

#include "formats/formulas/complex.h"
#include "formats/tflite/lower/families.h"

// ---- Arithmetic ----

// LiteRT's arithmetic applies an activation only if it is a clamp, and only to real numbers.
static Error *lower_arithmetic(Lowering *lowering) {
    const char *op_name = tflite_core_op(lowering);
    Value *a = lowering_input(lowering, 0);
    Value *b = lowering_input(lowering, 1);
    bool is_complex = tflite_is_complex(node_input(lowering->node, 0));
    REQUIRE(is_complex == tflite_is_complex(node_input(lowering->node, 1)),
            "one operand is complex, and the other is not");
    int64_t activation = node_int(lowering->node, "fused_activation_function");
    if (is_complex || activation == FUSED_TANH || activation == FUSED_SIGN_BIT)
        lowering_take_int(lowering, "fused_activation_function", FUSED_NONE);
    if (is_complex && text_equal(op_name, "Mul"))
        return lower_to(lowering, build_complex_product(lowering->builder, a, b));
    return lower_to(lowering, build_combined(lowering->builder, op_name, a, b));
}

static Error *lower_add_n(Lowering *lowering) {
    Value *sum = lowering_input(lowering, 0);
    for (int slot = 1; slot < lowering->inputs.count; slot++)
        sum = build(lowering->builder, "Add", sum, lowering_input(lowering, slot));
    return lower_to(lowering, sum);
}

// LiteRT divides floats in double precision, where 1 over 0.1F is less than 10.
static Error *lower_floor_div(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *dividend = lowering_input(lowering, 0);
    Value *divisor = lowering_input(lowering, 1);
    DType dtype = dividend->tensor.dtype;
    if (dtype_is_float(dtype)) {
        dividend = build_cast(builder, dividend, RABBET_FLOAT64);
        divisor = build_cast(builder, divisor, RABBET_FLOAT64);
    }
    return lower_to(lowering, build_cast(builder, build_floor_div(builder, dividend, divisor), dtype));
}

static Error *lower_by_formula(Lowering *lowering, Value *(*formula)(Builder *, Value *, Value *)) {
    Value *first = lowering_input(lowering, 0);
    return lower_to(lowering, formula(lowering->builder, first, lowering_input(lowering, 1)));
}

static Error *lower_squared_difference(Lowering *lowering) {
    return lower_by_formula(lowering, build_squared_difference);
}

static Error *lower_atan2(Lowering *lowering) {
    return lower_by_formula(lowering, build_atan2);
}

static Error *lower_square(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    return lower_to(lowering, build(lowering->builder, "Mul", x, x));
}

static Error *lower_rsqrt(Lowering *lowering) {
    Value *root = build(lowering->builder, "Sqrt", lowering_input(lowering, 0));
    return lower_to(lowering, build(lowering->builder, "Reciprocal", root));
}

// ---- Logic and bits ----

static Error *lower_not_equal(Lowering *lowering) {
    Value *is_equal = build_value(lowering->builder, "Equal", NO_ATTRIBUTES, lowering_inputs(lowering));
    return lower_to(lowering, build(lowering->builder, "Not", is_equal));
}

static Error *lower_right_shift(Lowering *lowering) {
    Value *integers = lowering_input(lowering, 0);
    return lower_to(lowering,
                    build_clamped_shift(lowering->builder, "RIGHT", integers, lowering_input(lowering, 1)));
}

static Error *lower_left_shift(Lowering *lowering) {
    lowering_set(lowering, string_attribute("direction", "LEFT"));
    return lower_as(lowering, "BitShift");
}

// Where there is only one element, LiteRT leaves the result in the shape that the file declares.
static Error *lower_select(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *condition = lowering_input(lowering, 0);
    Value *if_true = lowering_input(lowering, 1);
    Value *if_false = lowering_input(lowering, 2);
    Value *chosen = node_is(lowering->node, "SELECT") ? build_select(builder, condition, if_true, if_false)
                                                      : build(builder, "Where", condition, if_true, if_false);
    const Value *output = lowering_declared_output(lowering, 0);
    const Shape *declared = value_shape(output ? output : chosen);
    if (tensor_count(&chosen->tensor) == 1 && shape_count(declared) == 1 &&
        declared->rank != value_rank(chosen))
        chosen =
            build(builder, "Reshape", chosen, build_ints(builder, (Ints){declared->dims, declared->rank}));
    return lower_to(lowering, chosen);
}

// ---- Types ----

static Error *lower_cast(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    DType dtype = tflite_output_dtype(lowering, 0);
    bool is_complex = tflite_is_complex(node_input(lowering->node, 0));
    if (is_complex || tflite_is_complex(lowering_declared_output(lowering, 0)))
        return lower_to(lowering, build_complex_cast(lowering->builder, x, is_complex, dtype));
    return lower_to(lowering, build_saturating_cast(lowering->builder, x, dtype));
}

static Error *lower_bitcast(Lowering *lowering) {
    return lower_to(lowering, build_bit_cast(lowering->builder, lowering_input(lowering, 0),
                                             tflite_output_dtype(lowering, 0)));
}

static Error *lower_zeros_like(Lowering *lowering) {
    return lower_to(lowering, build_filled_like(lowering->builder, lowering_input(lowering, 0), 0));
}

static Error *lower_on_complex(Lowering *lowering, Value *(*formula)(Builder *, Value *)) {
    REQUIRE(tflite_is_complex(node_input(lowering->node, 0)), "its input must be complex");
    return lower_to(lowering, formula(lowering->builder, lowering_input(lowering, 0)));
}

static Error *lower_real(Lowering *lowering) {
    return lower_on_complex(lowering, build_real_part);
}

static Error *lower_imag(Lowering *lowering) {
    return lower_on_complex(lowering, build_imaginary_part);
}

static Error *lower_complex_abs(Lowering *lowering) {
    return lower_on_complex(lowering, build_complex_magnitude);
}

// ---- Levels ----

static Error *lower_fake_quant(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *low = build_scalar(builder, x->tensor.dtype, lowering_take_float(lowering, "min", 0));
    Value *high = build_scalar(builder, x->tensor.dtype, lowering_take_float(lowering, "max", 0));
    return lower_to(lowering,
                    build_fake_quantized(builder, x, low, high, node_int(lowering->node, "num_bits"),
                                         node_int(lowering->node, "narrow_range") != 0));
}

static Error *lower_bucketize(Lowering *lowering) {
    Floats boundaries = node_floats(lowering->node, "boundaries");
    return lower_to(lowering, build_buckets(lowering->builder, lowering_input(lowering, 0), boundaries));
}

// ---- Activations ----

static Error *lower_activation(Lowering *lowering, int64_t activation) {
    return lower_to(lowering, tflite_activate(lowering->builder, lowering_input(lowering, 0), activation));
}

static Error *lower_relu(Lowering *lowering) {
    return lower_activation(lowering, FUSED_RELU);
}

static Error *lower_relu6(Lowering *lowering) {
    return lower_activation(lowering, FUSED_RELU6);
}

static Error *lower_relu_n1_to_1(Lowering *lowering) {
    return lower_activation(lowering, FUSED_RELU_N1_TO_1);
}

static Error *lower_relu_0_to_1(Lowering *lowering) {
    return lower_to(lowering, build_clamped(lowering->builder, lowering_input(lowering, 0), 0, 1));
}

static Error *lower_leaky_relu(Lowering *lowering) {
    Attribute alpha = float_attribute("alpha", lowering_take_float(lowering, "alpha", 0));
    return lower_to(
        lowering, build_with(lowering->builder, "LeakyRelu", ATTRIBUTES(alpha), lowering_input(lowering, 0)));
}

static Error *lower_gelu(Lowering *lowering) {
    Attribute form =
        string_attribute("approximate", node_int(lowering->node, "approximate") ? "tanh" : "none");
    return lower_to(lowering,
                    build_with(lowering->builder, "Gelu", ATTRIBUTES(form), lowering_input(lowering, 0)));
}

static const TfliteRule rules[] = {
    {"ABS", .core_op = "Abs"},
    {"ADD", lower_arithmetic, "Add", .takes_complex = true},
    {"ADD_N", lower_add_n},
    {"ATAN2", lower_atan2},
    {"BITCAST", lower_bitcast, .operands = AS_STORED},
    {"BITWISE_XOR", .core_op = "BitwiseXor", AS_STORED},
    {"BUCKETIZE", lower_bucketize},
    {"CAST", lower_cast, .operands = AS_STORED, .takes_complex = true},
    {"CEIL", .core_op = "Ceil"},
    {"COMPLEX_ABS", lower_complex_abs, .takes_complex = true},
    {"COS", .core_op = "Cos"},
    {"DIV", lower_arithmetic, "Div"},
    {"ELU", .core_op = "Elu"},
    {"EQUAL", .core_op = "Equal"},
    {"EXP", .core_op = "Exp"},
    {"FAKE_QUANT", lower_fake_quant},
    {"FLOOR", .core_op = "Floor"},
    {"FLOOR_DIV", lower_floor_div, .operands = AS_STORED},
    {"FLOOR_MOD", .core_op = "Mod", AS_STORED},
    {"GELU", lower_gelu},
    {"GREATER", .core_op = "Greater"},
    {"GREATER_EQUAL", .core_op = "GreaterOrEqual"},
    {"HARD_SWISH", .core_op = "HardSwish"},
    {"IMAG", lower_imag, .takes_complex = true},
    {"LEAKY_RELU", lower_leaky_relu},
    {"LESS", .core_op = "Less"},
    {"LESS_EQUAL", .core_op = "LessOrEqual"},
    {"LOG", .core_op = "Log"},
    {"LOGICAL_AND", .core_op = "And"},
    {"LOGICAL_NOT", .core_op = "Not"},
    {"LOGICAL_OR", .core_op = "Or"},
    {"LOGISTIC", .core_op = "Sigmoid"},
    {"MAXIMUM", lower_arithmetic, "Max", ON_COPIES},
    {"MINIMUM", lower_arithmetic, "Min", ON_COPIES},
    {"MUL", lower_arithmetic, "Mul", .takes_complex = true},
    {"NEG", .core_op = "Neg", AS_STORED},
    {"NOT_EQUAL", lower_not_equal},
    {"POW", .core_op = "Pow"},
    {"PRELU", .core_op = "PRelu"},
    {"REAL", lower_real, .takes_complex = true},
    {"RELU", lower_relu},
    {"RELU6", lower_relu6},
    {"RELU_0_TO_1", lower_relu_0_to_1},
    {"RELU_N1_TO_1", lower_relu_n1_to_1},
    {"RIGHT_SHIFT", lower_right_shift, .operands = AS_STORED},
    {"ROUND", .core_op = "Round"},
    {"RSQRT", lower_rsqrt},
    {"SELECT", lower_select, .operands = ON_COPIES},
    {"SELECT_V2", lower_select, .operands = ON_COPIES},
    {"SIGN", .core_op = "Sign"},
    {"SIN", .core_op = "Sin"},
    {"SQRT", .core_op = "Sqrt"},
    {"SQUARE", lower_square},
    {"SQUARED_DIFFERENCE", lower_squared_difference},
    {"STABLEHLO_ADD", lower_arithmetic, "Add", AS_STORED},
    {"STABLEHLO_AND", lower_arithmetic, "BitwiseAnd", AS_STORED},
    {"STABLEHLO_MAXIMUM", lower_arithmetic, "Max", AS_STORED},
    {"STABLEHLO_MINIMUM", lower_arithmetic, "Min", AS_STORED},
    {"STABLEHLO_MULTIPLY", lower_arithmetic, "Mul", AS_STORED},
    {"STABLEHLO_SHIFT_LEFT", lower_left_shift, .operands = AS_STORED},
    {"SUB", lower_arithmetic, "Sub", .takes_complex = true},
    {"TANH", .core_op = "Tanh"},
    {"ZEROS_LIKE", lower_zeros_like, .takes_complex = true},
};

const TfliteFamily tflite_elementwise_lowerings = {"", rules, COUNT_OF(rules)};
