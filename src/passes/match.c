#include "passes/match.h"

#include <inttypes.h>
#include <math.h>

Node *produced_by(const Value *value, const char *op_name) {
    return value && node_is(value->producer, op_name) ? value->producer : NULL;
}

Value *operand_of(const Value *value, const char *op_name) {
    const Node *producer = produced_by(value, op_name);
    return producer ? node_input(producer, 0) : NULL;
}

bool is_read_once(const Value *value) {
    return value && value_sole_reader(value);
}

bool match_scalar(const Value *value, double *out_number) {
    if (!value_is_constant(value) || !dtype_in(value->tensor.dtype, DTYPES_NUMBER) ||
        tensor_count(&value->tensor) != 1)
        return false;
    *out_number = tensor_float(&value->tensor, 0);
    return true;
}

Value *match_with_scalar(const Value *value, const char *op_name, double *out_number) {
    const Node *node = produced_by(value, op_name);
    if (!node || node->input_count != 2)
        return NULL;
    for (int slot = 1; slot >= (node_is_any(node, "Add", "Mul", "Min", "Max") ? 0 : 1); slot--) {
        Value *other = node->inputs[1 - slot];
        if (value_rank(node->inputs[slot]) <= MAX(value_rank(other), 0) &&
            match_scalar(node->inputs[slot], out_number))
            return other;
    }
    return NULL;
}

Value *match_scaled(const Value *value, double *out_factor) {
    double number = 0;
    Value *multiplied = match_with_scalar(value, "Mul", &number);
    Value *x = multiplied ? multiplied : match_with_scalar(value, "Div", &number);
    if (!x || !dtype_is_float(x->tensor.dtype) || !isnormal(number))
        return NULL;
    *out_factor = multiplied ? number : 1 / number;
    return x;
}

Value *match_square(const Value *value) {
    const Node *product = produced_by(value, "Mul");
    if (product)
        return product->inputs[0] == product->inputs[1] ? product->inputs[0] : NULL;
    double exponent = 0;
    Value *base = match_with_scalar(value, "Pow", &exponent);
    return exponent == 2 ? base : NULL;
}

bool is_close(double number, double expected, DType dtype) {
    // A rounding or two in the 16-bit types. In float32, five digits: TensorFlow writes 1/6 as 0.16667.
    double tolerance = dtype == RABBET_BFLOAT16 ? 0x1p-7 : dtype == RABBET_FLOAT16 ? 0x1p-10 : 2.5e-5;
    return fabs(number - expected) <= tolerance * fabs(expected);
}

bool is_narrow_float(const Value *value) {
    return dtype_in(value->tensor.dtype, DTYPES_FLOAT & ~DTYPE(FLOAT64));
}

bool match_ints(const Value *value, int capacity, int64_t *out_items, int *out_count) {
    if (!value_is_constant(value) || !dtype_in(value->tensor.dtype, DTYPES_INDEX) ||
        tensor_count(&value->tensor) > capacity)
        return false;
    *out_count = (int)tensor_count(&value->tensor);
    for (int i = 0; i < *out_count; i++)
        out_items[i] = tensor_int(&value->tensor, i);
    return true;
}

bool match_reduced_axes(const Node *node, unsigned *out_mask) {
    int rank = value_rank(node->inputs[0]);
    int64_t axes[MAX_RANK];
    int count = 0;
    if (!match_ints(node_input(node, 1), MAX_RANK, axes, &count) || count == 0)
        return false;
    *out_mask = 0;
    for (int i = 0; i < count; i++) {
        if (axes[i] < -rank || axes[i] >= rank)
            return false;
        *out_mask |= 1U << axis_from_front(axes[i], rank);
    }
    return true;
}

void *first_with_hash(Arena *scratch, Map *seen, uint64_t hash, void *item) {
    const char *key = arena_format(scratch, "%" PRIx64, hash);
    void *first = map_get(seen, key);
    if (!first)
        map_put(scratch, seen, key, item);
    return first ? first : item;
}
