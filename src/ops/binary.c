// Ops on two tensors that broadcast: arithmetic, comparison and logic. Each is a formula, from which
// BINARY_ROW makes one loop for each type that it computes in.
#include <tgmath.h>

#include "graph/convert.h"
#include "ops/contents.h"
#include "ops/families.h"
#include "ops/walk.h"

typedef void (*BinaryRow)(void *out, const void *left, const void *right, const Walk *walk);

typedef struct Binary {
    BinaryRow rows[RABBET_UINT64 + 1]; // by the type of the inputs
    bool gives_bool;
} Binary;

// The two common cases have loops of their own, which compilers vectorize.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define BINARY_ROW(name, In, Out, formula)                                               \
    static inline Out name##_element(In a, In b) {                                       \
        return (Out)(formula);                                                           \
    }                                                                                    \
    static void name(void *out, const void *left, const void *right, const Walk *walk) { \
        Out *y = (Out *)out + walk->offsets[0];                                          \
        const In *a = (const In *)left + walk->offsets[1];                               \
        const In *b = (const In *)right + walk->offsets[2];                              \
        int64_t length = walk->length;                                                   \
        int64_t a_step = walk->steps[1];                                                 \
        int64_t b_step = walk->steps[2];                                                 \
        if (a_step == 1 && b_step == 1) {                                                \
            for (int64_t i = 0; i < length; i++)                                         \
                y[i] = name##_element(a[i], b[i]);                                       \
        } else if (a_step == 1) {                                                        \
            for (int64_t i = 0; i < length; i++)                                         \
                y[i] = name##_element(a[i], b[0]);                                       \
        } else {                                                                         \
            for (int64_t i = 0; i < length; i++)                                         \
                y[i] = name##_element(a[0], b[i * b_step]);                              \
        }                                                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

// Any arguments are rows for more types.
#define NUMBER_ROWS(name, ...)                                                                               \
    {                                                                                                        \
        [RABBET_FLOAT32] = name##_float32, [RABBET_FLOAT64] = name##_float64, [RABBET_INT64] = name##_int64, \
        [RABBET_UINT64] = name##_uint64, __VA_ARGS__                                                         \
    }

#define ARITHMETIC(name, on_floats, on_signed, on_unsigned)    \
    BINARY_ROW(name##_float32, float, float, on_floats)        \
    BINARY_ROW(name##_float64, double, double, on_floats)      \
    BINARY_ROW(name##_int64, int64_t, int64_t, on_signed)      \
    BINARY_ROW(name##_uint64, uint64_t, uint64_t, on_unsigned) \
    static const Binary name = {.rows = NUMBER_ROWS(name, )}

#define COMPARISON(name, formula)                      \
    BINARY_ROW(name##_float32, float, bool, formula)   \
    BINARY_ROW(name##_float64, double, bool, formula)  \
    BINARY_ROW(name##_int64, int64_t, bool, formula)   \
    BINARY_ROW(name##_uint64, uint64_t, bool, formula) \
    BINARY_ROW(name##_bool, uint8_t, bool, formula)    \
    static const Binary name = {.rows = NUMBER_ROWS(name, [RABBET_BOOL] = name##_bool), .gives_bool = true}

#define LOGIC(name, formula)                        \
    BINARY_ROW(name##_bool, uint8_t, bool, formula) \
    static const Binary name = {.rows = {[RABBET_BOOL] = name##_bool}}

#define BITWISE(name, formula)                            \
    BINARY_ROW(name##_int64, uint64_t, uint64_t, formula) \
    static const Binary name = {.rows = {[RABBET_INT64] = name##_int64}}

// With the sign of the dividend, or of the divisor.
static inline int64_t truncated_remainder(int64_t a, int64_t b) {
    return b == 0 || b == -1 ? 0 : a % b;
}

static inline int64_t floored_remainder(int64_t a, int64_t b) {
    int64_t rest = truncated_remainder(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double floored_real_remainder(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static uint64_t unsigned_power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent > 0; exponent >>= 1) {
        result *= exponent & 1 ? base : 1;
        base *= base;
    }
    return result;
}

// A negative exponent gives a fraction, which is dropped, unless the base is 1 or -1.
static uint64_t signed_power(int64_t base, int64_t exponent) {
    return exponent >= 0 || base == 1 || base == -1 ? unsigned_power(base, exponent) : 0;
}

// Signed integers wrap, as NumPy's do, and division by zero gives zero rather than a signal.
// clang-format off
ARITHMETIC(add, a + b, (uint64_t)a + (uint64_t)b, a + b);
ARITHMETIC(subtract, a - b, (uint64_t)a - (uint64_t)b, a - b);
ARITHMETIC(multiply, a * b, (uint64_t)a * (uint64_t)b, a * b);
ARITHMETIC(divide, a / b, b == -1 ? (int64_t)-(uint64_t)a : b ? a / b : 0, b ? a / b : 0);
ARITHMETIC(minimum, a < b || isnan(a) ? a : b, MIN(a, b), MIN(a, b));
ARITHMETIC(maximum, a > b || isnan(a) ? a : b, MAX(a, b), MAX(a, b));
ARITHMETIC(leak, a < 0 ? a * b : a, (uint64_t)a * (uint64_t)(a < 0 ? b : 1), ((void)b, a));
ARITHMETIC(power, b == 2 ? a * a : pow(a, b), signed_power(a, b), unsigned_power(a, b));
ARITHMETIC(c_modulo, fmod(a, b), truncated_remainder(a, b), b ? a % b : 0);
ARITHMETIC(floored_modulo, floored_real_remainder(a, b), floored_remainder(a, b), b ? a % b : 0);
BITWISE(bits_in_both, a & b);
BITWISE(bits_in_either, a | b);
BITWISE(bits_in_one, a ^ b);
BINARY_ROW(shift_left_int64, uint64_t, uint64_t, b < 64 ? a << b : 0)
BINARY_ROW(shift_right_int64, int64_t, int64_t, a >> MIN((uint64_t)b, 63))
BINARY_ROW(shift_right_uint64, uint64_t, uint64_t, b < 64 ? a >> b : 0)
COMPARISON(equal, a == b);
COMPARISON(less, a < b);
COMPARISON(less_or_equal, a <= b);
COMPARISON(greater, a > b);
COMPARISON(greater_or_equal, a >= b);
LOGIC(both, a && b);
LOGIC(either, a || b);
LOGIC(one_of, !a != !b);
// clang-format on

static const Binary shift_left = {
    .rows = {[RABBET_INT64] = shift_left_int64, [RABBET_UINT64] = shift_left_int64}};
static const Binary shift_right = {
    .rows = {[RABBET_INT64] = shift_right_int64, [RABBET_UINT64] = shift_right_uint64}};

// Mod and BitShift have two formulas each.
static const Binary *formula_of(const Node *node) {
    const Binary *binary = node->op->detail;
    if (binary == &floored_modulo && node_int(node, "fmod"))
        return &c_modulo;
    if (binary == &shift_left && text_equal(node_string(node, "direction"), "RIGHT"))
        return &shift_right;
    return binary;
}

// What can be said when an operand is open.
static Dim open_element(const Binary *binary, Dim a, Dim b) {
    if (binary == &add)
        return dim_add(a, b);
    if (binary == &multiply)
        return dim_multiply(a, b);
    if ((binary == &subtract && b == 0) || (binary == &divide && b == 1))
        return a;
    if (binary == &equal && dim_same(a, b))
        return true;
    // Exporters compare a shape with -1 before they expand to it.
    if (binary == &equal && dim_is_symbol(MIN(a, b)) && dim_is_known(MAX(a, b)) && MAX(a, b) < 0)
        return false;
    return DIM_UNKNOWN;
}

static Dim binary_element(const OpCall *call, const Dim *operands) {
    const Binary *binary = formula_of(call->node);
    BinaryRow row = binary->rows[RABBET_INT64];
    if (!row || !dim_is_known(operands[0]) || !dim_is_known(operands[1]))
        return open_element(binary, operands[0], operands[1]);
    bool truth = false;
    Dim number = 0;
    row(binary->gives_bool ? (void *)&truth : &number, &operands[0], &operands[1], &(Walk){.length = 1});
    if (binary->gives_bool)
        return truth;
    return dim_is_known(number) ? number : DIM_UNKNOWN;
}

static Error *infer_broadcast(const OpCall *call) {
    return shape_broadcast(&call->inputs[0]->shape, &call->inputs[1]->shape, &call->outputs[0]->shape);
}

static Error *infer_binary(const OpCall *call) {
    TRY(op_check_same_dtype(call, 1, 0));
    if (formula_of(call->node)->gives_bool)
        call->outputs[0]->dtype = RABBET_BOOL;
    TRY(infer_broadcast(call));
    op_derive_contents(call, binary_element);
    return NULL;
}

static void apply(const OpCall *call, BinaryRow row, void *out, const void *left, const void *right) {
    const Shape *shapes[] = {&call->outputs[0]->shape, &call->inputs[0]->shape, &call->inputs[1]->shape};
    for (Walk walk = walk_broadcast(shapes[0], 3, shapes); walk.rows_left > 0; walk_next(&walk))
        row(out, left, right, &walk);
}

static Error *run_binary(const OpCall *call) {
    BinaryRow row = formula_of(call->node)->rows[call->inputs[0]->dtype];
    apply(call, row, call->outputs[0]->data, call->inputs[0]->data, call->inputs[1]->data);
    return NULL;
}

// Only the slope broadcasts.
static Error *infer_prelu(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Shape *output = &call->outputs[0]->shape;
    TRY(op_check_same_dtype(call, 1, 0));
    TRY(infer_broadcast(call));
    REQUIRE(!shape_differs(input, output), "a slope of the shape %s does not broadcast to %s",
            shape_text(&call->inputs[1]->shape).text, shape_text(input).text);
    *output = *input;
    return NULL;
}

static Error *infer_power(const OpCall *call) {
    TRY(op_check_dtype(call, 1, DTYPES_NUMBER));
    return infer_broadcast(call);
}

// Mixed types meet in int64 if both are integers, and otherwise in float64.
static Error *run_power(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    DType exponent = call->inputs[1]->dtype;
    if (exponent == output->dtype)
        return run_binary(call);
    DType common = dtype_is_float(output->dtype) || dtype_is_float(exponent) ? RABBET_FLOAT64 : RABBET_INT64;
    void *results = arena_buffer(call->scratch, dtype_bytes(common, tensor_count(output)));
    apply(call, power.rows[common], results, op_read_as(call, 0, common), op_read_as(call, 1, common));
    convert_elements(output->data, output->dtype, results, common, tensor_count(output));
    return NULL;
}

static Error *infer_shift(const OpCall *call) {
    int direction = 0;
    TRY(op_choice(call, "direction", (const char *[]){"LEFT", "RIGHT", NULL}, &direction));
    return infer_binary(call);
}

#define BINARY_OP(name, binary, accepted, computed)                                          \
    {                                                                                        \
        name, 2, 2, .traits = OP_ELEMENTWISE, .accepts = (accepted), .computes = (computed), \
                    .infer = infer_binary, .run = run_binary, .detail = &(binary)            \
    }

static const Op ops[] = {
    BINARY_OP("Add", add, DTYPES_NUMBER, DTYPES_WORKING),
    BINARY_OP("Sub", subtract, DTYPES_NUMBER, DTYPES_WORKING),
    BINARY_OP("Mul", multiply, DTYPES_NUMBER, DTYPES_WORKING),
    BINARY_OP("Div", divide, DTYPES_NUMBER, DTYPES_WORKING),
    BINARY_OP("Min", minimum, DTYPES_NUMBER, DTYPES_WORKING),
    BINARY_OP("Max", maximum, DTYPES_NUMBER, DTYPES_WORKING),
    BINARY_OP("Equal", equal, DTYPES_NUMBER | DTYPE(BOOL), DTYPES_WORKING | DTYPE(BOOL)),
    BINARY_OP("Less", less, DTYPES_NUMBER, DTYPES_WORKING),
    BINARY_OP("LessOrEqual", less_or_equal, DTYPES_NUMBER, DTYPES_WORKING),
    BINARY_OP("Greater", greater, DTYPES_NUMBER, DTYPES_WORKING),
    BINARY_OP("GreaterOrEqual", greater_or_equal, DTYPES_NUMBER, DTYPES_WORKING),
    BINARY_OP("And", both, DTYPE(BOOL), 0),
    BINARY_OP("Or", either, DTYPE(BOOL), 0),
    BINARY_OP("Xor", one_of, DTYPE(BOOL), 0),
    BINARY_OP("BitwiseAnd", bits_in_both, DTYPES_INTEGER, DTYPE(INT64)),
    BINARY_OP("BitwiseOr", bits_in_either, DTYPES_INTEGER, DTYPE(INT64)),
    BINARY_OP("BitwiseXor", bits_in_one, DTYPES_INTEGER, DTYPE(INT64)),
    {"BitShift", 2, 2, .attributes = RULES(REQUIRED_RULE("direction", STRING)), .traits = OP_ELEMENTWISE,
     .accepts = DTYPES_INTEGER, .computes = DTYPE(INT64) | DTYPE(UINT64), .infer = infer_shift,
     .run = run_binary, .detail = &shift_left},
    {"Mod", 2, 2, .attributes = RULES(INT_RULE("fmod", 0)), .traits = OP_ELEMENTWISE,
     .accepts = DTYPES_NUMBER, .computes = DTYPES_WORKING, .infer = infer_binary, .run = run_binary,
     .detail = &floored_modulo},
    {"Pow", 2, 2, .traits = OP_ELEMENTWISE, .accepts = DTYPES_FLOAT | DTYPES_INDEX,
     .computes = DTYPES_WORKING, .infer = infer_power, .run = run_power, .detail = &power},
    {"PRelu", 2, 2, .traits = OP_ELEMENTWISE, .accepts = DTYPES_NUMBER, .computes = DTYPES_WORKING,
     .infer = infer_prelu, .run = run_binary, .detail = &leak},
};

const OpFamily binary_ops = {ops, COUNT_OF(ops)};
