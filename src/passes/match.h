// Questions that patterns ask of values. Each takes NULL and then answers no, so they nest like formulas:
//
//     Value *x = operand_of(operand_of(gate, "Tanh"), "Softplus");
#pragma once

#include "ops/op.h"

// The value's producer, if that is this op.
Node *produced_by(const Value *value, const char *op_name);
// That producer's first input.
Value *operand_of(const Value *value, const char *op_name);
bool is_read_once(const Value *value);

static inline bool node_is_view(const Node *node) {
    return node && op_has(node->op, OP_VIEW);
}

// Whether it is a constant of one element.
bool match_scalar(const Value *value, double *out_number);
// For `x op number`, or `number op x` if the op commutes, gives x. The number must not add to the rank.
Value *match_with_scalar(const Value *value, const char *op_name, double *out_number);
// For x * number or x / number, with a finite factor other than zero, gives x.
Value *match_scaled(const Value *value, double *out_factor);
// For x * x or x ^ 2, gives x.
Value *match_square(const Value *value);

// Whether a number is the expected one, as nearly as exporters write it in this type.
bool is_close(double number, double expected, DType dtype);
// Whether the value's type is one for which a float32 attribute, such as a scale, loses nothing.
bool is_narrow_float(const Value *value);

// The axes that a reduction or a Squeeze removes or shrinks, as bits, if they are known.
bool match_reduced_axes(const Node *node, unsigned *out_mask);
// A constant list of at most `capacity` integers.
bool match_ints(const Value *value, int capacity, int64_t *out_items, int *out_count);

// The first item that had this hash, which is `item` itself if there was none.
void *first_with_hash(Arena *scratch, Map *seen, uint64_t hash, void *item);

// The axes from `begin` up to `end`, as bits.
static inline unsigned axis_range(int begin, int end) {
    return (1U << end) - (1U << begin);
}
