// Ops on two tensors that broadcast: arithmetic, comparison and logic. Each is a formula, from which
// BINARY_ROW makes one loop for each type that it computes in.
#include <math.h>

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

#define NUMBER_ROWS(name)                                                                                    \
    {                                                                                                        \
        [RABBET_FLOAT32] = name##_float32, [RABBET_FLOAT64] = name##_float64, [RABBET_INT64] = name##_int64, \
        [RABBET_UINT64] = name##_uint64                                                                      \
    }
#define NUMBER_ROW_DTYPES (DTYPE(FLOAT32) | DTYPE(FLOAT64) | DTYPE(INT64) | DTYPE(UINT64))

#define ARITHMETIC(name, on_floats, on_signed, on_unsigned)    \
    BINARY_ROW(name##_float32, float, float, on_floats)        \
    BINARY_ROW(name##_float64, double, double, on_floats)      \
    BINARY_ROW(name##_int64, int64_t, int64_t, on_signed)      \
    BINARY_ROW(name##_uint64, uint64_t, uint64_t, on_unsigned) \
    static const Binary name = {.rows = NUMBER_ROWS(name)}

#define COMPARISON(name, formula)                      \
    BINARY_ROW(name##_float32, float, bool, formula)   \
    BINARY_ROW(name##_float64, double, bool, formula)  \
    BINARY_ROW(name##_int64, int64_t, bool, formula)   \
    BINARY_ROW(name##_uint64, uint64_t, bool, formula) \
    static const Binary name = {.rows = NUMBER_ROWS(name), .gives_bool = true}

#define LOGIC(name, formula)                        \
    BINARY_ROW(name##_bool, uint8_t, bool, formula) \
    static const Binary name = {.rows = {[RABBET_BOOL] = name##_bool}}

// Signed integers wrap, as NumPy's do, and division by zero gives zero rather than a signal.
// clang-format off
ARITHMETIC(add, a + b, (uint64_t)a + (uint64_t)b, a + b);
ARITHMETIC(subtract, a - b, (uint64_t)a - (uint64_t)b, a - b);
ARITHMETIC(multiply, a * b, (uint64_t)a * (uint64_t)b, a * b);
ARITHMETIC(divide, a / b, b == -1 ? (int64_t)-(uint64_t)a : b ? a / b : 0, b ? a / b : 0);
ARITHMETIC(minimum, a < b || isnan(a) ? a : b, MIN(a, b), MIN(a, b));
ARITHMETIC(maximum, a > b || isnan(a) ? a : b, MAX(a, b), MAX(a, b));
COMPARISON(equal, a == b);
COMPARISON(less, a < b);
COMPARISON(less_or_equal, a <= b);
COMPARISON(greater, a > b);
COMPARISON(greater_or_equal, a >= b);
LOGIC(both, a && b);
LOGIC(either, a || b);
LOGIC(one_of, !a != !b);
// clang-format on

static Error *infer_binary(const OpCall *call) {
    const Binary *binary = call->node->op->detail;
    TRY(op_check_same_dtype(call, 1, 0));
    if (binary->gives_bool)
        call->outputs[0]->dtype = RABBET_BOOL;
    return shape_broadcast(&call->inputs[0]->shape, &call->inputs[1]->shape, &call->outputs[0]->shape);
}

static Error *run_binary(const OpCall *call) {
    const Binary *binary = call->node->op->detail;
    const Tensor *left = call->inputs[0];
    const Tensor *right = call->inputs[1];
    const Tensor *output = call->outputs[0];
    BinaryRow row = binary->rows[left->dtype];
    const Shape *shapes[] = {&output->shape, &left->shape, &right->shape};
    for (Walk walk = walk_broadcast(&output->shape, 3, shapes); walk.rows_left > 0; walk_next(&walk))
        row(output->data, left->data, right->data, &walk);
    return NULL;
}

#define BINARY_OP(name, binary, accepted, computed)                                          \
    {                                                                                        \
        name, 2, 2, .traits = OP_ELEMENTWISE, .accepts = (accepted), .computes = (computed), \
                    .infer = infer_binary, .run = run_binary, .detail = &(binary)            \
    }

static const Op ops[] = {
    BINARY_OP("Add", add, DTYPES_NUMBER, NUMBER_ROW_DTYPES),
    BINARY_OP("Sub", subtract, DTYPES_NUMBER, NUMBER_ROW_DTYPES),
    BINARY_OP("Mul", multiply, DTYPES_NUMBER, NUMBER_ROW_DTYPES),
    BINARY_OP("Div", divide, DTYPES_NUMBER, NUMBER_ROW_DTYPES),
    BINARY_OP("Min", minimum, DTYPES_NUMBER, NUMBER_ROW_DTYPES),
    BINARY_OP("Max", maximum, DTYPES_NUMBER, NUMBER_ROW_DTYPES),
    BINARY_OP("Equal", equal, DTYPES_NUMBER | DTYPE(BOOL), NUMBER_ROW_DTYPES),
    BINARY_OP("Less", less, DTYPES_NUMBER, NUMBER_ROW_DTYPES),
    BINARY_OP("LessOrEqual", less_or_equal, DTYPES_NUMBER, NUMBER_ROW_DTYPES),
    BINARY_OP("Greater", greater, DTYPES_NUMBER, NUMBER_ROW_DTYPES),
    BINARY_OP("GreaterOrEqual", greater_or_equal, DTYPES_NUMBER, NUMBER_ROW_DTYPES),
    BINARY_OP("And", both, DTYPE(BOOL), 0),
    BINARY_OP("Or", either, DTYPE(BOOL), 0),
    BINARY_OP("Xor", one_of, DTYPE(BOOL), 0),
};

const OpFamily binary_ops = {ops, COUNT_OF(ops)};
