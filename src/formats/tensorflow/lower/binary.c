// Elementwise ops of several operands: arithmetic, comparisons, logic and choices.
#include "formats/formulas/elementwise.h"
#include "formats/formulas/functions.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

typedef Value *(*Formula)(Builder *builder, Value *a, Value *b);

typedef struct Binary {
    Formula on_real; // NULL if it is the core op
    Formula on_complex;
    unsigned zero_wins; // the operands, as bits, whose zero makes the result 0 whatever the other is
} Binary;

// ---- Arithmetic ----

static Value *build_truncated_quotient(Builder *builder, Value *a, Value *b) {
    Value *quotient = build(builder, "Div", a, b);
    if (!dtype_is_float(quotient->tensor.dtype))
        return quotient;
    Value *whole = build(builder, "Floor", build(builder, "Abs", quotient));
    return build(builder, "Mul", whole, build(builder, "Sign", quotient));
}

static Value *build_truncated_remainder(Builder *builder, Value *a, Value *b) {
    return build_with(builder, "Mod", ATTRIBUTES(int_attribute("fmod", 1)), a, b);
}

// The core has no powers of narrow or unsigned integers, but those of int64 end in the same bits.
static Value *build_power(Builder *builder, Value *base, Value *exponent) {
    DType dtype = base->tensor.dtype;
    if (!dtype_in(dtype, DTYPES_INTEGER & ~DTYPES_INDEX))
        return build(builder, "Pow", base, exponent);
    base = build_cast(builder, base, RABBET_INT64);
    return build_cast(builder, build(builder, "Pow", base, build_cast(builder, exponent, RABBET_INT64)),
                      dtype);
}

static Value *build_times_log(Builder *builder, Value *a, Value *b) {
    return build(builder, "Mul", a, build(builder, "Log", b));
}

static Value *build_times_log1p(Builder *builder, Value *a, Value *b) {
    return build(builder, "Mul", a, build_log1p(builder, b));
}

static Value *build_complex_times_log(Builder *builder, Value *a, Value *b) {
    return build_complex_product(builder, a, build_complex_log(builder, b));
}

static Value *build_complex_squared_distance(Builder *builder, Value *a, Value *b) {
    Value *difference = build(builder, "Sub", a, b);
    return build_complex_product(builder, build_conjugate(builder, difference), difference);
}

static Value *build_left_shift(Builder *builder, Value *integers, Value *amounts) {
    return build_clamped_shift(builder, "LEFT", integers, amounts);
}

static Value *build_right_shift(Builder *builder, Value *integers, Value *amounts) {
    return build_clamped_shift(builder, "RIGHT", integers, amounts);
}

static Value *build_zero_where_zero(Lowering *lowering, Value *operand, Value *result) {
    Builder *builder = lowering->builder;
    Value *zero = build_scalar(builder, operand->tensor.dtype, 0);
    Value *is_zero = tensorflow_is_complex(lowering)
                         ? build_unsqueezed(builder, build_complex_equal(builder, operand, zero), -1)
                         : build(builder, "Equal", operand, zero);
    return build(builder, "Where", is_zero, zero, result);
}

static Error *lower_binary(Lowering *lowering) {
    const Binary *binary = tensorflow_rule_detail(lowering);
    Formula formula = tensorflow_is_complex(lowering) ? binary->on_complex : binary->on_real;
    if (tensorflow_is_complex(lowering) && !formula)
        return refuse_complex();
    Value *a = lowering_input(lowering, 0);
    Value *b = lowering_input(lowering, 1);
    Value *result = formula ? formula(lowering->builder, a, b)
                            : build(lowering->builder, tensorflow_core_op(lowering), a, b);
    for (int slot = 0; slot < 2; slot++) {
        if (binary->zero_wins & INPUT_BIT(slot))
            result = build_zero_where_zero(lowering, slot == 0 ? a : b, result);
    }
    return lower_to(lowering, result);
}

static Error *lower_sum(Lowering *lowering) {
    Value *total = lowering_input(lowering, 0);
    for (int slot = 1; slot < lowering->inputs.count; slot++)
        total = build(lowering->builder, "Add", total, lowering_input(lowering, slot));
    return lower_to(lowering, total);
}

// The lower bound wins where they cross. Passes make a Clip of the two.
static Error *lower_clip(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    Value *capped = build(lowering->builder, "Min", x, lowering_input(lowering, 2));
    return lower_to(lowering, build(lowering->builder, "Max", capped, lowering_input(lowering, 1)));
}

// ---- Comparisons and choices ----

static bool can_broadcast(const Value *a, const Value *b) {
    Shape common;
    Error *error = shape_broadcast(value_shape(a), value_shape(b), &common);
    bool fits = !error;
    error_free(error);
    return fits;
}

static Error *lower_equality(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *a = lowering_input(lowering, 0);
    Value *b = lowering_input(lowering, 1);
    Value *is_equal = NULL;
    if (!lowering_take_int(lowering, "incompatible_shape_error", true) && !can_broadcast(a, b))
        is_equal = build_scalar(builder, RABBET_BOOL, false);
    else
        is_equal = tensorflow_is_complex(lowering) ? build_complex_equal(builder, a, b)
                                                   : build(builder, "Equal", a, b);
    return lower_to(lowering, node_is(lowering->node, "Equal") ? is_equal : build(builder, "Not", is_equal));
}

static Error *lower_approximate_equal(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *a = lowering_input(lowering, 0);
    Value *distance = build(builder, "Abs", build(builder, "Sub", a, lowering_input(lowering, 1)));
    float tolerance = lowering_take_float(lowering, "tolerance", 1e-5F);
    return lower_to(lowering, build_with_number(builder, "LessOrEqual", distance, tolerance));
}

static Error *lower_select(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *condition = lowering_input(lowering, 0);
    Value *if_true = lowering_input(lowering, 1);
    Value *if_false = lowering_input(lowering, 2);
    bool aligns_in_front = node_is(lowering->node, "Select");
    if (tensorflow_is_complex(lowering) && (!aligns_in_front || value_rank(condition) > 1))
        condition = build_unsqueezed(builder, condition, -1);
    return lower_to(lowering, aligns_in_front ? build_select(builder, condition, if_true, if_false)
                                              : build(builder, "Where", condition, if_true, if_false));
}

#define BINARY(core_op, ...)                                                  \
    lower_binary, core_op, .takes_complex = true, .detail = &(const Binary) { \
        __VA_ARGS__                                                           \
    }
#define FORMULAS(...) BINARY(NULL, __VA_ARGS__)

static const TensorflowRule rules[] = {
    {"AccumulateNV2", lower_sum, .takes_complex = true},
    {"Add", .core_op = "Add", .takes_complex = true},
    {"AddN", lower_sum, .takes_complex = true},
    {"AddV2", .core_op = "Add", .takes_complex = true},
    {"ApproximateEqual", lower_approximate_equal},
    {"Atan2", FORMULAS(build_atan2)},
    {"BitwiseAnd", .core_op = "BitwiseAnd"},
    {"BitwiseOr", .core_op = "BitwiseOr"},
    {"BitwiseXor", .core_op = "BitwiseXor"},
    {"ClipByValue", lower_clip},
    {"Div", BINARY("Div", NULL, build_complex_quotient)},
    {"DivNoNan", BINARY("Div", NULL, build_complex_quotient, INPUT_BIT(1))},
    {"Equal", lower_equality, .takes_complex = true},
    {"FloorDiv", FORMULAS(build_floor_div)},
    {"FloorMod", .core_op = "Mod"},
    {"Greater", .core_op = "Greater"},
    {"GreaterEqual", .core_op = "GreaterOrEqual"},
    {"LeftShift", FORMULAS(build_left_shift)},
    {"Less", .core_op = "Less"},
    {"LessEqual", .core_op = "LessOrEqual"},
    {"LogicalAnd", .core_op = "And"},
    {"LogicalOr", .core_op = "Or"},
    {"Maximum", .core_op = "Max"},
    {"Minimum", .core_op = "Min"},
    {"Mod", FORMULAS(build_truncated_remainder)},
    {"Mul", BINARY("Mul", NULL, build_complex_product)},
    {"MulNoNan", BINARY("Mul", NULL, build_complex_product, INPUT_BIT(1))},
    {"NotEqual", lower_equality, .takes_complex = true},
    {"Pow", FORMULAS(build_power)},
    {"RealDiv", BINARY("Div", NULL, build_complex_quotient)},
    {"RightShift", FORMULAS(build_right_shift)},
    {"Select", lower_select, .takes_complex = true},
    {"SelectV2", lower_select, .takes_complex = true},
    {"SquaredDifference", FORMULAS(build_squared_difference, build_complex_squared_distance)},
    {"Sub", .core_op = "Sub", .takes_complex = true},
    {"TruncateDiv", FORMULAS(build_truncated_quotient)},
    {"TruncateMod", FORMULAS(build_truncated_remainder)},
    {"Xdivy", BINARY("Div", NULL, build_complex_quotient, INPUT_BIT(0))},
    {"Xlog1py", FORMULAS(build_times_log1p, NULL, INPUT_BIT(0))},
    {"Xlogy", FORMULAS(build_times_log, build_complex_times_log, INPUT_BIT(0))},
};

const TensorflowFamily tensorflow_binary_lowerings = {rules, COUNT_OF(rules)};
