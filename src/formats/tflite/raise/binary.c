// Ops that broadcast their operands: arithmetic, comparisons, logic, bits and Where.
#include "formats/tflite/raise/families.h"
#include "passes/match.h"

#define BITWISE_DTYPES (DTYPES_INTEGER & ~DTYPE(INT64) & ~DTYPE(UINT64))

// LiteRT's kernels broadcast over so many axes. Operands of one shape may have any number.
enum { USUAL_BROADCAST_RANK = 4, ARITHMETIC_BROADCAST_RANK = 5 };

static bool have_one_shape(ValueList operands) {
    for (int i = 1; i < operands.count; i++) {
        if (!shape_same(value_shape(operands.items[0]), value_shape(operands.items[i])))
            return false;
    }
    return true;
}

static Error *raise_broadcasting(Raising *raising, const char *op_name, AttributeList options,
                                 ValueList operands, int max_rank) {
    Builder *builder = raising->builder;
    if (value_rank(raising->node->outputs[0]) <= max_rank || have_one_shape(operands))
        return tflite_raise_as(raising, op_name, options, operands);
    Value **expanded = arena_copy(raising->scratch, operands.items, operands.count * sizeof(Value *));
    for (int i = 0; i < operands.count; i++) {
        for (int j = 0; j < operands.count; j++) {
            if (!shape_same(value_shape(expanded[i]), value_shape(raising->node->outputs[0])) && i != j)
                expanded[i] =
                    build(builder, "Expand", expanded[i], build(builder, "Shape", operands.items[j]));
        }
    }
    return tflite_raise_as(raising, op_name, options, (ValueList){expanded, operands.count});
}

static Error *raise_plain(Raising *raising) {
    return raise_broadcasting(raising, tflite_op_of(raising), NO_ATTRIBUTES, node_inputs(raising->node),
                              USUAL_BROADCAST_RANK);
}

static Error *raise_arithmetic(Raising *raising) {
    return raise_broadcasting(raising, tflite_op_of(raising), ATTRIBUTES(no_activation()),
                              node_inputs(raising->node), ARITHMETIC_BROADCAST_RANK);
}

// ---- Division and powers ----

static bool is_small(const Value *value) {
    for (int64_t i = 0; value_is_constant(value) && i < tensor_count(&value->tensor); i++) {
        int64_t integer = tensor_int(&value->tensor, i);
        if (integer != (int32_t)integer)
            return false;
    }
    return value_is_constant(value) || value->tensor.partial;
}

// Zeroes the divisor where the operand does not fit in 32 bits.
static Value *build_guarded(Builder *builder, Value *divisor, Value *operand) {
    if (is_small(operand))
        return divisor;
    Value *wrapped = build_cast(builder, build_cast(builder, operand, RABBET_INT32), RABBET_INT64);
    return build(builder, "Mul", divisor,
                 build_cast(builder, build(builder, "Equal", operand, wrapped), RABBET_INT32));
}

// LiteRT divides only 32-bit integers. Larger ones make the run fail, as a division by zero does.
static Error *raise_div(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *y = raising->node->inputs[1];
    if (x->tensor.dtype != RABBET_INT64)
        return raise_arithmetic(raising);
    Value *divisor = build_guarded(builder, build_guarded(builder, build_int32(builder, y), y), x);
    Value *quotient = build(builder, "Div", build_int32(builder, x), divisor);
    return raise_to(raising, build_cast(builder, quotient, RABBET_INT64));
}

static Error *raise_mod(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    if (!node_int(node, "fmod"))
        return raise_plain(raising);
    Value *magnitude =
        build(builder, "Mod", build(builder, "Abs", node->inputs[0]), build(builder, "Abs", node->inputs[1]));
    return raise_to(raising, build(builder, "Mul", magnitude, build(builder, "Sign", node->inputs[0])));
}

static Error *raise_pow(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *y = raising->node->inputs[1];
    double exponent = 0;
    if (match_with_scalar(raising->node->outputs[0], "Pow", &exponent) && exponent == 2)
        return raise_to(raising, build(builder, "Mul", x, x));
    if (x->tensor.dtype == RABBET_INT64 ||
        (x->tensor.dtype == RABBET_INT32 && dtype_is_float(y->tensor.dtype)))
        return tflite_refuse(raising, "of integers other than int32");
    return raise_broadcasting(raising, "POW", NO_ATTRIBUTES,
                              VALUES(x, build_cast(builder, y, x->tensor.dtype)), USUAL_BROADCAST_RANK);
}

static Error *raise_prelu(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    if (x->tensor.dtype == RABBET_FLOAT32)
        return raise_plain(raising);
    Value *leak = build(builder, "Mul", build_with_number(builder, "Min", x, 0), raising->node->inputs[1]);
    return raise_to(raising, build(builder, "Add", build(builder, "Relu", x), leak));
}

// ---- Bits ----

// x + y is both (x ^ y) + 2 (x & y) and 2 (x | y) - (x ^ y). Halving first keeps the sums within the type.
static Error *raise_and_or(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *y = raising->node->inputs[1];
    Attribute right = string_attribute("direction", "RIGHT");
    Value *one = build_scalar(builder, RABBET_INT32, 1);
    Value *differing = build(builder, "BitwiseXor", x, y);
    Value *halves = build(builder, "Add", build_with(builder, "BitShift", ATTRIBUTES(right), x, one),
                          build_with(builder, "BitShift", ATTRIBUTES(right), y, one));
    Value *carry = build(builder, "Mul", build_with_number(builder, "Mod", x, 2),
                         build_with_number(builder, "Mod", y, 2));
    Value *both = build(builder, "Sub", build(builder, "Add", halves, carry),
                        build_with(builder, "BitShift", ATTRIBUTES(right), differing, one));
    return raise_to(
        raising, node_is(raising->node, "BitwiseAnd") ? both : build(builder, "BitwiseXor", both, differing));
}

static Error *raise_shift(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    if (text_equal(node_string(node, "direction"), "RIGHT"))
        return raise_plain(raising);
    if (!value_is_constant(node->inputs[1]))
        return tflite_refuse(raising, "to the left by a computed count");
    Value *one = build_scalar(builder, node->inputs[1]->tensor.dtype, 1);
    Value *factors = build_with(builder, "BitShift", node_attributes(node), one, node->inputs[1]);
    return raise_to(raising, build(builder, "Mul", node->inputs[0], factors));
}

static const TfliteRaisingRule rules[] = {
    {"Add", TFLITE_NUMBERS, raise_arithmetic, "ADD"},
    {"And", DTYPE(BOOL), raise_plain, "LOGICAL_AND"},
    {"BitShift", BITWISE_DTYPES, raise_shift, "RIGHT_SHIFT"},
    {"BitwiseAnd", DTYPE(INT32), raise_and_or},
    {"BitwiseOr", DTYPE(INT32), raise_and_or},
    {"BitwiseXor", BITWISE_DTYPES, raise_plain, "BITWISE_XOR"},
    {"Div", TFLITE_NUMBERS, raise_div, "DIV"},
    {"Equal", TFLITE_NUMBERS | DTYPE(BOOL), raise_plain, "EQUAL"},
    {"Greater", TFLITE_NUMBERS, raise_plain, "GREATER"},
    {"GreaterOrEqual", TFLITE_NUMBERS, raise_plain, "GREATER_EQUAL"},
    {"Less", TFLITE_NUMBERS, raise_plain, "LESS"},
    {"LessOrEqual", TFLITE_NUMBERS, raise_plain, "LESS_EQUAL"},
    {"Max", TFLITE_NUMBERS, raise_plain, "MAXIMUM"},
    {"Min", TFLITE_NUMBERS, raise_plain, "MINIMUM"},
    {"Mod", TFLITE_NUMBERS, raise_mod, "FLOOR_MOD"},
    {"Mul", TFLITE_NUMBERS, raise_arithmetic, "MUL"},
    {"Or", DTYPE(BOOL), raise_plain, "LOGICAL_OR"},
    {"PRelu", TFLITE_NUMBERS, raise_prelu, "PRELU"},
    {"Pow", TFLITE_NUMBERS, raise_pow},
    {"Sub", TFLITE_NUMBERS, raise_arithmetic, "SUB"},
    {"Where", TFLITE_MOVABLE, raise_plain, "SELECT_V2"},
    {"Xor", DTYPE(BOOL), raise_plain, "NOT_EQUAL"},
};

const TfliteRaisingFamily tflite_binary_raisings = {rules, COUNT_OF(rules)};
